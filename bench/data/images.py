"""Decode photographs, whatever they were saved as, to upright 8-bit RGB."""

import struct
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from bench.core.spec import MAX_IMAGE_PIXELS, MEAN

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"})
TOO_LARGE = (Image.DecompressionBombError, Image.DecompressionBombWarning)
DECODE_ERRORS = (OSError, ValueError, SyntaxError, EOFError, struct.error, *TOO_LARGE)
PADDING = tuple(round(channel) for channel in MEAN)
Shape = tuple[int, int]  # height, width
_READING_A_HUGE_HEADER = threading.Lock()


def open_image(file: Path | IO[bytes]) -> Image.Image:
    try:
        image = Image.open(file)
    except Image.UnidentifiedImageError:
        raise ValueError("not an image in a known format") from None
    except TOO_LARGE:
        image = _open_past_pillows_limit(file)
    if image.width * image.height > MAX_IMAGE_PIXELS:
        image.close()
        raise ValueError(f"{image.height}×{image.width} is over the limit of {MAX_IMAGE_PIXELS:,} pixels")
    return image


def _open_past_pillows_limit(file: Path | IO[bytes]) -> ImageFile:
    """Pillow's limit is lower than ours, but it guards the whole host program.

    Its readers check it and take no argument for it, so it is ours only while the header of such an image is read.
    """
    with _READING_A_HUGE_HEADER:
        hosts_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_IMAGE_PIXELS
        try:
            image = Image.open(file)
        except TOO_LARGE:
            raise ValueError(f"it is over the limit of {MAX_IMAGE_PIXELS:,} pixels") from None
        finally:
            Image.MAX_IMAGE_PIXELS = hosts_limit
    if isinstance(image, TiffImageFile) and image.width * image.height <= MAX_IMAGE_PIXELS:
        # This format applies the limit again when it allocates its pixels, unless they are there already.
        stored_size = image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength]
        image.im = Image.new(image.mode, stored_size).im
    return image


def orientation(image: Image.Image) -> int:
    return int(image.getexif().get(ExifTags.Base.Orientation, 1))


def read_image(
    file: Path | IO[bytes], at_least: Callable[[Shape], Shape] | None = None, white: int | None = None
) -> tuple[Image.Image, Shape]:
    """The picture and its full shape. Given `at_least`, a JPEG may come smaller, which decodes several times faster.

    `white` is the level that a 16-bit image's range is scaled from.
    """
    with open_image(file) as image:
        shape = None
        if at_least and image.format in ("JPEG", "MPO"):
            turned = orientation(image) > 4
            shape = (image.width, image.height) if turned else (image.height, image.width)
            image.draft(None, at_least(shape) if turned else at_least(shape)[::-1])
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image, white), shape or (image.height, image.width)


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def white_level(peak: float) -> int:
    """The top of the smallest range of whole bits that holds `peak`: 12-bit cameras save 16-bit files."""
    return 1 if peak <= 1 else (1 << max(8, int(peak).bit_length())) - 1


def _to_rgb(image: Image.Image, white: int | None) -> Image.Image:
    if is_deep(image):
        levels = np.nan_to_num(np.asarray(image, np.float32))
        levels *= 255 / (white or white_level(levels.max()))
        image = Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))
    elif image.has_transparency_data:
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")


def fitted(shape: Shape, canvas: Shape) -> Shape:
    """The largest shape inside `canvas` with the aspect ratio of `shape`."""
    return scaled(shape, min(canvas[0] / shape[0], canvas[1] / shape[1]))


def scaled(shape: Shape, factor: float) -> Shape:
    return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor))


def read_fitted(file: Path | Image.Image, target: Shape | float, white: int | None) -> tuple[NDArray, Shape]:
    """Pixels as a model sees them, fitted inside a canvas or resized by a factor, and the full shape."""

    def resized(shape: Shape) -> Shape:
        return fitted(shape, target) if isinstance(target, tuple) else scaled(shape, target)

    if isinstance(file, Image.Image):
        image, shape = _to_rgb(file, white), (file.height, file.width)
    else:
        image, shape = read_image(file, lambda shape: scaled(resized(shape), 2), white)
    if image.size != resized(shape)[::-1]:
        image = image.resize(resized(shape)[::-1], Image.Resampling.BILINEAR)
    return np.asarray(image), shape


def padded(pixels: NDArray, canvas: Shape, fill: int | tuple[int, ...] = PADDING) -> NDArray:
    if pixels.shape[:2] == canvas:
        return pixels
    result = np.empty((*canvas, *pixels.shape[2:]), pixels.dtype)
    result[:] = fill
    result[: pixels.shape[0], : pixels.shape[1]] = pixels
    return result


def resize_labels(labels: NDArray, shape: Shape) -> NDArray:
    """Nearest by pixel centres, which stays aligned with a bilinearly resized image."""
    rows, columns = (((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(shape, labels.shape))
    return labels[rows][:, columns]


def tile_starts(length: int, tile: int, stride: int) -> list[int]:
    """Starts of the tiles that cover `length`; the last lies flush with the end."""
    last = max(0, length - tile)
    return [*range(0, last, stride), last]
