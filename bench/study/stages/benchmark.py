"""The last stage: every entry with every seed, one seed after another so that a whole comparison comes early."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from bench.core.errors import counted
from bench.core.spec import RunSpec
from bench.store.history import Store
from bench.store.records import ComparisonRecord, Run, Status
from bench.study import attempts
from bench.study.context import Context
from bench.study.publish import publish
from bench.study.scheduler import Progress, Scheduler
from bench.study.stages.base import Recorded, Stage, Work
from bench.workers.jobs import Train


class Benchmark(Stage):
    name = "benchmark"

    @cached_property
    def specs(self) -> list[RunSpec]:
        context = self.context
        return [
            context.benchmark_spec(context.entries[name], recipe, seed, fold)
            for seed in range(context.settings.seeds)
            for fold in range(context.settings.folds)
            for name, recipe in self.earlier.recipes.items()
            if recipe
        ]

    @cached_property
    def due(self) -> attempts.Due:
        return attempts.due(self.specs, self.context.store, self.context.options.rerun)

    def work_left(self) -> list[Work]:
        settings, work = self.context.settings, []
        runs_left = Counter(spec.name for spec in self.due.specs)
        for name, entry in self.context.entries.items():
            if runs := runs_left[name] if self.earlier.recipes[name] else settings.seeds * settings.folds:
                work.append(Work(Benchmark, entry, runs, entry.recipe(settings.recipe).epochs))
        return work

    def run(self, scheduler: Scheduler) -> None:
        trials = self.context.store.runs(search=list(self.earlier.own_searches), status=Status.COMPLETE)
        with_state = [trial for trial in trials if self.context.project.resume_state(trial.id).exists()]
        continued = {
            spec.key: trial.id for spec in self.due.specs for trial in with_state if spec.starts_as(trial.spec)
        }
        for trial in with_state:
            if trial.id not in continued.values():
                self.context.project.drop_resume_state(trial.id)
        if self.due.specs:
            self._train(scheduler, continued)

    def _train(self, scheduler: Scheduler, continued: dict[str, str]) -> None:
        context, say = self.context, self.context.display.say
        context.store.add_attempts(self.due.need_new_attempts, rerun=self.due.rerun)
        epochs = max(spec.recipe.epochs for spec in self.due.specs)
        say(f"Training {counted(len(self.due.specs), 'run')} of up to {counted(epochs, 'epoch')}.")

        def publish_early() -> None:
            say(f"Every model has one more seed in {publish(context, scheduler).markdown}")

        queue = _Queue(context, self.due.specs, continued, len(self.specs), publish_early)
        scheduler.drain("Benchmark", "runs", [queue])

    @staticmethod
    def recorded(store: Store, comparison: ComparisonRecord) -> list[Recorded]:
        settings = comparison.settings
        found = {}
        for name, entry in store.entries(comparison.id).items():
            if not entry.is_outside:
                latest_attempts = {run.key: run for run in store.runs(family=entry.family)}
                found[name] = Recorded(name, list(latest_attempts.values()), entry.planned_runs(settings))
        for name in () if settings.race else settings.models:  # those that have not come this far
            found.setdefault(name, Recorded(name, [], settings.seeds * settings.folds))
        return list(found.values())


class _Queue:
    def __init__(
        self,
        context: Context,
        specs: list[RunSpec],
        continued: dict[str, str],
        total: int,
        round_done: Callable[[], None],
    ) -> None:
        """`continued` has the trial that a run goes on from, by the run's key.

        `round_done` is called when all entries have ended one seed and others remain.
        """
        self.continued = continued
        self.context, self.waiting, self.total, self.round_done = context, list(specs), total, round_done
        self.unfinished = Counter((spec.seed, spec.fold) for spec in specs)

    def next_job(self) -> Train | None:
        if not self.waiting:
            return None
        spec = self.waiting.pop(0)
        run = self.context.store.latest_attempt(spec)
        assert run
        job = self.context.training_job(self.context.entries[spec.name], run)
        return replace(job, continues=self.continued.get(spec.key))

    def job_ended(self, run: Run) -> None:
        replicate = (run.spec.seed, run.spec.fold)
        self.unfinished[replicate] -= 1
        if not self.unfinished[replicate] and self.unfinished.total():
            self.round_done()

    def progress(self) -> Progress:
        return Progress(self.total - self.unfinished.total(), self.total)
