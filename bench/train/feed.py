"""Batches from the decoded cache: kept on the GPU where they fit, and otherwise streamed from the mapped file."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from bench.core.threads import in_threads
from bench.data.cache import Decoded, Extent
from bench.train.device import Device

UPLOAD_ROWS = 64


class Batch(NamedTuple):
    images: Tensor  # float [batch, channels, height, width], in channels-last order
    labels: Tensor
    extents: Sequence[Extent] = ()  # one for each image, if the labels were decoded at another size


class Feed:
    """Some rows of the cache, such as a fold's training images. Callers count them from 0."""

    def __init__(
        self, arrays: Decoded, rows: Sequence[int], device: Device, shrink: int = 1, extents: Sequence[Extent] = ()
    ) -> None:
        self.arrays, self.rows, self.device = arrays, np.asarray(rows), device
        self.shrink, self.extents = shrink, extents
        fits = device.has_room_for(len(rows) * sum(array[0].nbytes for array in arrays))
        self.resident = [self._upload(array) for array in arrays] if fits else []

    def __len__(self) -> int:
        return len(self.rows)

    def _upload(self, array: NDArray) -> Tensor:
        dtype = torch.tensor(array[:0]).dtype
        tensor = torch.empty((len(self), *array.shape[1:]), dtype=dtype, device=self.device.where)
        for start in range(0, len(self), UPLOAD_ROWS):
            part = slice(start, start + UPLOAD_ROWS)
            tensor[part] = torch.from_numpy(np.asarray(array[self.rows[part]]))
        return tensor

    def in_order(self, batch_size: int) -> Iterator[Batch]:
        return self.batches(even_batches(np.arange(len(self)), batch_size))

    def batches(self, groups: Sequence[NDArray]) -> Iterator[Batch]:
        """A batch for each array of positions."""
        for positions, (images, labels) in zip(groups, self._raw(groups)):
            images = images.permute(0, 3, 1, 2).float()
            if self.shrink > 1:
                images = F.avg_pool2d(images, self.shrink)
                centres = slice(self.shrink // 2, None, self.shrink)
                labels = labels[:, centres, centres][:, : images.shape[2], : images.shape[3]]
            yield Batch(images, labels, [self.extents[position] for position in positions] if self.extents else ())

    def _raw(self, groups: Sequence[NDArray]) -> Iterator[list[Tensor]]:
        if self.resident and groups:
            indices = torch.from_numpy(np.concatenate(groups)).to(self.device.where)
            for batch in indices.split([len(group) for group in groups]):
                yield [tensor[batch] for tensor in self.resident]
        elif self.device.is_cuda:  # read ahead, so that the GPU does not wait for the disk
            for tensors in in_threads(lambda group: [t.pin_memory() for t in self._read(group)], groups, ahead=4):
                yield [tensor.to(self.device.where, non_blocking=True) for tensor in tensors]
        else:
            yield from map(self._read, groups)

    def _read(self, positions: NDArray) -> list[Tensor]:
        return [torch.from_numpy(np.asarray(array[self.rows[positions]])) for array in self.arrays]


def even_batches(positions: NDArray, batch_size: int) -> list[NDArray]:
    """Batches that differ in size by one at most, so that no tiny last batch upsets batch norm."""
    return np.array_split(positions, -(-len(positions) // batch_size))
