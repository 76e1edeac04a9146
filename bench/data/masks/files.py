"""Labels that are stored as pixels: in one file, in a file for each object or class, or nowhere."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.data.images.arrays import Levels, count_pages, read_levels
from bench.data.images.geometry import Shape
from bench.data.images.photos import is_deep, read_photo
from bench.data.masks.patches import Part, Patch, layered
from bench.data.masks.raw import TRANSPARENT, RawMask, channels, histogram, is_grey, pack

MOST_PAGES_OF_CLASSES = 64
MOST_OPACITIES = 8  # that labels would be painted with
MOST_OVERLAP = 2.5  # classes on a labelled pixel, on average


@dataclass(frozen=True)
class MaskFile:
    file: Path
    variant: str = ""

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.file,)

    def read(self, shape: Shape = (0, 0), page: int | None = None) -> RawMask:
        if levels := read_levels(self.file, page):
            return _from_levels(levels)
        image = read_photo(self.file, page)[0]
        is_lossy_webp = image.format == "WEBP" and b"VP8L" not in self.file.read_bytes()
        return _from_picture(image, lossy=image.format in ("JPEG", "MPO", "AVIF") or is_lossy_webp)


@dataclass(frozen=True)
class MaskParts:
    """Binary masks that together are one image's labels. Without any, it shows background alone."""

    files: tuple[Path, ...]
    ids: tuple[int, ...]  # the value that each file's foreground gets
    are_objects: bool = False
    has_classes: bool = False  # if not, the ids only number the objects

    @property
    def variant(self) -> str:
        return str((self.ids, self.are_objects))

    def read(self, shape: Shape, page: int | None = None) -> RawMask:
        def patch(file: Path) -> Patch:
            inside = foreground(MaskFile(file).read(page=page))
            if inside is None:
                raise ValueError(f"{file.name} is one of several masks of the image, but holds more than two values")
            if inside.shape != shape:
                raise ValueError("the image is {}×{}, but {} is {}×{}".format(*shape, file.name, *inside.shape))
            return Patch.of(inside)

        return joined(shape, [Part(value, patch(file)) for value, file in zip(self.ids, self.files)], self.are_objects)


def joined(shape: Shape, parts: list[Part], are_objects: bool) -> RawMask:
    objects = [part for part in parts if part.patch.area] if are_objects else None
    return RawMask("grey", layered(shape, parts), parts=objects)


def foreground(mask: RawMask) -> NDArray | None:
    """Where a binary mask is set. None if it holds more than a background and one label, with any blend of the two."""
    values = np.where(mask.values == TRANSPARENT, 0, mask.values) if mask.kind == "colour" else mask.values
    if mask.kind == "palette" and mask.colours.any():
        values = mask.colours
    if not mask.lossy and len(np.setdiff1d(histogram(values)[0], [0])) <= 1:
        return values != 0
    brightness = channels(mask.colours).max(-1)
    is_bright = brightness > max(64, brightness.max() / 2)
    is_in_between = (brightness > 32) & (brightness < brightness.max() - 32)
    is_blurred_binary = is_in_between.sum() <= is_bright.sum() and (mask.lossy or brightness.max() == 255)
    return is_bright if is_blurred_binary else None


def is_stack(file: Path) -> bool:
    """Whether its pages are separate masks. They are not if every pixel is set on exactly one: those are classes."""
    pages = count_pages(file)
    if not 1 < pages <= MOST_PAGES_OF_CLASSES:
        return pages > 1
    covered = MaskFile(file).read(page=0).values != 0
    for page in range(1, pages):
        inside = MaskFile(file).read(page=page).values != 0
        if (covered & inside).any():
            return True
        covered |= inside
    return not covered.all()


def _from_picture(image: Image.Image, lossy: bool = False) -> RawMask:
    if image.mode == "P":
        entries = np.array(image.getpalette("RGB") or [], np.uint8).reshape(-1, 3)
        palette = np.zeros(256, np.uint32)
        palette[: len(entries)] = pack(entries)
        return RawMask("palette", np.asarray(image), palette)
    if image.mode in ("1", "L"):
        return RawMask("grey", np.asarray(image.convert("L")), lossy=lossy)
    if is_deep(image):
        return _from_ids(np.asarray(image))
    # Read as a big-endian word, an RGBA pixel is its packed colour followed by its alpha.
    words = np.asarray(image.convert("RGBA")).view(">u4")[..., 0].astype(np.uint32)
    colours = words >> 8
    if image.has_transparency_data:
        alpha = words & 255
        has_soft_edges = len(histogram(alpha)[0]) > MOST_OPACITIES
        colours[alpha <= (alpha.max() // 2 if has_soft_edges else 0)] = TRANSPARENT
    if is_grey(colours).all():
        return RawMask("grey", colours.astype(np.uint8), lossy=lossy)
    return RawMask("colour", colours, lossy=lossy)


def _from_levels(levels: Levels) -> RawMask:
    values = levels.values
    if levels.is_photo and levels.bands > 1 and not _is_one_hot(values):
        return _from_picture(Image.fromarray(np.ascontiguousarray(values)))
    if levels.has_alpha and values[..., -1].all():
        values = values[..., :-1]
    if values.shape[2] == 1 or (levels.is_colour and (values == values[..., :1]).all()):
        return _from_ids(values[..., 0], levels.no_data)
    if all(len(np.setdiff1d(histogram(plane)[0], [0])) <= 1 for plane in values.transpose(2, 0, 1)):
        if np.count_nonzero(values) > MOST_OVERLAP * np.count_nonzero(values.any(2)):
            raise ValueError(
                "its bands overlap too much to be classes. If they are slices, save them as the first axis"
            )
        parts = [Part(number, Patch.of(plane != 0)) for number, plane in enumerate(values.transpose(2, 0, 1), 1)]
        return replace(joined(values.shape[:2], parts, are_objects=True), planes=values.shape[2])
    if values.shape[2] == 3 and 0 <= values.min() <= values.max() <= 255:
        return _from_picture(Image.fromarray(np.ascontiguousarray(values, np.uint8)))
    raise ValueError(f"its {values.shape[2]} bands are neither colours nor a binary band for each class")


def _is_one_hot(values: NDArray) -> bool:
    """Of what could be a picture. Pure red, green and blue read alike either way, and so stay colours."""
    if values.shape[2] == 3 and values.max() > 1:
        return False
    return np.count_nonzero(values, axis=2).max() == 1 and values.any((0, 1)).sum() > 1


def _from_ids(values: NDArray, no_data: float | None = None) -> RawMask:
    """Negative and missing values are void. A no-data value of 0 or 255 is not: tools set those unasked."""
    if values.dtype == np.uint8:
        return RawMask("grey", values)
    valid = values >= 0
    if no_data is not None and no_data > 255:
        valid &= values != no_data
    values = np.where(valid, values, 0)
    if values.max() >= TRANSPARENT or (values != values.astype(np.int32)).any():
        raise ValueError(f"its values are not whole numbers below {TRANSPARENT:,}. Round them, or save ids")
    ids = values.astype(np.uint16 if values.max() < 1 << 16 else np.uint32)
    return RawMask("grey", ids, valid=None if valid.all() else valid)
