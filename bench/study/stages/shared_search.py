"""The first stage: one search on a fast model, whose result every entry starts from."""

from functools import cached_property

from bench.core.errors import RunError
from bench.store.history import Store
from bench.store.records import Budget, ComparisonRecord
from bench.study.context import Context
from bench.study.scheduler import Scheduler
from bench.study.searches.tpe import TpeSearch
from bench.study.stages.base import Choices, Recorded, Stage, Work

SMALLEST_SHRUNK_SIDE = 48


def shared_search(context: Context) -> TpeSearch | None:
    settings = context.settings.search
    if not any(entry.uses_shared_search(settings) for entry in context.entries.values()):
        return None
    shrink = max(1, min(settings.shrink, min(context.dataset.size) // SMALLEST_SHRUNK_SIDE))
    return TpeSearch(context, context.fast_model, shrink)


class SharedSearch(Stage):
    name = "search"
    is_search = True

    @cached_property
    def search(self) -> TpeSearch | None:
        return shared_search(self.context)

    def work_left(self) -> list[Work]:
        if not self.search or not self.search.trials_left:
            return []
        allowance = self.search.allowance
        return [Work(SharedSearch, self.search.entry, self.search.trials_left, allowance.epochs, allowance.shrink)]

    def run(self, scheduler: Scheduler) -> None:
        if not (search := self.search):
            return
        if search.trials_left:
            trials, epochs = search.allowance.trials, search.allowance.epochs
            self.context.display.say(f"Searching on {search.entry.name}: {trials} trials of up to {epochs} epochs.")
        scheduler.drain("Search", "trials", [search])
        if not search.best():
            raise RunError(f"The search on {search.entry.name} found no settings: {search.why_nothing_is_best}")

    def choices(self) -> Choices:
        if not self.search:
            return self.earlier
        best = self.search.best()
        recipes = {name: entry.recipe(best) if best else None for name, entry in self.context.entries.items()}
        return Choices(recipes, Budget(shared_trials=self.search.done, shared_epochs=self.search.allowance.epochs))

    @staticmethod
    def recorded(store: Store, comparison: ComparisonRecord) -> list[Recorded]:
        if not comparison.search:
            return []
        settings = comparison.settings.search
        return [Recorded(settings.model, store.runs(search=comparison.search), settings.trials)]
