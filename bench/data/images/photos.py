"""Decode the formats that Pillow reads whole."""

import struct
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO

from PIL import ExifTags, Image, ImageOps
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from bench.core.spec import MAX_IMAGE_PIXELS
from bench.data.images.geometry import Shape

TOO_LARGE = (Image.DecompressionBombError, Image.DecompressionBombWarning)
DECODE_ERRORS = (OSError, ValueError, SyntaxError, EOFError, struct.error, *TOO_LARGE)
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


def read_photo(
    file: Path, page: int | None = None, at_least: Callable[[Shape], Shape] | None = None
) -> tuple[Image.Image, Shape]:
    """The upright picture and its full shape.

    Given `at_least`, a JPEG may come smaller, which decodes several times faster.
    """
    with open_image(file) as image:
        shape = None
        if page:
            image.seek(page)
        if at_least and image.format in ("JPEG", "MPO"):
            turned = orientation(image) > 4
            shape = (image.width, image.height) if turned else (image.height, image.width)
            image.draft(None, at_least(shape) if turned else at_least(shape)[::-1])
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image, shape or (image.height, image.width)


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")
