"""Where one image's pixels lie, and decoding them from there."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from bench.data.images.arrays import Levels, read_levels
from bench.data.images.geometry import Shape, fitted, resize_labels
from bench.data.images.photos import is_deep, read_photo, to_rgb

ARRAY_SUFFIX = ".npy"
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".avif", ARRAY_SUFFIX})
Decoded = Image.Image | Levels  # an 8-bit picture from Pillow, or any other image


@dataclass(frozen=True)
class ImageSource:
    file: Path
    page: int | None = None  # of a stack, from 0; without it, a file's pages are its bands
    more_bands: tuple[Path, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        return self.file, *self.more_bands

    def __str__(self) -> str:
        return str(self.file) if self.page is None else f"{self.file}, page {self.page + 1}"

    def decode(self, at_least: Callable[[Shape], Shape] | None = None) -> tuple[Decoded, Shape]:
        """With its full shape. Given `at_least`, a JPEG may come smaller."""
        if not self.more_bands:
            return _decode(self.file, self.page, at_least)
        joined = _joined([as_levels(_decode(file, self.page)[0]) for file in self.files])
        return joined, shape_of(joined)


def _decode(file: Path, page: int | None, at_least: Callable[[Shape], Shape] | None = None) -> tuple[Decoded, Shape]:
    if levels := read_levels(file, page):
        return levels, shape_of(levels)
    image, shape = read_photo(file, page, at_least)
    return as_levels(image) if is_deep(image) else image, shape


def shape_of(image: Decoded) -> Shape:
    return (image.values.shape[0], image.values.shape[1]) if isinstance(image, Levels) else (image.height, image.width)


def as_levels(image: Decoded) -> Levels:
    if isinstance(image, Levels):
        return image
    if is_deep(image) or image.mode in ("1", "L", "LA"):
        return Levels(np.asarray(image if is_deep(image) else image.convert("L"))[..., None])
    has_alpha = image.mode == "RGBA"
    return Levels(np.asarray(image if has_alpha else to_rgb(image)), is_colour=True, has_alpha=has_alpha)


def _joined(parts: list[Levels]) -> Levels:
    """Satellites record some bands more coarsely, and those are enlarged to the finest."""
    finest, planes = max(map(shape_of, parts)), []
    for part in parts:
        if np.abs(np.subtract(fitted(shape_of(part), finest), finest)).max() > 0.02 * max(finest):
            raise ValueError("its bands' files are {}×{} and {}×{}".format(*finest, *shape_of(part)))
        values = part.values[..., : part.bands - part.has_alpha]
        planes.append(values if shape_of(part) == finest else resize_labels(values, finest))
    return Levels(np.concatenate(planes, axis=2), no_data=parts[0].no_data)
