"""What every search does: name itself, hand out trials as jobs, and record how they ended."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import optuna
from optuna.distributions import BaseDistribution, distribution_to_json
from optuna.pruners import BasePruner, MedianPruner
from optuna.trial import FrozenTrial, TrialState

from bench.core import revisions
from bench.core.identity import FORMAT_1, digest, if_revised
from bench.core.spec import Recipe, RunSpec
from bench.report import dashboard
from bench.store.records import Run, Status
from bench.study.context import Context
from bench.study.entries import Entry
from bench.study.scheduler import Progress
from bench.study.searches.pruning import Pruning
from bench.workers.jobs import Train

FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
MOST_FAILURES = 3
Params = dict[str, Any]  # as Optuna holds them


@dataclass(frozen=True)
class Allowance:
    trials: int
    epochs: int
    startup_trials: int  # that complete before any is pruned
    warmup_epochs: int  # of a trial, before it may be pruned
    shrink: int = 1


def scaled_warmup(context: Context, epochs: int) -> int:
    """It shrinks with the trials, so that pruning still acts on short ones."""
    share = min(1, epochs / context.study.full_trial_epochs)
    return min(round(context.settings.search.warmup_epochs * share), epochs - 1)


class Search(ABC):
    kind: ClassVar[str]
    contending_share: ClassVar[float] = 1.0  # of the best score, with which a trial may yet be chosen

    def __init__(
        self, context: Context, entry: Entry, base: Recipe, space: dict[str, BaseDistribution], allowance: Allowance
    ) -> None:
        """`base` has the settings that `space` does not vary."""
        self.context, self.store, self.entry = context, context.store, entry
        self.base, self.space, self.allowance = base, space, allowance
        self.seed = context.settings.search.seed
        self.started: set[int] = set()
        self.failures: list[str] = []
        self.done = len(self.trials(*FINISHED))

    @abstractmethod
    def suggest(self) -> Params:
        """It must depend on the earlier trials alone, so that a kill at any moment changes nothing."""

    def recipe(self, params: Params) -> Recipe:
        return self.base.changed(params)

    def may_add_trial(self) -> bool:
        return len(self.started) < self.trials_left

    def seed_of(self, trial: FrozenTrial) -> int:
        return self.seed

    def pruner_of(self, trial: FrozenTrial) -> BasePruner:
        return MedianPruner(self.allowance.startup_trials)

    def leader(self) -> FrozenTrial | None:
        """The trial whose settings would be chosen now."""
        return max(self.trials(TrialState.COMPLETE), key=lambda trial: (trial.value, -trial.number), default=None)

    def contenders(self) -> list[FrozenTrial]:
        """The trials whose settings may yet be chosen."""
        return [leader] if (leader := self.leader()) else []

    @cached_property
    def name(self) -> str:
        """Optuna accepts a changed range or pruner silently, so all that shapes a search is in its name."""
        searched_left_unsaid = {name: FORMAT_1["Recipe"][name] for name in self.space}
        shape = digest(
            self._run_spec(self.base.changed(searched_left_unsaid), self.seed, trial=None),
            {name: distribution_to_json(values) for name, values in self.space.items()},
            self.allowance.startup_trials,
            self.allowance.warmup_epochs,
            fewest_steps=self.context.settings.search.fewest_steps or None,
            search=if_revised(revisions.SEARCH),
        )
        return f"{self.context.study.name}/{self.kind}/{self.entry.name}-{shape}"

    def _run_spec(self, recipe: Recipe, seed: int, trial: str | None) -> RunSpec:
        recipe = recipe.changed({"epochs": self.allowance.epochs})
        return self.context.run_spec(self.entry, recipe, seed=seed, trial=trial, shrink=self.allowance.shrink)

    @cached_property
    def study(self) -> optuna.Study:
        return dashboard.open_study(self.store, self.name, self.context.shown.selects)

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        """Unlike `study`, this creates nothing."""
        storage = self.store.optuna
        try:
            study_id = storage.get_study_id_from_name(self.name)
        except KeyError:
            return []
        return storage.get_all_trials(study_id, deepcopy=False, states=states or None)

    @property
    def trials_left(self) -> int:
        return max(0, self.allowance.trials - self.done)

    def progress(self) -> Progress:
        return Progress(self.allowance.trials - self.trials_left, self.allowance.trials)

    def best(self) -> Recipe | None:
        """None if the search has trials left, or if no trial came through."""
        leader = self.leader()
        return self.recipe(leader.params) if leader and not self.trials_left else None

    @property
    def why_nothing_is_best(self) -> str:
        return self.failures[-1] if self.failures else "every trial diverged; lower the range in search.lr"

    @property
    def _gave_up(self) -> bool:
        if not self.failures:
            return False
        return len(self.failures) >= MOST_FAILURES or not self.trials(TrialState.COMPLETE)

    def next_job(self) -> Train | None:
        while not self._gave_up and (trial := self._next_trial()):
            run = self._run_of(trial)
            self.started.add(trial.number)
            if run.status.can_go_on:
                return self._job(trial, run)
            self.job_ended(run)  # a command was killed between the run's end and the trial's
        return None

    def _job(self, trial: FrozenTrial, run: Run) -> Train:
        job = self.context.training_job(self.entry, run)
        steps_in_an_epoch = math.ceil(
            (run.spec.recipe.epoch_images or len(job.train.rows)) / run.spec.recipe.batch_size
        )
        enough_epochs = math.ceil(self.context.settings.search.fewest_steps / steps_in_an_epoch)
        first_epoch = max(self.allowance.warmup_epochs, enough_epochs)
        pruning = Pruning(self.name, self._trial_id(trial.number), self.pruner_of(trial), first_epoch)
        return replace(job, should_prune=pruning, keep_state_from=self._score_worth_keeping(run.spec))

    def _score_worth_keeping(self, spec: RunSpec) -> float | None:
        """None if no benchmark run would start with the same steps as this trial."""
        context = self.context
        if self.entry is context.fast_model or spec.seed >= context.settings.seeds:
            return None
        in_full = spec.recipe.changed({"epochs": self.base.epochs})
        if not context.benchmark_spec(self.entry, in_full, spec.seed).starts_as(spec):
            return None
        leader, is_a_finalist = self.leader(), spec.seed != self.seed
        return -math.inf if is_a_finalist or not leader else self.contending_share * (leader.value or 0.0)

    def _next_trial(self) -> FrozenTrial | None:
        """An interrupted one, or else a new one."""

        def unclaimed() -> FrozenTrial | None:
            return next((trial for trial in self.trials(TrialState.RUNNING) if trial.number not in self.started), None)

        if (trial := unclaimed()) or not self.may_add_trial():
            return trial
        self.study.add_trial(
            optuna.trial.create_trial(state=TrialState.RUNNING, params=self.suggest(), distributions=self.space)
        )
        return unclaimed()

    def _run_of(self, trial: FrozenTrial) -> Run:
        spec = self._run_spec(self.recipe(trial.params), self.seed_of(trial), trial=f"{self.name}#{trial.number}")
        if not self.store.latest_attempt(spec):
            self.store.add_attempts([spec], self.name, trial.number)
        return self.store.run(spec.key)

    def _trial_id(self, number: int) -> int:
        storage = self.store.optuna
        return storage.get_trial_id_from_study_id_trial_number(storage.get_study_id_from_name(self.name), number)

    def job_ended(self, run: Run) -> None:
        assert run.trial is not None
        trial_id, storage = self._trial_id(run.trial), self.store.optuna
        self.started.discard(run.trial)
        dashboard.annotate(self.store, trial_id, run, self.context.dataset.reader.encoding)
        if run.status is Status.FAILED:
            self.failures.append(str(run.cause))
            storage.set_trial_state_values(trial_id, TrialState.FAIL)
            self.context.project.drop_resume_state(run.id)
            return
        if run.status is Status.DIVERGED:  # it counts as pruned: TPE learns to avoid those, and ignores failed ones
            storage.set_trial_state_values(trial_id, TrialState.PRUNED)
        else:
            state = TrialState.COMPLETE if run.status is Status.COMPLETE else TrialState.PRUNED
            storage.set_trial_state_values(trial_id, state, [max(epoch.score for epoch in self.store.curve(run.id))])
        self.done += 1
        self._drop_outdone_states()

    def _drop_outdone_states(self) -> None:
        contending = {trial.number for trial in self.contenders()}
        for run in self.store.runs(search=self.name, status=Status.COMPLETE):
            if run.trial not in contending:
                self.context.project.drop_resume_state(run.id)
