"""A mask's values as they are stored: ids, palette indices or colours."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import Colour
from bench.data.images.geometry import Shape
from bench.data.masks.patches import Part

Kind = Literal["grey", "palette", "colour"]
TRANSPARENT = 1 << 24
GREY_TO_COLOUR = 0x010101


@dataclass(frozen=True)
class RawMask:
    kind: Kind
    values: NDArray  # ids, palette indices or packed colours
    palette: NDArray | None = None  # packed colours
    lossy: bool = False
    valid: NDArray | None = None  # where the values count, if not everywhere
    planes: int = 0  # the binary bands that it was joined from, which are its ids from 1 on
    parts: Sequence[Part] | None = None  # each object or plane, whole, if its source tells them apart

    @property
    def colours(self) -> NDArray:
        if self.palette is not None:
            return self.palette[self.values]
        return self.values.astype(np.uint32) * (GREY_TO_COLOUR if self.kind == "grey" else 1)


class LabelSource(Protocol):
    @property
    def files(self) -> tuple[Path, ...]:
        """The files to watch for edits. Messages name the first."""

    @property
    def variant(self) -> str:
        """Whatever else decides the labels, besides those files' bytes."""

    def read(self, shape: Shape, page: int | None = None) -> RawMask:
        """`shape` is the image's, for sources that are drawn rather than stored, and `page` its place in a stack."""


def pack(rgb: NDArray) -> NDArray:
    wide = np.asarray(rgb).astype(np.uint32)
    return wide[..., 0] << 16 | wide[..., 1] << 8 | wide[..., 2]


def unpack(code: int) -> Colour:
    return code >> 16 & 255, code >> 8 & 255, code & 255


def spell(code: int, kind: Kind) -> str:
    """A mask value as users write it."""
    return "{},{},{}".format(*unpack(code)) if kind == "colour" else str(code)


def channels(colours: NDArray) -> NDArray:
    return np.stack([colours >> 16 & 255, colours >> 8 & 255, colours & 255], -1).astype(np.int16)


def levels_apart(first: int, second: int) -> int:
    """Of two packed colours, in the channel where they differ most."""
    return max(abs(a - b) for a, b in zip(unpack(first), unpack(second)))


def is_grey(colours: NDArray) -> NDArray:
    return (colours & 255) * GREY_TO_COLOUR == colours


def as_codes(values: NDArray, colours: NDArray | None, kind: Kind, dataset_kind: Kind) -> NDArray:
    """One file's `values` in the terms of the whole dataset. `colours` are a palette's, one for each value."""
    if kind == dataset_kind or (kind, dataset_kind) == ("grey", "palette"):
        return values.astype(np.int64)
    if kind == "grey":
        return values.astype(np.int64) * GREY_TO_COLOUR
    seen = (values if colours is None else colours).astype(np.int64)
    return seen if dataset_kind == "colour" else np.where(seen == TRANSPARENT, seen, seen & 255)


def runs(values: NDArray) -> tuple[NDArray, NDArray]:
    """Value and length of each run of equal pixels. Masks have few, so working on runs is quick."""
    flat = values.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]])[: len(flat)])
    return flat[starts], np.diff(starts, append=len(flat))


def solid_values(values: NDArray) -> NDArray:
    """Those that fill a 2×2 block somewhere."""
    corner = values[1:, 1:]
    even = (corner == values[:-1, 1:]) & (corner == values[1:, :-1]) & (corner == values[:-1, :-1])
    return np.unique(runs(corner[even])[0])


def distinct(values: NDArray) -> tuple[NDArray, NDArray]:
    """In order, and the position among them of each of `values`. Bytes are quicker counted than sorted."""
    if values.dtype != np.uint8:
        return np.unique(values, return_inverse=True)
    occurs = np.bincount(values) > 0
    return np.flatnonzero(occurs).astype(np.uint8), (occurs.cumsum() - 1)[values]


def histogram(values: NDArray) -> tuple[NDArray, NDArray]:
    heads, lengths = runs(values)
    found, index = distinct(heads)
    return found, np.bincount(index, lengths).astype(np.int64)
