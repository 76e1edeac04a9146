"""One object's pixels, kept within its box, so that thousands of objects cost no more than their area."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.data.images.geometry import Shape


class Box(NamedTuple):
    """Without its bottom row and right column."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left

    def meet(self, other: Box) -> Box:
        """The part that lies in both, which may be empty."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Box(top, left, max(top, min(self.bottom, other.bottom)), max(left, min(self.right, other.right)))

    def moved(self, down: int, across: int) -> Box:
        return Box(self.top + down, self.left + across, self.bottom + down, self.right + across)


@dataclass(frozen=True, eq=False)
class Patch:
    box: Box  # the smallest that holds it
    inside: NDArray  # bool, of the box's shape

    @classmethod
    def of(cls, inside: NDArray, top: int = 0, left: int = 0) -> Patch:
        """`top` and `left` say where `inside` lies in its image."""
        rows, columns = np.flatnonzero(inside.any(1)), np.flatnonzero(inside.any(0))
        if not len(rows):
            return cls(Box(0, 0, 0, 0), np.zeros((0, 0), bool))
        own = Box(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)
        return cls(own.moved(top, left), inside[own.window].copy())

    @classmethod
    def from_runs(cls, lengths: Sequence[int], height: int) -> Patch:
        """COCO's runs go down the columns, and alternate between outside and inside."""
        ends = np.cumsum(lengths, dtype=np.int64)[: len(lengths) // 2 * 2]
        if not len(ends):
            return cls.of(np.zeros((0, 0), bool))
        left, right = int(ends[0]) // height, -(-int(ends[-1]) // height)
        in_own_columns = np.diff(ends, prepend=left * height, append=right * height)
        flat = np.repeat(np.arange(len(in_own_columns)) % 2 == 1, in_own_columns)
        return cls.of(flat.reshape(right - left, height).T, 0, left)

    def runs(self, shape: Shape) -> list[int]:
        columns, rows = np.diff(np.pad(self.inside.T, ((0, 0), (1, 1)))).nonzero()
        changes = (columns + self.box.left) * shape[0] + rows + self.box.top
        # A run that ends at the foot of one column and one that starts at the head of the next are the same run.
        places, times = np.unique(changes, return_counts=True)
        lengths = np.diff(places[times == 1], prepend=0, append=shape[0] * shape[1]).tolist()
        return lengths if lengths[-1] else lengths[:-1]

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.inside))

    def _in(self, part: Box) -> NDArray:
        return self.inside[part.moved(-self.box.top, -self.box.left).window]

    def shared(self, other: Patch) -> int:
        part = self.box.meet(other.box)
        return int(np.count_nonzero(self._in(part) & other._in(part)))

    def under(self, image: NDArray) -> NDArray:
        """The image's values at its pixels."""
        return image[self.box.window][self.inside]

    def paint(self, image: NDArray, value: int) -> None:
        image[self.box.window][self.inside] = value

    def where(self, allowed: NDArray) -> Patch:
        """`allowed` covers its box."""
        return Patch.of(self.inside & allowed, self.box.top, self.box.left)

    def cut_to(self, box: Box) -> Patch:
        part = self.box.meet(box)
        return self if part == self.box else Patch.of(self._in(part), part.top, part.left)

    def without(self, other: Patch) -> Patch:
        part, allowed = self.box.meet(other.box), np.ones_like(self.inside)
        allowed[part.moved(-self.box.top, -self.box.left).window] = ~other._in(part)
        return self.where(allowed)

    def resized(self, shape: Shape, new_shape: Shape) -> Patch:
        """As `resize_labels` would make it, along with its image."""
        if shape == new_shape:
            return self
        sources = [((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(shape, new_shape)]
        top, bottom = np.searchsorted(sources[0], (self.box.top, self.box.bottom)).tolist()
        left, right = np.searchsorted(sources[1], (self.box.left, self.box.right)).tolist()
        rows, columns = sources[0][top:bottom] - self.box.top, sources[1][left:right] - self.box.left
        return Patch.of(self.inside[rows][:, columns], top, left)


class Part(NamedTuple):
    """An object as a label file has it."""

    value: int  # of its class, as in the mask that it is drawn on
    patch: Patch
    is_crowd: bool = False  # several that were not told apart


def union(patches: Iterable[Patch]) -> Patch:
    parts = [patch for patch in patches if patch.area]
    if len(parts) < 2:
        return parts[0] if parts else Patch.of(np.zeros((0, 0), bool))
    tops, lefts, bottoms, rights = zip(*(patch.box for patch in parts))
    box = Box(min(tops), min(lefts), max(bottoms), max(rights))
    inside = np.zeros(box.shape, bool)
    for patch in parts:
        inside[patch.box.moved(-box.top, -box.left).window] |= patch.inside
    return Patch(box, inside)


def patches_by_value(values: NDArray) -> Iterator[tuple[int, Patch]]:
    """One for each value above 0, in order."""
    from scipy import ndimage

    present = np.unique(values[values > 0])
    numbers = np.searchsorted(present, values, side="right") if present.max(initial=0) >> 16 else values
    for number, place in enumerate(ndimage.find_objects(numbers), 1):
        if place:
            box = Box(place[0].start, place[1].start, place[0].stop, place[1].stop)
            yield int(number if numbers is values else present[number - 1]), Patch(box, numbers[place] == number)


def layered(shape: Shape, parts: Iterable[Part], background: int = 0) -> NDArray:
    """Each part's value where it lies, with the smallest on top."""
    values = np.full(shape, background, np.uint16)
    for part in sorted(parts, key=lambda part: -part.patch.area):
        part.patch.paint(values, part.value)
    return values
