"""The objects of one image, as labels or a model give them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import VOID, Encoding
from bench.data.images.geometry import Shape, resize_labels
from bench.data.masks.patches import Patch

LEAST_SHARE_VISIBLE = 0.5


@dataclass(frozen=True)
class Object:
    label: int  # the index of its class
    patch: Patch
    score: float = 1.0
    is_crowd: bool = False  # several that the labels do not tell apart


@dataclass(frozen=True)
class Scene:
    shape: Shape
    candidates: list[Object]  # with all that score too low to count, which average precision needs
    classes: NDArray | None = None  # of each pixel; an instance model predicts none
    threshold: float = 0.0

    @property
    def objects(self) -> list[Object]:
        """Those that count. They may overlap."""
        return [found for found in self.candidates if self.counts(found)]

    def counts(self, found: Object) -> bool:
        return found.score >= self.threshold and not found.is_crowd

    @property
    def ids(self) -> NDArray:
        """Each pixel's place in `objects`, from 1, or 0 for none. Of overlapping ones, the smallest shows."""
        return painted(self.shape, [found.patch for found in self.objects])

    def resized(self, shape: Shape) -> Scene:
        """Objects may vanish."""
        moved = (replace(found, patch=found.patch.resized(self.shape, shape)) for found in self.candidates)
        classes = None if self.classes is None else resize_labels(self.classes, shape)
        return Scene(shape, [found for found in moved if found.patch.area], classes, self.threshold)

    def outside(self, void: NDArray) -> Scene:
        """Without the void pixels, and without the objects that lie mostly on them."""
        if not void.any():
            return self
        cut = [(found, found.patch.where(~void[found.patch.box.window])) for found in self.candidates]
        kept = [replace(found, patch=rest) for found, rest in cut if 2 * rest.area >= found.patch.area]
        classes = None if self.classes is None else np.where(void, VOID, self.classes)
        return Scene(self.shape, kept, classes, self.threshold)

    def merged(self) -> Scene:
        """With one segment for each pixel. The surer of two objects keeps what they share."""
        free, kept = np.ones(self.shape, bool), []
        for found in best_first(self.objects):
            visible = found.patch.where(free[found.patch.box.window])
            if visible.area >= LEAST_SHARE_VISIBLE * found.patch.area:
                visible.paint(free, False)
                kept.append(replace(found, patch=visible))
        return replace(self, candidates=kept)

    def segments(self, encoding: Encoding) -> tuple[NDArray, NDArray]:
        """Each pixel's segment or VOID, and each segment's class. Stuff is numbered as its class; objects follow."""
        assert self.classes is not None
        count, ids = len(encoding.classes), self.ids
        stuff = np.where(np.isin(self.classes, encoding.things), VOID, self.classes)
        labels = np.array([*range(count), *(found.label for found in self.objects)])
        return np.where(ids > 0, ids + (count - 1), stuff), labels


def best_first(objects: Sequence[Object]) -> list[Object]:
    return sorted(objects, key=lambda found: -found.score)


def painted(shape: Shape, patches: Sequence[Patch]) -> NDArray:
    ids = np.zeros(shape, np.int32)
    for number, patch in sorted(enumerate(patches, 1), key=lambda item: -item[1].area):
        patch.paint(ids, number)
    return ids
