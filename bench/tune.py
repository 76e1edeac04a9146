"""The searches. Each is an Optuna study whose trials are ordinary runs, so they resume like any other.

Only this process creates and ends trials, which makes the budget exact with any number of workers.
"""

import json
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from bench import dashboard, ladder
from bench.jobs import Train
from bench.session import Session
from bench.spec import Epoch, Recipe, RunSpec, Space, digest
from bench.store.records import UNFINISHED, Row, Store

FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
MOST_FAILURES = 3
SMALLEST_SHRUNK_SIDE = 48
# The first trials are never pruned and set the median that prunes the rest, so they go to rates that often suit AdamW.
FIRST_RATES = (1e-3, 3e-3, 1e-2)


@dataclass(frozen=True)
class Pruning:
    """Reports a trial's epochs to Optuna from its worker, and says when to stop."""

    search: str
    trial_id: int
    startup_trials: int
    warmup_epochs: int

    def __call__(self, store: Store, epoch: Epoch) -> bool:
        store.optuna.set_trial_intermediate_value(self.trial_id, epoch.epoch, epoch.val_dice)
        trial = store.optuna.get_trial(self.trial_id)
        if epoch.epoch != trial.last_step or epoch.epoch < self.warmup_epochs:
            return False  # a resumed trial repeats epochs that it has already passed
        study = optuna.load_study(study_name=self.search, storage=store.optuna)
        return optuna.pruners.MedianPruner(self.startup_trials, self.warmup_epochs).prune(study, trial)


class Search:
    """TPE over the study's space, for one model."""

    kind = "search"

    def __init__(self, session: Session, model: str, shrink: int = 1) -> None:
        self.session, self.model, self.shrink = session, model, shrink
        self.settings = session.study.spec.search
        self.budget, self.epochs, self.startup = (
            self.settings.trials,
            self.settings.epochs,
            self.settings.startup_trials,
        )
        self.started: set[int] = set()
        self.failed: list[str] = []

    @property
    def warmup(self) -> int:
        """Shrinks with the trials, so that pruning still acts on short ones."""
        share = min(1, self.epochs / self.session.study.full_trial_epochs)
        return min(round(self.settings.warmup_epochs * share), self.epochs - 1)

    @cached_property
    def space(self) -> dict[str, BaseDistribution]:
        space: dict[str, BaseDistribution] = {}
        for name in Space.model_fields:
            values = getattr(self.settings, name)
            if name in ("lr", "weight_decay"):
                space[name] = FloatDistribution(values[0], values[1], log=True)
            elif values:  # Optuna's choices must be plain values, so a range is spelt as text
                space[name] = CategoricalDistribution([json.dumps(v) if name == "scale" else v for v in values])
        return space

    @property
    def base(self) -> Recipe:
        return self.session.study.spec.recipe

    @cached_property
    def name(self) -> str:
        """Optuna accepts a changed range or pruner silently, so all that shapes a search is in its name."""
        searched = {name: Recipe.model_fields[name].default for name in self.space}
        template = self.base.model_copy(update=searched | {"epochs": self.epochs})
        spec = self.session.run_spec(self.model, template, seed=self.settings.seed, shrink=self.shrink)
        space = {name: optuna.distributions.distribution_to_json(values) for name, values in self.space.items()}
        return f"{self.session.study.name}/{self.kind}/{self.model}-{digest(spec, space, self.startup, self.warmup)}"

    @cached_property
    def study(self) -> optuna.Study:
        storage = self.session.store.optuna
        study = optuna.create_study(storage=storage, study_name=self.name, direction="maximize", load_if_exists=True)
        dashboard.name_the_metric(study)
        return study

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        storage = self.session.store.optuna
        try:
            return storage.get_all_trials(
                storage.get_study_id_from_name(self.name), deepcopy=False, states=states or None
            )
        except KeyError:
            return []

    def progress(self) -> tuple[int, int]:
        return min(self.budget, self.done), self.budget

    @cached_property
    def done(self) -> int:
        return len(self.trials(*FINISHED))

    @property
    def gave_up(self) -> bool:
        return bool(self.failed) and len(self.failed) >= (MOST_FAILURES if self.trials(TrialState.COMPLETE) else 1)

    def recipe(self, params: dict[str, Any]) -> Recipe:
        values = {name: json.loads(value) if name == "scale" else value for name, value in params.items()}
        return Recipe.model_validate(self.base.model_dump() | values)

    def best(self) -> Recipe | None:
        """None if the search stopped short, or if no trial came through."""
        complete = self.trials(TrialState.COMPLETE)
        if self.done < self.budget or not complete:
            return None
        return self.recipe(max(complete, key=lambda trial: (trial.value, -trial.number)).params)

    def spec(self, number: int, params: dict[str, Any]) -> RunSpec:
        recipe = self.recipe(params).model_copy(update={"epochs": self.epochs})
        trial = f"{self.name}#{number}"
        return self.session.run_spec(self.model, recipe, seed=self.settings.seed, trial=trial, shrink=self.shrink)

    def suggest(self) -> dict[str, Any]:
        """Drawn in a scratch copy and seeded by the trial's number, so that a kill at any moment changes nothing."""
        earlier = self.trials()
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(seed=int(digest(self.settings.seed, len(earlier)), 16) % 2**32)
        scratch = optuna.create_study(direction="maximize", sampler=sampler)
        scratch.add_trials(earlier)
        params = scratch.ask(self.space).params
        first = [rate for rate in FIRST_RATES if self.settings.lr[0] <= rate <= self.settings.lr[1]]
        return params | {"lr": first[len(earlier)]} if len(earlier) < len(first) else params

    def may_add_trial(self) -> bool:
        return self.done + len(self.started) < self.budget

    def next_job(self) -> Train | None:
        store = self.session.store
        while not self.gave_up:
            interrupted = [trial for trial in self.trials(TrialState.RUNNING) if trial.number not in self.started]
            if not interrupted:
                if not self.may_add_trial():
                    break
                params = self.suggest()
                self.study.add_trial(
                    optuna.trial.create_trial(state=TrialState.RUNNING, params=params, distributions=self.space)
                )
                continue
            trial = interrupted[0]
            spec = self.spec(trial.number, trial.params)
            if not store.latest_attempt(spec):
                store.add_attempts([spec], self.name, trial.number)
            run = store.runs(key=spec.key)[-1]
            self.started.add(trial.number)
            if run.status in UNFINISHED:
                return self.session.job(
                    run, Pruning(self.name, self._trial_id(trial.number), self.startup, self.warmup)
                )
            self.finished(run)
        return None

    def _trial_id(self, number: int) -> int:
        storage = self.session.store.optuna
        return storage.get_trial_id_from_study_id_trial_number(storage.get_study_id_from_name(self.name), number)

    def finished(self, run: Row) -> None:
        store, trial_id = self.session.store, self._trial_id(run.trial)
        done = self.done
        self.started.discard(run.trial)
        dashboard.annotate(store, self.study, trial_id, run, self.session.dataset.reader.encoding)
        if run.status == "failed":
            self.failed.append(run.cause)
            store.optuna.set_trial_state_values(trial_id, TrialState.FAIL)
            self.session.project.drop_resume_state(run.id)
            return
        # A diverged trial counts as pruned: TPE learns to avoid those, whereas it ignores failed ones.
        scores = [epoch.val_dice for epoch in store.epochs([run.id])]
        state = TrialState.COMPLETE if run.status == "complete" else TrialState.PRUNED
        store.optuna.set_trial_state_values(trial_id, state, None if run.status == "diverged" else [max(scores)])
        self.done = done + 1


