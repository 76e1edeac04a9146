"""Batches from the decoded images: kept on the GPU where they fit, and otherwise streamed from the disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from bench.core.threads import in_threads
from bench.data.cache import Decoded, Extent
from bench.data.images.geometry import Shape
from bench.train.crops import Cropper, Window
from bench.train.device import Device
from bench.train.features import FeatureCache

UPLOAD_ROWS = 64
WHOLE = (slice(None), slice(None))


class Batch(NamedTuple):
    """Images, labels and features cover the same view, each at a resolution of its own, unless there are extents."""

    images: Tensor  # float [batch, channels, height, width], in channels-last order
    labels: Tensor
    extents: Sequence[Extent] = ()  # one for each image, if the labels were decoded at another size
    features: Tensor | None = None  # of a frozen encoder

    def part(self, images: slice) -> Batch:
        features = None if self.features is None else self.features[images]
        return Batch(self.images[images], self.labels[images], self.extents[images], features)


class Source(Protocol):
    def row(self, number: int) -> Decoded: ...


class Draw(NamedTuple):
    """What one batch takes."""

    positions: NDArray
    in_use: int = 0  # a crop round a rare class may come from any image before this position
    seed: Sequence[int] = ()  # of its crops


@dataclass
class Feed:
    """Some rows of the cache, such as a fold's training images. Callers count them from 0."""

    source: Source
    rows: Sequence[int]
    device: Device
    shrink: int = 1
    extents: Sequence[Extent] = ()
    shape: Shape | None = None  # that the images, or their crops, are resized to
    label_shape: Shape | None = None  # of an even grid of the labels, which is used in place of them all
    cropper: Cropper | None = None
    features: FeatureCache | None = None

    def __post_init__(self) -> None:
        self.resident: list[Tensor] = []
        if isinstance(arrays := self.source, Decoded) and not self.cropper:
            fits = self.device.has_room_for(len(self) * sum(array[0].nbytes for array in arrays))
            self.resident = [self._upload(array) for array in arrays] if fits else []

    def __len__(self) -> int:
        return len(self.rows)

    def release(self) -> bool:
        """Stream from now on. Returns whether that frees any of the GPU's memory."""
        was_resident, self.resident = bool(self.resident), []
        return bool(self.features and self.features.release()) or was_resident

    def _upload(self, array: NDArray) -> Tensor:
        dtype = torch.tensor(array[:0]).dtype
        tensor = torch.empty((len(self), *array.shape[1:]), dtype=dtype, device=self.device.where)
        for start in range(0, len(self), UPLOAD_ROWS):
            part = slice(start, start + UPLOAD_ROWS)
            tensor[part] = torch.from_numpy(np.asarray(array[list(self.rows[part])]))
        return tensor

    def in_order(self, batch_size: int) -> Iterator[Batch]:
        return self.batches([Draw(positions) for positions in even_batches(np.arange(len(self)), batch_size)])

    def batches(self, draws: Sequence[Draw]) -> Iterator[Batch]:
        for number, (draw, (images, labels)) in enumerate(zip(draws, self._raw(draws))):
            if self.features:
                self._encode_ahead(self.features, draws[number:])
            images = _resized(images.permute(0, 3, 1, 2), self.shape)
            if self.shrink > 1:
                images = F.avg_pool2d(images, self.shrink)
                centres = slice(self.shrink // 2, None, self.shrink)
                labels = labels[:, centres, centres][:, : images.shape[2], : images.shape[3]]
            yield Batch(
                images,
                _thinned(labels, self.label_shape),
                [self.extents[position] for position in draw.positions] if self.extents else (),
                self.features.of([self.rows[at] for at in draw.positions], images) if self.features else None,
            )

    def _encode_ahead(self, features: FeatureCache, coming: Sequence[Draw]) -> None:
        """A batch often brings one new image. The encoder is quicker on a full batch, so later ones fill it up."""
        due = coming[0].positions
        if 0 < sum(features.would_keep(self.rows[position]) for position in due) < len(due):
            in_turn = dict.fromkeys(position for draw in coming for position in draw.positions)
            new = (position for position in in_turn if features.would_keep(self.rows[position]))
            next(self.batches([Draw(np.array(list(islice(new, len(due)))))]))

    def _raw(self, draws: Sequence[Draw]) -> Iterator[list[Tensor]]:
        if self.resident and draws:
            indices = torch.from_numpy(np.concatenate([draw.positions for draw in draws])).to(self.device.where)
            for batch in indices.split([len(draw.positions) for draw in draws]):
                yield [tensor[batch] for tensor in self.resident]
        elif self.device.is_cuda:  # read ahead, so that the GPU does not wait for the disk
            for tensors in in_threads(lambda draw: [t.pin_memory() for t in self._read(draw)], draws, ahead=4):
                yield [tensor.to(self.device.where, non_blocking=True) for tensor in tensors]
        else:
            yield from ([tensor.to(self.device.where) for tensor in self._read(draw)] for draw in draws)

    def _read(self, draw: Draw) -> list[Tensor]:
        windows = [Window(position, WHOLE) for position in draw.positions]
        if self.cropper:
            rng = np.random.default_rng(draw.seed)
            windows = [self.cropper.window(position, draw.in_use, rng) for position in draw.positions]
        cut = [[array[pixels] for array in self.source.row(self.rows[position])] for position, pixels in windows]
        return [torch.from_numpy(np.array(arrays)) for arrays in zip(*cut)]


def _resized(images: Tensor, shape: Shape | None) -> Tensor:
    """As floats. It averages when it shrinks, as decoding does."""
    if shape is None or shape == images.shape[2:]:
        return images.float()
    if not images.is_cpu or images.dtype != torch.uint8:  # the CPU's kernel for bytes is several times quicker
        images = images.float()
    return F.interpolate(images, shape, mode="bilinear", antialias=True).float()


def _thinned(labels: Tensor, shape: Shape | None) -> Tensor:
    if shape is None or shape == labels.shape[1:3]:
        return labels
    for axis, new in enumerate(shape, 1):
        centres = (2 * torch.arange(new, device=labels.device) + 1) * labels.shape[axis] // (2 * new)
        labels = labels.index_select(axis, centres)
    return labels


def even_batches(positions: NDArray, batch_size: int) -> list[NDArray]:
    """Batches that differ in size by one at most, so that no tiny last batch upsets batch norm."""
    return np.array_split(positions, -(-len(positions) // batch_size))
