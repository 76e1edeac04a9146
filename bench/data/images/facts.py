"""What each image is like, and from that, how a whole dataset's images are read."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.core.errors import InputError, counted, some
from bench.core.files import stamp
from bench.core.spec import Bands
from bench.data.images import scaling
from bench.data.images.arrays import Levels
from bench.data.images.geometry import Shape, thinned
from bench.data.images.pixels import as_photo
from bench.data.images.source import ImageSource, as_levels

THUMBNAIL_SIDE = 32
MOST_BANDS_IN_A_THUMBNAIL = 4


@dataclass
class ImageFacts:
    hash: str = ""
    thumbnail: bytes = b""
    bands: int = 3  # with any that its file calls opacity
    alpha: Literal["opacity", "data"] | None = None  # what that band looks like
    is_photo: bool = True
    is_deep: bool = False
    no_data: float | None = None
    summary: bytes = b""  # of each band, unless it is a photo


def examine_image(source: ImageSource) -> tuple[ImageFacts, Shape]:
    image, shape = source.decode(lambda _: (4 * THUMBNAIL_SIDE, 4 * THUMBNAIL_SIDE))
    facts = ImageFacts(_hash(source))
    if isinstance(image, Levels) or image.mode == "RGBA":
        levels = as_levels(image)
        facts.bands, facts.is_photo, facts.is_deep = levels.bands, levels.is_photo, levels.is_deep
        facts.alpha = _looks_of(levels.values[..., -1]) if levels.has_alpha else None
    elif image.mode in ("1", "L", "LA"):
        facts.bands = 1
    if facts.is_photo:
        grey = as_photo(image).convert("L")
    else:
        summary = scaling.summarise_bands(levels)
        facts.no_data, facts.summary, grey = levels.no_data, summary.tobytes(), _grey(levels, summary)
    small = grey.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR, reducing_gap=3)
    facts.thumbnail = small.tobytes()
    return facts, shape


def _hash(source: ImageSource) -> str:
    hashes = [_file_hash(file, stamp(file)) for file in source.files]
    if len(hashes) == 1 and source.page is None:
        return hashes[0]
    return hashlib.sha256(repr((hashes, source.page)).encode()).hexdigest()[:24]


@lru_cache(maxsize=64)
def _file_hash(file: Path, _stamp: tuple[int, ...]) -> str:
    """Remembered, so that a stack is read through once and not for each page."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:24]


def _looks_of(alpha: NDArray) -> Literal["opacity", "data"]:
    """GIS tools call any fourth band opacity, though it is often infrared. True opacity is mostly on or off."""
    counts = np.sort(np.unique(thinned(alpha, scaling.SAMPLED_PIXELS), return_counts=True)[1])
    return "data" if counts[-2:].sum() < counts.sum() / 2 else "opacity"


def _grey(levels: Levels, summary: NDArray) -> Image.Image:
    count = levels.bands - levels.has_alpha
    shown = np.unique(np.linspace(0, count - 1, MOST_BANDS_IN_A_THUMBNAIL).astype(int))
    sample = thinned(levels.values, 1 << 18)
    planes = [scaling.scaled_band(sample[..., i], *scaling.robust_range(summary[i]), levels.no_data) for i in shown]
    return Image.fromarray((np.mean(planes, axis=0) * 0.8 + 25).clip(0, 255).astype(np.uint8))


def band_counts(images: Sequence[ImageFacts], picked: Sequence[int]) -> list[int]:
    """How many bands of each image count. Its opacity does not, unless that holds data or the user picks it."""
    keeps_alpha = sum(image.alpha == "data" for image in images) > len(images) / 2
    return [
        image.bands - (image.alpha is not None and not keeps_alpha and image.bands not in picked) for image in images
    ]


def odd_band_counts(images: Sequence[ImageFacts], picked: Sequence[int]) -> dict[int, str]:
    """The images whose bands differ from most others', with the reason. Grey and RGB go together."""
    counts = band_counts(images, picked)
    usual = Counter(counts).most_common(1)[0][0] if counts else 0
    return {
        index: f"it has {counted(count, 'band')}, but most images have {usual}"
        for index, count in enumerate(counts)
        if count != usual and {count, usual} != {1, 3}
    }


def choose_bands(
    images: Sequence[ImageFacts], training: Sequence[int], picked: Sequence[int], file_tags: tuple[str, ...]
) -> Bands | None:
    """None for ordinary photos. Only the images at the positions in `training` decide the scale."""
    counts = sorted(set(band_counts(images, picked)))
    if not picked and counts[-1] <= 3 and all(image.is_photo for image in images):
        return None
    if picked and max(picked) > counts[-1]:
        raise InputError(f"data.bands names band {max(picked)}, but the images have {counted(counts[-1], 'band')}.")
    used, deep = tuple(picked or range(1, counts[-1] + 1)), any(image.is_deep for image in images)
    if deep and any(not image.is_deep and not image.is_photo for image in images):
        raise InputError("Some images have 8 bits and others more, so no one scale fits them. Save them all alike.")
    scaled = [images[i] for i in training if images[i].summary and images[i].is_deep == deep]
    if deep and not scaled:
        raise InputError(
            "Only held-out images have more than 8 bits, so their scale is unknown. Save all images alike."
        )
    summaries = [np.frombuffer(image.summary, np.float32).reshape(image.bands, -1) for image in scaled]
    ranges = [
        scaling.robust_range([summary[min(number, len(summary)) - 1] for summary in summaries]) if scaled else (0, 255)
        for number in used
    ]
    no_data = Counter(image.no_data for image in scaled).most_common(1)[0][0] if scaled else None
    low, high = zip(*ranges)
    return Bands(counts=tuple(counts), used=used, low=low, high=high, deep=deep, no_data=no_data, files=file_tags)


def describe(bands: Bands) -> str:
    ranges = [f"{low:.4g} to {high:.4g}" for low, high in zip(bands.low, bands.high)]
    text = f"Images have {counted(bands.counts[-1], 'band')}"
    if bands.files:
        text += f", in a file for each of {some(bands.files, 16)}"
    if len(bands.used) < bands.counts[-1]:
        text += f"; {some(bands.used, 16)} are used"
    return f"{text}. Scaled from the training images' {some(ranges, 4)}."
