"""Label images at their own size with a trained model. Test scoring goes through here too."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from bench.core.errors import InputError
from bench.core.spec import ModelCard
from bench.core.threads import in_threads
from bench.data.images.geometry import Shape
from bench.tasks.loading import (
    AnyImage,
    Loaded,
    as_batch,
    images_in_a_batch,
    load,
    or_raise,
    overlapping_starts,
    pages_of,
)
from bench.tasks.semantic.enlarge import Part, enlarged, joined_labels
from bench.tasks.semantic.foreground import background_of
from bench.train.device import Device


class Scores(NamedTuple):
    """Of one image."""

    bands: Iterable[Tensor]  # consecutive rows, as [classes, rows, columns]
    seen: Shape
    shape: Shape  # of the original


class Rows(Protocol):
    """An array of pixels, or anything that is sliced like one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> NDArray: ...


def threshold_shift(model: nn.Module, card: ModelCard) -> Tensor | None:
    """What to add to the two scores, so that the foreground is best wherever it has the threshold's probability."""
    if not card.has_threshold:
        return None
    threshold = model.get_buffer("threshold")
    return -threshold.logit() * (torch.arange(2, device=threshold.device) != background_of(card.encoding))


class Predictor:
    """Images are treated as in training: fitted whole into the working size, or tiled at the training scale."""

    def __init__(self, model: nn.Module, card: ModelCard, device: Device, tile: bool | None = None) -> None:
        self.model, self.card, self.device = device.place(model).eval(), card, device
        self.tile, self.tiled, self.shift = tile, tile or card.crop, threshold_shift(self.model, card)
        self.batch_size = images_in_a_batch(card, device)

    @property
    def classes(self) -> list[str]:
        return self.card.encoding.names

    @property
    def threshold(self) -> float | None:
        """The probability from which a binary model calls a pixel foreground, if validation chose one."""
        return float(self.model.get_buffer("threshold")) if self.card.has_threshold else None

    def predict(self, image: str | Path | NDArray | Image.Image) -> NDArray:
        """The index into `classes` of each pixel of a file, a Pillow image or an array. A stack gives a stack."""
        results = list(or_raise(self.label_files(pages_of(image, self.card))))
        return np.stack(results) if len(results) > 1 else results[0]

    def probabilities(self, image: str | Path | NDArray | Image.Image) -> NDArray:
        """[classes, height, width] as float32, and for a stack, one of those for each page."""
        pages = []
        for scores in or_raise(self.score_files(pages_of(image, self.card))):
            pages.append(np.empty((len(self.classes), *scores.shape), np.float32))
            for part in self.parts(scores, with_probabilities=True):
                pages[-1][:, part.rows] = part.probabilities
        return np.stack(pages) if len(pages) > 1 else pages[0]

    def probability_rows(self, image: str | Path | NDArray | Image.Image) -> Iterator[tuple[int, NDArray | None]]:
        """The same a few rows at a time, each with the number of its first row, for an image too large to hold them."""
        for scores in or_raise(self.score_files(pages_of(image, self.card))):
            yield from ((part.rows.start, part.probabilities) for part in self.parts(scores, with_probabilities=True))

    def parts(self, scores: Scores, with_probabilities: bool = False) -> Iterator[Part]:
        return enlarged(*scores, self.shift, with_probabilities)

    def label_files(self, files: Sequence[AnyImage]) -> Iterator[NDArray | InputError]:
        """Class indices for each image in turn, or the reason why it cannot be read."""
        for scores in self.score_files(files):
            yield scores if isinstance(scores, InputError) else joined_labels(self.parts(scores), scores.shape)

    def score_files(self, files: Sequence[AnyImage]) -> Iterator[Scores | InputError]:
        group = 1 if self.tiled else self.batch_size
        loading = in_threads(lambda file: load(file, self.card, self.tiled), files, ahead=group)
        while batch := list(islice(loading, group)):
            whole = self._scores([item.pixels for item in batch if isinstance(item, Loaded) and not item.is_tiled])
            for item in batch:
                if isinstance(item, Loaded):
                    scores = self.blended_rows(item.pixels) if item.is_tiled else [next(whole)]
                    yield Scores(scores, item.pixels.shape[:2], item.shape)
                else:
                    yield item

    def _scores(self, images: Sequence[NDArray]) -> Iterator[Tensor]:
        """[classes, height, width] for each image, none of which is larger than the working size."""
        for start in range(0, len(images), self.batch_size):
            part = images[start : start + self.batch_size]
            with torch.no_grad(), self.device.autocast():
                scores = self.model(as_batch(part, self.card, self.device))
            for image, own in zip(part, scores):
                yield own[:, : image.shape[0], : image.shape[1]].float()

    def blended_rows(self, pixels: Rows) -> Iterator[Tensor]:
        """Consecutive bands of finished scores. Only one row of tiles is held at a time."""
        height, width = pixels.shape[:2]
        tile = min(height, self.card.size[0]), min(width, self.card.size[1])
        (tops, down), (lefts, across) = (self._tiling(length, side) for length, side in zip((height, width), tile))
        band = torch.zeros(len(self.classes), tile[0], width, device=self.device.where)
        for top, row_weights, next_top in zip(tops, down, [*tops[1:], height]):
            rows = pixels[top : top + tile[0]]
            tiles = [rows[:, left : left + tile[1]] for left in lefts]
            for left, column_weights, scores in zip(lefts, across, self._scores(tiles)):
                band[:, :, left : left + tile[1]].addcmul_(scores.contiguous(), row_weights[:, None] * column_weights)
            done = next_top - top
            yield band[:, :done]
            for plane in band:  # class by class, so that no second band is needed
                plane[: tile[0] - done] = plane[done:].clone()
                plane[tile[0] - done :] = 0

    def _tiling(self, length: int, side: int) -> tuple[list[int], list[Tensor]]:
        """Where tiles start along one axis, and their weights, which fade out at the ends and sum to one."""
        starts = overlapping_starts(length, side)
        fade = torch.sin((torch.arange(side, device=self.device.where) + 0.5) * torch.pi / side) ** 2
        total = fade.new_zeros(length)
        for start in starts:
            total[start : start + side] += fade
        return starts, [fade / total[start : start + side] for start in starts]
