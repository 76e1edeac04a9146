"""The second stage: each entry's own search, since one learning rate does not suit all architectures."""

from dataclasses import replace
from functools import cached_property

from bench.core.spec import Recipe
from bench.store.history import Store
from bench.store.records import Budget, ComparisonRecord, EntryRecord, Status, Tuning
from bench.study.costs import cost_key
from bench.study.entries import Entry
from bench.study.scheduler import Scheduler
from bench.study.searches.base import Search
from bench.study.searches.short import ShortSearch
from bench.study.searches.tpe import TpeSearch
from bench.study.stages.base import Choices, Recorded, Stage, Work


class OwnSearches(Stage):
    name = "own search"
    is_search = True

    def _tuning(self, entry: Entry) -> Tuning:
        return entry.tuning(self.context.settings.search)

    @cached_property
    def searches(self) -> dict[str, Search]:
        searches: dict[str, Search] = {}
        for name, entry in self.context.entries.items():
            if self._tuning(entry) is Tuning.FULL:
                searches[name] = TpeSearch(self.context, entry)
            elif self._tuning(entry) is Tuning.SHORT:
                # In a plan the shared search may not have chosen yet. Any recipe then tells the work.
                shared = self.earlier.recipes[name] or entry.recipe(self.context.settings.recipe)
                searches[name] = ShortSearch(self.context, entry, shared)
        return searches

    def work_left(self) -> list[Work]:
        work = []
        for name, search in self.searches.items():
            if trials := search.trials_left if self.earlier.recipes[name] else search.allowance.trials:
                work.append(Work(OwnSearches, search.entry, trials, search.allowance.epochs))
        return work

    def run(self, scheduler: Scheduler) -> None:
        if unfinished := [search.allowance for search in self.searches.values() if search.trials_left]:
            trials, epochs = unfinished[0].trials, unfinished[0].epochs
            self.context.display.say(f"Searching for each model: up to {trials} trials of up to {epochs} epochs.")
        scheduler.drain("Each model's search", "trials", list(self.searches.values()))
        for name, recipe in self.choices().recipes.items():
            record = self._record(self.context.entries[name], recipe)
            if record.failure:
                scheduler.fail(f"{name} was not trained: {record.failure}")
            self.context.store.save_entry(self.context.comparison_id, record)

    def choices(self) -> Choices:
        own = {name: search.best() for name, search in self.searches.items() if self.earlier.recipes[name]}
        names = tuple(self.searches[name].name for name in own)
        return replace(self.earlier, recipes=self.earlier.recipes | own, own_searches=names)

    def _record(self, entry: Entry, recipe: Recipe | None) -> EntryRecord:
        context, search = self.context, self.searches.get(entry.name)
        budget = self.earlier.budget if entry.uses_shared_search(context.settings.search) else Budget()
        if search:
            trials = max(search.done, search.allowance.trials)
            budget = replace(budget, own_trials=trials, own_epochs=search.allowance.epochs)
        record = EntryRecord(
            name=entry.name,
            model=entry.model_name,
            tuning=self._tuning(entry),
            seeds=context.settings.seeds,
            size=entry.data.dataset.size,
            changes=entry.changes,
            budget=budget,
            search=search.name if search else None,
        )
        if recipe:
            return replace(record, family=context.benchmark_spec(entry, recipe).family, cost=cost_key(entry, recipe))
        assert search
        status = Status.FAILED if search.failures else Status.DIVERGED
        return replace(record, failure=search.why_nothing_is_best, failure_status=status)

    @staticmethod
    def recorded(store: Store, comparison: ComparisonRecord) -> list[Recorded]:
        settings, found = comparison.settings.search, []
        for entry in store.entries(comparison.id).values():
            if entry.search:
                runs = store.runs(search=entry.search)
                if entry.tuning is Tuning.SHORT:  # it ends as soon as more trials would tell nothing
                    planned = sum(run.status is not Status.FAILED for run in runs)
                else:
                    planned = settings.trials if entry.name in comparison.settings.models else entry.budget.own_trials
                found.append(Recorded(entry.name, runs, planned))
        return found
