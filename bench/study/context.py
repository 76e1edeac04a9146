"""What the stages of one command share. It never changes; the scheduler has all that does."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from bench.core import revisions
from bench.core.identity import digest, essentials, if_revised
from bench.core.progress import Display
from bench.core.spec import EntrySpec, ModelCard, Provenance, Recipe, RunSpec, Space, Study
from bench.data.cache import Cache
from bench.data.dataset import Dataset, Fold
from bench.data.held_out import HeldOut
from bench.data.images.geometry import Shape
from bench.store.history import Store
from bench.store.project import Project
from bench.store.records import Run, Spending
from bench.study.entries import Entry, identified
from bench.study.file import LoadedStudy
from bench.study.fine_tuning import Start
from bench.study.options import Options
from bench.study.working_data import WorkingData, data_id
from bench.tasks import TASKS
from bench.tasks.base import Shown, Task
from bench.tasks.chosen_metrics import shown_for
from bench.workers.jobs import Train
from bench.workers.process import Process

# A race scores a sample of a large test split, which could otherwise take up all of the budget.
ALWAYS_TESTED_IMAGES, SECONDS_FOR_A_TEST_IMAGE = 250, 1


@dataclass(frozen=True)
class Context:
    options: Options
    project: Project
    study: LoadedStudy
    names: tuple[str, ...]  # of the entries that this command trains
    dataset: Dataset  # at the study's own working size
    store: Store
    display: Display
    started: float  # the command, by time.time()
    start: Start | None = None
    first_worker: Process | None = None  # if it was started while the dataset was read
    request: str | None = None  # the comparison's id, once a budget has changed the settings that were asked for

    @property
    def settings(self) -> Study:
        return self.study.spec

    @property
    def task(self) -> Task:
        return TASKS[self.settings.task]

    @property
    def shown(self) -> Shown:
        return shown_for(self.settings, self.dataset.reader.encoding)

    @cached_property
    def data_by_size(self) -> dict[Shape, WorkingData]:
        """At the study's own size first, and then at each that an entry has."""
        sizes = [self.dataset.size, *(entry.size for entry in self.settings.entry.values() if entry.size)]
        by_size, on_demand_in = {}, None
        if self.settings.race:  # its candidates all resize the same images
            sizes, on_demand_in = sizes[:1], self.project.decoded_on_demand
        for size in dict.fromkeys(sizes):
            dataset = self.dataset.at_size(size)
            cache = Cache.of(dataset, self.project.cache)
            by_size[size] = WorkingData(
                data_id(dataset, self.settings.folds, self.store), dataset, cache, self.task, self.display, on_demand_in
            )
        return by_size

    @property
    def data(self) -> WorkingData:
        return self.data_by_size[self.dataset.size]

    @cached_property
    def validation_size(self) -> Shape | None:
        """The largest size of any entry, so that all are validated on the same pixels and no detail is lost.

        None for tiles, which keep their scale at any size, and for a race, whose runs state their own.
        """
        if self.dataset.spec.crop or self.settings.race:
            return None
        sizes = [self.study.entries[name].size or self.dataset.size for name in self.settings.models]
        return max(sizes, key=lambda size: (math.prod(size), size))

    @cached_property
    def folds(self) -> list[Fold]:
        return self.dataset.folds(self.settings.folds)

    @cached_property
    def held_out(self) -> HeldOut:
        if not self.settings.race or not self.settings.budget:
            return HeldOut.of(self.dataset)
        return HeldOut.of(self.dataset, max(ALWAYS_TESTED_IMAGES, int(self.settings.budget / SECONDS_FOR_A_TEST_IMAGE)))

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return {name: self._entry(name, self.study.entries[name]) for name in self.names}

    @cached_property
    def fast_model(self) -> Entry:
        """What the shared search trains: a model as it is, at the study's own size."""
        return self._entry(self.settings.search.model, EntrySpec(model=self.settings.search.model))

    def _entry(self, name: str, spec: EntrySpec) -> Entry:
        model = identified(self.study.models[spec.model], self.study, self.store)
        return Entry(
            name, spec.model, model, spec.recipe, self.data_by_size.get(spec.size or self.dataset.size, self.data)
        )

    @cached_property
    def comparison_id(self) -> str:
        """Runs may share a report if they differ only by their entries' changes and by what tuning chooses."""
        if self.settings.budget:
            return self.request or self._id_with_a_budget()
        recipe = {key: value for key, value in essentials(self.settings.recipe).items() if key not in Space.RANGES}
        return digest(
            self.study.name,
            self.data.id,
            recipe,
            validation_size=self._other_validation_size(self.data),
            task=essentials(self.settings).get("task"),
            start=self.start and self.study.models[self.start.card.name].start_digest,
            training=if_revised(revisions.TRAINING),
        )

    def _id_with_a_budget(self) -> str:
        """The time is shared, so other models or settings change every entry."""
        settings = self.settings.model_dump(
            mode="json", exclude={"data", "weights", "checkpoint_seconds", "init", "compare_by"}
        )
        models = {name: entry.model for name, entry in self.entries.items()}
        stated = sorted(self.settings.recipe.model_fields_set), self.settings.data.size
        return digest(self.study.name, self.data.id, settings, models, stated, training=revisions.TRAINING)

    def changed(self, tables: dict[str, Any]) -> Context:
        """The same comparison, with some of its settings as a budget has cut them."""
        study = self.study.changed(tables)
        dataset = self.dataset.at_size(study.spec.data.size or self.dataset.size)
        return replace(self, study=study, dataset=dataset, request=self.comparison_id)

    def stored_spending(self) -> Spending | None:
        return self.store.spending(self.comparison_id)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Runs are shared by content between studies, so the locks cover all work on this data."""

        def on_wait() -> None:
            self.display.say("Another command is working on this data here; waiting for it.")

        with ExitStack() as locks:
            for fingerprint in sorted(data.dataset.fingerprint for data in self.data_by_size.values()):
                locks.enter_context(self.store.exclusive(fingerprint, on_wait))
            yield

    def _other_validation_size(self, data: WorkingData) -> Shape | None:
        return None if self.validation_size == data.dataset.size else self.validation_size

    def run_spec(self, entry: Entry, recipe: Recipe, **more: Any) -> RunSpec:
        return RunSpec(
            name=entry.name, model=entry.model, recipe=recipe, data=entry.data.id, task=self.settings.task, **more
        )

    def benchmark_spec(self, entry: Entry, recipe: Recipe, seed: int = 0, fold: int = 0) -> RunSpec:
        """Trials are compared within their entry, so only these runs need the comparison's validation size."""
        size = self._other_validation_size(entry.data)
        return self.run_spec(entry, recipe, seed=seed, fold=fold, validation_size=size)

    def training_job(self, entry: Entry, run: Run) -> Train:
        spec, fold = run.spec, self.folds[run.spec.fold]
        trained = Fold(fold.train + fold.val, []) if spec.refit else fold
        labelled_by = self.data_by_size[spec.validation_size] if spec.validation_size and not spec.size else entry.data
        return Train(
            run=run.id,
            spec=run.spec,
            card=self._card(entry, spec, None if run.search else trained),
            train=entry.data.training_rows(trained),
            val=entry.data.validation_rows(fold, labelled_by, spec.recipe.validation_images),
            checkpoint_seconds=self.settings.checkpoint_seconds,
            test=None if run.search else self.held_out,
        )

    def _card(self, entry: Entry, spec: RunSpec, fold: Fold | None) -> ModelCard:
        """A trial leaves no checkpoint, and so needs no record of its fold."""
        card = entry.card(self.settings.task, spec.size).model_copy(update={"has_threshold": spec.recipe.fit_threshold})
        return card.model_copy(update={"provenance": self._provenance(spec, fold)}) if fold else card

    def _provenance(self, spec: RunSpec, fold: Fold) -> Provenance:
        """With what its starting weights had learnt from."""
        trained, selected = ([self.dataset.samples[index].mark for index in indices] for indices in fold)
        if spec.model.start_digest and self.start and (past := self.start.card.provenance):
            trained, selected = [*trained, *past.trained_on], [*selected, *past.selected_on]
        return Provenance(
            trained_on=tuple(sorted(set(trained))),
            selected_on=tuple(sorted(set(selected) - set(trained))),
            terms=self.dataset.reader.terms,
            object_ids=self.dataset.spec.object_ids,
        )
