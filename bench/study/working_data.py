"""A dataset at one working size: its id, its decoded images and their folds."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.core.errors import InputError
from bench.core.progress import Display
from bench.data.cache import Cache, Contents, Extent
from bench.data.dataset import Dataset, Fold
from bench.data.images.geometry import fitted
from bench.data.on_demand import OnDemand
from bench.data.summary import telling_samples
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
    on_demand_in: Path | None = None  # a folder, if images are decoded as they are needed and not all at the start

    @cached_property
    def decoded(self) -> Cache:
        if not self.cache.is_intact():
            if self.cache.was_built:
                self.display.say(f"The decoded images in {self.cache.folder} are damaged; decoding them again.")
            with self.display.bar("Decoding", "images") as advance:
                self.cache.build(self.dataset, self.task.encode, advance)
        return self.cache

    @cached_property
    def _images(self) -> Cache | OnDemand:
        if self.on_demand_in:
            return OnDemand.of(self.dataset, self.cache, self.task.encode, self.on_demand_in)
        return self.decoded

    def training_rows(self, fold: Fold) -> Rows:
        starts = np.cumsum([0, *(len(self.cache.rows[sample]) for sample in fold.train)])
        return Rows(
            self._images, self.cache.rows_of(fold.train), Contents(starts, self.dataset.pixels[fold.train, :-1])
        )

    def validation_samples(self, fold: Fold, most: int | None) -> list[int]:
        """A subset shows every class that it can."""
        rows = len(self.cache.rows_of(fold.val))
        if not most or most >= rows:
            return fold.val
        # Tiles come from twice as many images as could hold them, since each image is decoded whole.
        count = min(most, max(2, math.ceil(2 * most * len(fold.val) / rows)))
        return sorted(fold.val[at] for at in telling_samples(self.dataset.pixels[fold.val], count))

    def validation_rows(self, fold: Fold, labelled_by: WorkingData, most: int | None = None) -> Rows:
        """`most` counts rows, of which an image in tiles has several."""
        samples = self.validation_samples(fold, most)
        rows = self.cache.rows_of(samples)
        if most and len(rows) > most:
            rows = sorted(np.random.default_rng(0).choice(rows, most, replace=False).tolist())
        if labelled_by is self:
            return Rows(self._images, rows)
        if panoramas := self.dataset.panoramas + labelled_by.dataset.panoramas:
            raise InputError(
                f"{panoramas[0].pair.title} is cut into tiles, which differ between working sizes. Give all "
                "entries one size, or set data.crop = true."
            )
        shapes = [self.dataset.samples[index].shape for index in samples]
        extents = [Extent(fitted(shape, self.cache.size), fitted(shape, labelled_by.cache.size)) for shape in shapes]
        return Rows(self._images, rows, labels=labelled_by.decoded, extents=extents)
