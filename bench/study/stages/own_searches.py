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
        settings = self.context.settings.search
        if not settings.trials or "lr" in entry.changes:
            return Tuning.FIXED
        return Tuning(settings.per_model)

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
            self.context.display.say(f"Searching for each model: {trials} trials of up to {epochs} epochs.")
        scheduler.drain("Each model's search", "trials", list(self.searches.values()))
        for name, recipe in self.choices().recipes.items():
            record = self._record(self.context.entries[name], recipe)
            if record.failure:
                scheduler.fail(f"{name} was not trained: {record.failure}")
            self.context.store.save_entry(self.context.comparison_id, record)

    def choices(self) -> Choices:
        own = {name: search.best() for name, search in self.searches.items() if self.earlier.recipes[name]}
        return replace(self.earlier, recipes=self.earlier.recipes | own)

    def _record(self, entry: Entry, recipe: Recipe | None) -> EntryRecord:
        context, search = self.context, self.searches.get(entry.name)
        budget: Budget = self.earlier.budget
        if search:
            budget = replace(budget, own_trials=search.done, own_epochs=search.allowance.epochs)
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
                planned = settings.trials if entry.tuning is Tuning.FULL else settings.model_trials
                is_in_last_command = entry.name in comparison.settings.models
                found.append(
                    Recorded(
                        entry.name,
                        store.runs(search=entry.search),
                        planned if is_in_last_command else entry.budget.own_trials,
                    )
                )
        return found
