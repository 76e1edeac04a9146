"""Decode the files of which Pillow would lose bands, bits or pages: TIFF, NumPy arrays and 16-bit colour PNG."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from bench.core.files import stamp
from bench.core.spec import MAX_BANDS, MAX_IMAGE_PIXELS, MAX_IMAGE_VALUES
from bench.data.images.photos import open_image

if TYPE_CHECKING:
    from tifffile import TiffFile

Format = Literal["tiff", "npy", "png"]
TIFF_OPENINGS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
GDAL_NO_DATA, ORIENTATION = 42113, 274  # TIFF tags
# For each EXIF orientation: whether rows and columns swap, and then the step through each.
UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}


@dataclass(frozen=True)
class Levels:
    """An image's values as they are stored."""

    values: NDArray  # [height, width, bands]
    is_colour: bool = False  # its first three bands are red, green and blue
    has_alpha: bool = False  # its file calls the last band opacity
    no_data: float | None = None

    @property
    def bands(self) -> int:
        return self.values.shape[2]

    @property
    def is_deep(self) -> bool:
        return self.values.dtype != np.uint8

    @property
    def is_photo(self) -> bool:
        return not self.is_deep and self.bands - self.has_alpha == (3 if self.is_colour else 1)


@dataclass(frozen=True)
class _Arrangement:
    """What an array's axes are: P for pages, Y and X, and B for bands."""

    shape: tuple[int, ...]
    axes: str

    def length(self, axis: str) -> int:
        return math.prod(size for size, name in zip(self.shape, self.axes) if name == axis)

    def without_pages(self) -> _Arrangement:
        sizes = tuple(size for size, name in zip(self.shape, self.axes) if name != "P")
        return _Arrangement(sizes, self.axes.replace("P", ""))

    def check_limits(self, page: int | None) -> None:
        pixels, bands = (
            self.length("Y") * self.length("X"),
            self.length("B") * (self.length("P") if page is None else 1),
        )
        if pixels > MAX_IMAGE_PIXELS:
            raise ValueError(f"{self.length('Y')}×{self.length('X')} is over the limit of {MAX_IMAGE_PIXELS:,} pixels")
        if bands > MAX_BANDS:
            raise ValueError(f"it has {bands:,} bands, over the limit of {MAX_BANDS}")
        if pixels * bands > MAX_IMAGE_VALUES:
            raise ValueError(f"{bands} bands of {pixels:,} pixels are over the limit of {MAX_IMAGE_VALUES:,} values")
        if not pixels * bands:
            raise ValueError("it is empty")

    def bands_last(self, array: NDArray, page: int | None) -> NDArray:
        """One page, or with None all pages as bands."""
        order = sorted(range(len(self.axes)), key=lambda axis: "YXPB".index(self.axes[axis]))
        sides = self.length("Y"), self.length("X")
        pages = array.reshape(self.shape).transpose(order).reshape(*sides, self.length("P"), -1)
        return pages.reshape(*sides, -1) if page is None else pages[:, :, page]


def _unnamed_axes(shape: tuple[int, ...]) -> _Arrangement:
    """Of three, the last is bands if it is far shorter than the others, or unlike two equal ones."""
    if len(shape) == 3:
        first, second, last = shape
        bands_are_last = last <= max(4, min(first, second) / 2) or first == second != last
        return _Arrangement(shape, "YXB" if bands_are_last else "PYX")
    if len(shape) == 4:
        return _Arrangement(shape, "PYXB" if shape[3] < shape[1] else "PBYX")
    if len(shape) != 2:
        raise ValueError(f"an array of shape {shape} is no image")
    return _Arrangement(shape, "YX")


def _format(file: Path) -> Format | None:
    """By content, as Pillow tells its own formats."""
    with file.open("rb", buffering=0) as stream:
        opening = stream.read(26)
    if opening.startswith(TIFF_OPENINGS):
        return "tiff"
    if opening.startswith(b"\x93NUMPY"):
        return "npy"
    is_deep_colour_png = opening.startswith(b"\x89PNG") and opening[24:] in (b"\x10\x02", b"\x10\x04", b"\x10\x06")
    return "png" if is_deep_colour_png else None


def _arrangement_of(file: Path) -> _Arrangement | None:
    match _format(file):
        case "tiff":
            return _tiff_contents(file, stamp(file)).arrangement
        case "npy":
            return _unnamed_axes(np.load(file, mmap_mode="r").shape)
    return None


def is_tiff(file: Path) -> bool:
    return _format(file) == "tiff"


def sides_of_tiff(file: Path) -> tuple[int, int]:
    arrangement = _tiff_contents(file, stamp(file)).arrangement
    return arrangement.length("Y"), arrangement.length("X")


def count_pages(file: Path) -> int:
    return arrangement.length("P") if (arrangement := _arrangement_of(file)) else 1


def may_be_a_stack(file: Path) -> bool:
    """Unless told otherwise, tifffile saves a stack of three or four pages as the planes of one colour image."""
    return _format(file) == "tiff" and _tiff_contents(file, stamp(file)).may_be_a_stack


def count_bands(stack: Path) -> int:
    """On each page."""
    return arrangement.length("B") if (arrangement := _arrangement_of(stack)) else 1


