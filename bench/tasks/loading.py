"""Read images for a trained model, as training read them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from bench.core.errors import InputError
from bench.core.spec import MAX_IMAGE_PIXELS, ModelCard, padding_for
from bench.data.images.arrays import from_array
from bench.data.images.geometry import Shape, as_seen, exceeds, padded, scaled, tile_starts
from bench.data.images.photos import DECODE_ERRORS
from bench.data.images.pixels import read_pixels, samples_in
from bench.data.images.source import ImageSource
from bench.train.device import Device

PIXELS_PER_BATCH = {"cpu": 1 << 18, "gpu": 1 << 21}
TILE_OVERLAP = 1 / 3
AnyImage = ImageSource | Image.Image | NDArray


@dataclass(frozen=True)
class Loaded:
    pixels: NDArray  # at the scale that the model sees
    shape: Shape  # of the original
    is_tiled: bool


def pages_of(image: str | Path | NDArray | Image.Image, card: ModelCard) -> Sequence[AnyImage]:
    return samples_in(ImageSource(Path(image)), card.bands) if isinstance(image, str | Path) else [image]


def load(image: AnyImage, card: ModelCard, tiled: bool) -> Loaded | InputError:
    """Fitted whole into the working size, or for tiles at the training scale."""

    def seen(shape: Shape) -> Shape:
        if tiled and math.prod(scaled(shape, card.scale)) > MAX_IMAGE_PIXELS:
            raise ValueError(f"at the model's scale of {card.scale:g}, it has over {MAX_IMAGE_PIXELS:,} pixels")
        return scaled(shape, card.scale) if tiled else as_seen(shape, card.size)

    try:
        if not isinstance(image, ImageSource | Image.Image | np.ndarray):
            raise ValueError(f"it is a {type(image).__name__}, not a path, a Pillow image or a NumPy array")
        if isinstance(image, np.ndarray) and image.dtype != np.uint8 and not card.bands:
            raise ValueError(f"its values are {image.dtype}, but the model takes uint8")
        source = from_array(image) if isinstance(image, np.ndarray) else image
        pixels, shape = read_pixels(source, seen, card.bands)
    except DECODE_ERRORS as error:
        return InputError(f"Cannot read {image if isinstance(image, ImageSource) else 'the image'}: {error}")
    return Loaded(pixels, shape, tiled or exceeds(seen(shape), card.size))


def or_raise[Result](results: Iterable[Result | InputError]) -> Iterator[Result]:
    """For callers that cannot go on without an image."""
    for result in results:
        if isinstance(result, InputError):
            raise result
        yield result


def images_in_a_batch(card: ModelCard, device: Device) -> int:
    return max(1, min(32, PIXELS_PER_BATCH["cpu" if device.is_cpu else "gpu"] // (card.size[0] * card.size[1])))


def as_batch(images: Sequence[NDArray], card: ModelCard, device: Device) -> Tensor:
    """None of them is larger than the working size."""
    stacked = np.stack([padded(image, card.size, padding_for(card.bands)) for image in images])
    return torch.from_numpy(stacked).to(device.where).permute(0, 3, 1, 2).float()


def overlapping_starts(length: int, side: int) -> list[int]:
    """Of the tiles along one axis."""
    return tile_starts(length, side, max(1, round(side * (1 - TILE_OVERLAP))))
