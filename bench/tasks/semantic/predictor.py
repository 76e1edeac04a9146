"""Label images at their own size with a trained model. Test scoring goes through here too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from bench.core.errors import InputError
from bench.core.spec import ModelCard, padding_for
from bench.core.threads import in_threads
from bench.data.images.arrays import from_array
from bench.data.images.geometry import Shape, as_seen, exceeds, padded, scaled, tile_starts
from bench.data.images.photos import DECODE_ERRORS
from bench.data.images.pixels import read_pixels, samples_in
from bench.data.images.source import ImageSource
from bench.tasks.semantic.enlarge import enlarged_labels
from bench.train.device import Device

PIXELS_PER_BATCH = {"cpu": 1 << 18, "cuda": 1 << 21}
TILE_OVERLAP = 1 / 3
AnyImage = ImageSource | Image.Image | NDArray


@dataclass(frozen=True)
class Loaded:
    pixels: NDArray  # at the scale that the model sees
    shape: Shape  # of the original
    is_tiled: bool


class Predictor:
    """Images are treated as in training: fitted whole into the working size, or tiled at the training scale."""

    def __init__(self, model: nn.Module, card: ModelCard, device: Device, tile: bool = False) -> None:
        self.model, self.card, self.device = device.place(model).eval(), card, device
        self.tiled = tile or card.crop
        self.batch_size = max(1, min(32, PIXELS_PER_BATCH[device.where.type] // (card.size[0] * card.size[1])))

    @property
    def classes(self) -> list[str]:
        return self.card.encoding.names

    def predict(self, image: str | Path | NDArray | Image.Image) -> NDArray:
        """The index into `classes` of each pixel of a file, a Pillow image or an array. A stack gives a stack."""
        pages = samples_in(ImageSource(Path(image)), self.card.bands) if isinstance(image, str | Path) else [image]
        results = []
        for result in self.label_files(pages):
            if isinstance(result, InputError):
                raise result
            results.append(result)
        return np.stack(results) if len(results) > 1 else results[0]

    def label_files(self, files: Sequence[AnyImage]) -> Iterator[NDArray | InputError]:
        """Class indices for each image in turn, or the reason why it cannot be read."""
        group = 1 if self.tiled else self.batch_size
        loading = in_threads(self._load, files, ahead=group)
        while batch := list(islice(loading, group)):
            whole = self._scores([item.pixels for item in batch if isinstance(item, Loaded) and not item.is_tiled])
            for item in batch:
                if isinstance(item, Loaded):
                    scores = self._blended_rows(item.pixels) if item.is_tiled else [next(whole)]
                    yield enlarged_labels(scores, item.pixels.shape[:2], item.shape)
                else:
                    yield item

    def _load(self, image: AnyImage) -> Loaded | InputError:
        def seen(shape: Shape) -> Shape:
            return scaled(shape, self.card.scale) if self.tiled else as_seen(shape, self.card.size)

        try:
            if isinstance(image, np.ndarray) and image.dtype != np.uint8 and not self.card.bands:
                raise ValueError(f"its values are {image.dtype}, but the model takes uint8")
            source = from_array(image) if isinstance(image, np.ndarray) else image
            pixels, shape = read_pixels(source, seen, self.card.bands)
        except DECODE_ERRORS as error:
            return InputError(f"Cannot read {image if isinstance(image, ImageSource) else 'the image'}: {error}")
        return Loaded(pixels, shape, self.tiled or exceeds(seen(shape), self.card.size))

    def _scores(self, images: Sequence[NDArray]) -> Iterator[Tensor]:
        """[classes, height, width] for each image, none of which is larger than the working size."""
        padding = padding_for(self.card.bands)
        for start in range(0, len(images), self.batch_size):
            part = images[start : start + self.batch_size]
            batch = torch.from_numpy(np.stack([padded(image, self.card.size, padding) for image in part])).to(
                self.device.where
            )
            with torch.no_grad(), self.device.autocast():
                scores = self.model(batch.permute(0, 3, 1, 2).float())
            for image, own in zip(part, scores):
                yield own[:, : image.shape[0], : image.shape[1]].float()

    def _blended_rows(self, pixels: NDArray) -> Iterator[Tensor]:
        """Consecutive bands of finished scores. Only one row of tiles is held at a time."""
        height, width = pixels.shape[:2]
        tile = min(height, self.card.size[0]), min(width, self.card.size[1])
        (tops, down), (lefts, across) = (self._tiling(length, side) for length, side in zip((height, width), tile))
        band = torch.zeros(len(self.classes), tile[0], width, device=self.device.where)
        for top, row_weights, next_top in zip(tops, down, [*tops[1:], height]):
            tiles = [pixels[top : top + tile[0], left : left + tile[1]] for left in lefts]
            for left, column_weights, scores in zip(lefts, across, self._scores(tiles)):
                band[:, :, left : left + tile[1]].addcmul_(scores.contiguous(), row_weights[:, None] * column_weights)
            done = next_top - top
            yield band[:, :done]
            for plane in band:  # class by class, so that no second band is needed
                plane[: tile[0] - done] = plane[done:].clone()
                plane[tile[0] - done :] = 0

    def _tiling(self, length: int, side: int) -> tuple[list[int], list[Tensor]]:
        """Where tiles start along one axis, and their weights, which fade out at the ends and sum to one."""
        starts = tile_starts(length, side, max(1, round(side * (1 - TILE_OVERLAP))))
        fade = torch.sin((torch.arange(side, device=self.device.where) + 0.5) * torch.pi / side) ** 2
        total = fade.new_zeros(length)
        for start in starts:
            total[start : start + side] += fade
        return starts, [fade / total[start : start + side] for start in starts]