def read_levels(file: Path, page: int | None = None) -> Levels | None:
    """One page, or else all pages as bands. None for a file that Pillow reads whole."""
    match _format(file):
        case "tiff":
            return _read_tiff(file, page)
        case "npy":
            array = np.load(file, mmap_mode="r")
            return from_array(array, page, _unnamed_axes(array.shape))
        case "png":
            return _read_deep_png(file)
    return None


def from_array(array: NDArray, page: int | None = None, arrangement: _Arrangement | None = None) -> Levels:
    """Without an arrangement, it is [height, width] or [height, width, bands]."""
    if array.dtype.kind not in "buif" or (not arrangement and array.ndim not in (2, 3)):
        raise ValueError(f"an array of {array.dtype} with the shape {array.shape} is no image")
    arrangement = arrangement or _Arrangement(array.shape, "YXB"[: array.ndim])
    arrangement.check_limits(page)
    values = np.asarray(arrangement.bands_last(array, page))
    is_colour = arrangement.axes.endswith("B") and values.shape[2] in (3, 4)
    has_alpha = is_colour and values.shape[2] == 4 and values.dtype == np.uint8
    return Levels(values * np.uint8(255) if values.dtype == bool else values, is_colour, has_alpha)


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except OSError, MemoryError:
        raise
    except Exception as error:  # the codecs' errors share no narrower base class
        raise ValueError(str(error)) from None


def _read_deep_png(file: Path) -> Levels:
    import imagecodecs

    open_image(file).close()  # which checks its size
    with _as_value_errors():
        values = imagecodecs.png_decode(file.read_bytes())
    return Levels(values, is_colour=values.shape[2] >= 3, has_alpha=values.shape[2] in (2, 4))


@dataclass(frozen=True)
class _TiffContents:
    arrangement: _Arrangement
    directories: list[int]  # those that hold its pixels, which overviews and thumbnails do not
    is_divisible: bool  # each page has directories of its own
    may_be_a_stack: bool


@contextmanager
def open_tiff(file: Path) -> Iterator[TiffFile]:
    import tifffile

    with _as_value_errors(), tifffile.TiffFile(file, _multifile=False) as tiff:  # never the files that it names
        yield tiff


@lru_cache(maxsize=256)
def _tiff_contents(file: Path, _stamp: tuple[int, ...]) -> _TiffContents:
    """Remembered, since finding it takes as long as a stack has pages."""
    with open_tiff(file) as tiff:
        main = tiff.series[0]
        alike = [series for series in tiff.series if series.shape == main.shape]  # a stack written page by page
        directories = [stored.index for series in alike for stored in series.pages if stored is not None]
        shape, axes = main.shape, "".join("B" if axis in "SC" else axis if axis in "YX" else "P" for axis in main.axes)
        if main.axes == "QYX":
            axes = _unnamed_axes(shape).axes
        if len(alike) > 1:
            shape, axes = (len(alike), *shape), "P" + axes
        arrangement = _Arrangement(shape, axes)
        has_all_directories = len(directories) * main.keyframe.size == math.prod(shape)
        pages_lead = "P" not in axes.lstrip("P") and len(directories) % arrangement.length("P") == 0
        is_planar_colour = main.kind == "shaped" and main.axes == "SYX" and main.keyframe.photometric == 2
        return _TiffContents(arrangement, directories, has_all_directories and pages_lead, is_planar_colour)


def _read_tiff(file: Path, page: int | None) -> Levels | None:
    contents = _tiff_contents(file, stamp(file))
    arrangement = contents.arrangement
    arrangement.check_limits(page)
    with open_tiff(file) as tiff:
        first = tiff.pages.first
        colours = getattr(first.photometric, "name", "")
        is_colour = colours == "RGB" or (colours == "YCBCR" and first.compression == 7)  # JPEG decodes to RGB
        needs_conversion = first.bitspersample < 8 or not (is_colour or colours == "MINISBLACK")
        is_one_picture = page is not None or arrangement.length("P") == 1
        if needs_conversion and first.bitspersample <= 8 and is_one_picture:
            return None
        if contents.is_divisible:
            each = len(contents.directories) // arrangement.length("P")
            wanted = contents.directories if page is None else contents.directories[page * each :][:each]
            arrangement, page = (arrangement, None) if page is None else (arrangement.without_pages(), None)
            array = tiff.asarray(key=wanted, maxworkers=1)
        else:
            array = tiff.series[0].asarray(maxworkers=1)
        values = _upright(from_array(array, page, arrangement).values, first.tags.valueof(ORIENTATION))
        no_data = first.tags.valueof(GDAL_NO_DATA)
        return Levels(
            values,
            is_colour=is_colour and is_one_picture,
            has_alpha=is_one_picture and values.shape[2] in (2, 4) and any(first.extrasamples[-1:]),
            no_data=float(no_data) if no_data and math.isfinite(float(no_data)) else None,
        )


def _upright(values: NDArray, orientation: int | None) -> NDArray:
    swaps, down, across = UPRIGHT.get(orientation or 1, (0, 1, 1))
    return (values.swapaxes(0, 1) if swaps else values)[::down, ::across]
