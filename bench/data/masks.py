"""Decode a label source to raw values, which a task then gives a meaning."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from bench.core.spec import Colour
from bench.data.images import Shape, open_image

Kind = Literal["grey", "palette", "colour"]
TRANSPARENT = 1 << 24
GREY_TO_COLOUR = 0x010101


@dataclass(frozen=True)
class RawMask:
    kind: Kind
    values: NDArray  # ids, palette indices or packed colours
    palette: NDArray | None = None  # packed colours
    lossy: bool = False


class LabelSource(Protocol):
    @property
    def file(self) -> Path:
        """The file to name in messages and to watch for edits."""

    @property
    def variant(self) -> str:
        """Whatever else decides the labels, besides that file's bytes."""

    def read(self, shape: Shape) -> RawMask:
        """`shape` is the image's, for sources that are drawn rather than stored."""


@dataclass(frozen=True)
class MaskFile:
    file: Path
    variant: str = ""

    def read(self, shape: Shape = (0, 0)) -> RawMask:
        with open_image(self.file) as image:
            lossy = image.format in ("JPEG", "MPO") or (image.format == "WEBP" and _is_lossy_webp(self.file))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _decode(image, lossy)


def _is_lossy_webp(file: Path) -> bool:
    return b"VP8L" not in file.read_bytes()


def _decode(image: Image.Image, lossy: bool) -> RawMask:
    if image.mode == "P":
        entries = np.array(image.getpalette("RGB") or [], np.uint8).reshape(-1, 3)
        palette = np.zeros(256, np.uint32)
        palette[: len(entries)] = pack(entries)
        return RawMask("palette", np.asarray(image), palette)
    if image.mode in ("1", "L"):
        return RawMask("grey", np.asarray(image.convert("L")), lossy=lossy)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if values.min() < -1 or values.max() > 65535 or (values != values.astype(np.int32)).any():
            raise ValueError("its values are not whole numbers from 0 to 65535")
        return RawMask("grey", np.where(values < 0, 255, values).astype(np.uint16))
    # Read as a big-endian word, an RGBA pixel is its packed colour followed by its alpha.
    words = np.asarray(image.convert("RGBA")).view(">u4")[..., 0].astype(np.uint32)
    colours = words >> 8
    if image.has_transparency_data:
        colours[(words & 255) == 0] = TRANSPARENT
    if is_grey(colours).all():
        return RawMask("grey", colours.astype(np.uint8), lossy=lossy)
    return RawMask("colour", colours, lossy=lossy)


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


def histogram(values: NDArray) -> tuple[NDArray, NDArray]:
    heads, lengths = runs(values)
    distinct, index = np.unique(heads, return_inverse=True)
    return distinct, np.bincount(index, lengths).astype(np.int64)
