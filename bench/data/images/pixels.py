"""An image as a model sees it, and as people are shown it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.core.errors import counted
from bench.core.spec import Bands
from bench.data.images.arrays import Levels, count_bands, count_pages
from bench.data.images.geometry import Shape, fitted, scaled
from bench.data.images.photos import DECODE_ERRORS, is_deep, to_rgb
from bench.data.images.scaling import scaled_band
from bench.data.images.source import Decoded, ImageSource, as_levels, shape_of

Resize = Callable[[Shape], Shape]


def pixel_type(bands: Bands | None) -> type[np.generic]:
    return np.float16 if bands else np.uint8


def samples_in(source: ImageSource, bands: Bands | None) -> list[ImageSource]:
    """The pages of a stack, unless they are as many as the bands that a model takes. Then they are those."""
    try:
        pages = count_pages(source.file)
    except DECODE_ERRORS:
        return [source]  # whoever reads it names the cause
    if pages == 1 or (bands and bands.counts == (pages * len(source.files),) and count_bands(source.file) == 1):
        return [source]
    return [replace(source, page=page) for page in range(pages)]


def read_pixels(source: ImageSource | Decoded, resize: Resize, bands: Bands | None) -> tuple[NDArray, Shape]:
    """[height, width, channels] at the shape that `resize` gives, and the full shape. Photos have no `bands`."""
    if isinstance(source, ImageSource):
        image, shape = source.decode(lambda shape: scaled(resize(shape), 2))
    else:
        image, shape = source, shape_of(source)
    if not bands:
        return np.asarray(_resized(as_photo(image), resize(shape))), shape
    levels = as_levels(image)
    pixels = np.empty((*resize(shape), len(bands.used)), pixel_type(bands))
    for channel, (band, low, high) in enumerate(_used_bands(levels, bands)):
        no_data = bands.no_data if levels.no_data is None else levels.no_data
        # Scaled before it is resized, so that a missing value or a hot pixel does not spread to its neighbours.
        plane = scaled_band(band, low, high, no_data if levels.is_deep == bands.deep else None)
        pixels[..., channel] = _resized(Image.fromarray(plane), resize(shape))
    return pixels, shape


def _resized(image: Image.Image, shape: Shape) -> Image.Image:
    return image if image.size == shape[::-1] else image.resize(shape[::-1], Image.Resampling.BILINEAR)


def _used_bands(levels: Levels, bands: Bands) -> list[tuple[NDArray, float, float]]:
    """Each with the values that become 0 and 255."""
    count = levels.bands if levels.bands in bands.counts else levels.bands - levels.has_alpha
    if count not in bands.counts:
        raise _other_bands(count, " or ".join(map(str, bands.counts)))
    planes = [levels.values[..., number - 1 if count > 1 else 0] for number in bands.used]
    if levels.is_deep == bands.deep:
        return list(zip(planes, bands.low, bands.high))
    if levels.is_photo:  # someone has already scaled it for the eye
        return [(plane, 0, 255) for plane in planes]
    trained_on = "more than 8 bits" if bands.deep else "8 bits"
    raise ValueError(f"its values are {levels.values.dtype}, but the model was trained on images of {trained_on}")


def _other_bands(count: int, expected: str) -> ValueError:
    return ValueError(f"it has {counted(count, 'band')}, but the model takes {expected}")


def as_photo(image: Decoded) -> Image.Image:
    """8-bit RGB. A deeper picture is scaled from the fewest whole bits that hold it, or else from 1."""
    if isinstance(image, Image.Image) and not is_deep(image):
        return to_rgb(image)
    levels = as_levels(image)
    values = levels.values[..., : levels.bands - levels.has_alpha]
    if values.shape[2] not in (1, 3):
        raise _other_bands(values.shape[2], "grey or RGB images")
    if levels.is_deep:
        values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
        if values.min() < 0:
            raise ValueError("it has negative values, but the model was trained on 8-bit images")
        white = 1 if values.max() <= 1 else (1 << max(8, int(values.max()).bit_length())) - 1
        values = (values * (255 / white)).clip(0, 255).round().astype(np.uint8)
    return to_rgb(Image.fromarray(values[..., 0] if values.shape[2] == 1 else np.ascontiguousarray(values)))


def as_picture(pixels: NDArray) -> NDArray:
    """A model's pixels as 8-bit RGB: the first three channels, or with fewer, the first again."""
    shown = {1: [0, 0, 0], 2: [0, 1, 0]}.get(pixels.shape[2], [0, 1, 2])
    return np.ascontiguousarray(pixels[..., shown].clip(0, 255), np.uint8)


def read_picture(source: ImageSource, canvas: Shape | None, bands: Bands | None) -> NDArray:
    """Fitted into `canvas`, or at its own size."""
    return as_picture(read_pixels(source, lambda shape: fitted(shape, canvas or shape), bands)[0])
