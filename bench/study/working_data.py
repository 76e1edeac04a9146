"""A dataset at one working size: its id, its decoded images and their folds."""

from dataclasses import dataclass
from functools import cached_property

from bench.core.errors import InputError
from bench.core.progress import Display
from bench.data.cache import Cache, Extent
from bench.data.dataset import Dataset, Fold
from bench.data.images.geometry import fitted
from bench.store.history import Store
from bench.tasks.base import Task
from bench.workers.jobs import Rows


def data_id(dataset: Dataset, folds: int, store: Store) -> str:
    if folds == 1:
        return dataset.fingerprint
    # The seed deals the folds, even where the user's own splits keep it out of the fingerprint.
    dealt, seed = f"{dataset.fingerprint}/{folds}-fold", str(dataset.spec.split_seed)
    unsaid_seed = store.baseline(f"split seed of {dealt}", seed) or "0"
    return dealt if seed == unsaid_seed else f"{dealt}/seed {seed}"


@dataclass(frozen=True)
class WorkingData:
    id: str
    dataset: Dataset
    cache: Cache  # which may not be built yet
    task: Task
    display: Display

    @cached_property
    def decoded(self) -> Cache:
        if not self.cache.is_intact():
            if self.cache.was_built:
                self.display.say(f"The decoded images in {self.cache.folder} are damaged; decoding them again.")
            with self.display.bar("Decoding", "images") as advance:
                self.cache.build(self.dataset, self.task.encode, advance)
        return self.cache

    def training_rows(self, fold: Fold) -> Rows:
        return Rows(self.decoded, self.decoded, self.cache.rows_of(fold.train))

    def validation_rows(self, fold: Fold, labelled_by: "WorkingData") -> Rows:
        extents = []
        if labelled_by is not self:
            if panoramas := self.dataset.panoramas + labelled_by.dataset.panoramas:
                raise InputError(
                    f"{panoramas[0].pair.title} is cut into tiles, which differ between working sizes. Give all "
                    "entries one size, or set data.crop = true."
                )
            shapes = [self.dataset.samples[index].shape for index in fold.val]
            extents = [
                Extent(fitted(shape, self.cache.size), fitted(shape, labelled_by.cache.size)) for shape in shapes
            ]
        return Rows(self.decoded, labelled_by.decoded, self.cache.rows_of(fold.val), extents)
