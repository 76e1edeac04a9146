"""Where to cut random crops: anywhere that is labelled, and more often round the rare classes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import VOID
from bench.data.cache import Contents
from bench.data.images.geometry import Shape

SPOTS = 256  # that are remembered of each class in an image
TRIES_FOR_A_LABELLED_CENTRE = 16


class Window(NamedTuple):
    position: int
    pixels: tuple[slice, slice]


class Cropper:
    def __init__(
        self, labels_at: Callable[[int], NDArray], contents: Contents, shape: Shape, rare_share: float
    ) -> None:
        """`shape` is a crop's, in the pixels of the labels."""
        self.labels_at, self.contents, self.shape, self.rare_share = labels_at, contents, shape, rare_share
        self.spots: dict[tuple[int, int], NDArray] = {}
        totals = contents.amounts.sum(0)
        self.rarity = np.where(totals < totals.max(), totals.clip(min=1) ** -0.5, 0)

    def window(self, position: int, in_use: int, rng: np.random.Generator) -> Window:
        """In the image at `position`, or else round a rare class in any of the first `in_use` images."""
        spot = self._rare_spot(in_use, rng) if rng.random() < self.rare_share else None
        position, *centre = self._any_spot(position, rng) if spot is None else spot
        sides = []
        for middle, side, whole in zip(centre, self.shape, self.labels_at(position).shape):
            # Off centre, or the model would learn that rare things lie in the middle.
            start = int(np.clip(middle - rng.uniform(0.1, 0.9) * side, 0, whole - side))
            sides.append(slice(start, start + side))
        return Window(position, (sides[0], sides[1]))

    def _any_spot(self, position: int, rng: np.random.Generator) -> list[int]:
        labels = self.labels_at(position)
        ys, xs = (rng.integers(side, size=TRIES_FOR_A_LABELLED_CENTRE) for side in labels.shape)
        first = np.argmax(labels[ys, xs] != VOID)
        return [position, int(ys[first]), int(xs[first])]

    def _rare_spot(self, in_use: int, rng: np.random.Generator) -> list[int] | None:
        present = self.contents.amounts[: np.searchsorted(self.contents.starts, in_use)] > 0
        weights = self.rarity * present.any(0)
        if not weights.any():
            return None
        label = int(rng.choice(len(weights), p=weights / weights.sum()))
        spots = self._spots_of(label, int(rng.choice(np.flatnonzero(present[:, label]))))
        return rng.choice(spots).tolist() if len(spots) else None  # a speck may be lost at the working size

    def _spots_of(self, label: int, image: int) -> NDArray:
        """Rows of position, y and x, evenly spread over the class's pixels."""
        if (label, image) not in self.spots:
            found = [(position, self.labels_at(position) == label) for position in self.contents.positions_of(image)]
            step = max(1, sum(np.count_nonzero(inside) for _, inside in found) // SPOTS)
            parts = [np.insert(np.argwhere(inside)[::step], 0, position, axis=1) for position, inside in found]
            self.spots[label, image] = np.concatenate(parts).astype(np.int32)
        return self.spots[label, image]