class ShortSearch(Search):
    """A model's own few learning rates, with all else as the shared search chose."""

    kind = "rate"

    def __init__(self, session: Session, model: str, shared: Recipe) -> None:
        super().__init__(session, model)
        self.shared = shared
        self.budget, self.epochs, self.startup = self.settings.model_trials, self.settings.model_epochs, 1

    @property
    def warmup(self) -> int:
        return min(max(super().warmup, self.epochs // 3), self.epochs - 1)

    @property
    def base(self) -> Recipe:
        return self.shared

    @cached_property
    def space(self) -> dict[str, BaseDistribution]:
        return {"lr": FloatDistribution(*ladder.bounds(self.shared.lr), log=True)}

    def suggest(self) -> dict[str, Any]:
        scores = {trial.params["lr"]: trial.value or 0.0 for trial in self.trials(*FINISHED)}
        return {"lr": ladder.next_rate(self.shared.lr, scores)}

    def may_add_trial(self) -> bool:
        return not self.started and super().may_add_trial()  # each rate depends on those before it


def shared_search(session: Session) -> Search | None:
    settings = session.study.spec.search
    if not settings.trials:
        return None
    return Search(
        session, settings.model, max(1, min(settings.shrink, min(session.dataset.size) // SMALLEST_SHRUNK_SIDE))
    )


def own_search(session: Session, model: str, shared: Recipe) -> Search | None:
    settings = session.study.spec.search
    if not settings.trials or settings.per_model == "shared":
        return None
    return Search(session, model) if settings.per_model == "full" else ShortSearch(session, model, shared)
