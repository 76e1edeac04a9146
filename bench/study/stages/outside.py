"""Score the entries that are another tool's predictions for the test images."""

from bench.core.spec import ModelSpec, Recipe, RunSpec
from bench.store.history import Store
from bench.store.records import ComparisonRecord, EntryRecord, Status, Tuning
from bench.study.context import Context
from bench.study.rescoring import has_another_ruler
from bench.study.scheduler import Scheduler
from bench.study.stages.base import Choices, Recorded, Stage, Work
from bench.tasks.base import OutsidePredictions


class Outside(Stage):
    name = "outside"

    def __init__(self, context: Context, earlier: Choices) -> None:
        """The folders are read here, so that planning refuses a bad one before any training."""
        super().__init__(context, earlier)
        self.predictions = {
            name: context.task.read_outside(context.study.path(folder), context.held_out)
            for name, folder in context.settings.outside.items()
        }

    def work_left(self) -> list[Work]:
        return []

    def run(self, scheduler: Scheduler) -> None:
        for name, predictions in self.predictions.items():
            self._score(name, predictions)

    def _score(self, name: str, predictions: OutsidePredictions) -> None:
        context, store = self.context, self.context.store
        model = ModelSpec(architecture="outside", source_digest=predictions.fingerprint)
        no_recipe = Recipe.from_stored({})  # which adds nothing to the id, whatever the defaults are
        spec = RunSpec(name=name, model=model, recipe=no_recipe, data=context.data.id, task=context.settings.task)
        if not store.latest_attempt(spec):
            store.add_attempts([spec])
        if store.run(spec.key).status is not Status.COMPLETE or has_another_ruler(context, spec.key):
            evidence = context.task.evidence(context.held_out, predictions)
            store.finish_run(spec.key, Status.COMPLETE, 0, None, **evidence._asdict())
        record = EntryRecord(name, name, Tuning.OUTSIDE, seeds=1, size=context.dataset.size, family=spec.family)
        store.save_entry(context.comparison_id, record)

    @staticmethod
    def recorded(store: Store, comparison: ComparisonRecord) -> list[Recorded]:
        entries = [entry for entry in store.entries(comparison.id).values() if entry.is_outside]
        return [Recorded(entry.name, store.runs(family=entry.family), planned=1) for entry in entries]
