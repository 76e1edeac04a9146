"""Batches from the decoded cache: kept on the GPU where they fit, and otherwise streamed from the mapped file."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from bench.data.images import in_threads
from bench.device import Device

UPLOAD_ROWS = 64


class Feed:
    def __init__(self, images: NDArray, labels: NDArray, device: Device, shrink: int = 1) -> None:
        self.arrays, self.device, self.shrink = (images, labels), device, shrink
        self.resident: list[Tensor] = []
        if device.has_room_for(images.nbytes + labels.nbytes):
            for array in self.arrays:
                tensor = torch.empty(array.shape, dtype=torch.tensor(array[:0]).dtype, device=device.where)
                for start in range(0, len(array), UPLOAD_ROWS):
                    tensor[start : start + UPLOAD_ROWS] = torch.tensor(array[start : start + UPLOAD_ROWS])
                self.resident.append(tensor)

    def batches(self, rows: Sequence[NDArray]) -> Iterator[tuple[Tensor, Tensor]]:
        """For each array of rows, float images [batch, 3, height, width] in channels-last order, and labels."""
        for images, labels in self._raw(rows):
            images = images.permute(0, 3, 1, 2).float()
            if self.shrink > 1:
                images = F.avg_pool2d(images, self.shrink)
                centres = slice(self.shrink // 2, None, self.shrink)
                labels = labels[:, centres, centres][:, : images.shape[2], : images.shape[3]]
            yield images, labels

    def _raw(self, rows: Sequence[NDArray]) -> Iterator[list[Tensor]]:
        if self.resident and rows:
            indices = torch.from_numpy(np.concatenate(rows)).to(self.device.where)
            for batch in indices.split([len(part) for part in rows]):
                yield [tensor[batch] for tensor in self.resident]
        elif self.device.is_cuda:  # read ahead, so that the GPU does not wait for the disk
            for tensors in in_threads(lambda batch: [t.pin_memory() for t in self._read(batch)], rows, ahead=4):
                yield [tensor.to(self.device.where, non_blocking=True) for tensor in tensors]
        else:
            yield from map(self._read, rows)

    def _read(self, rows: NDArray) -> list[Tensor]:
        return [torch.from_numpy(np.asarray(array[rows])) for array in self.arrays]


def even_batches(rows: NDArray, batch_size: int) -> list[NDArray]:
    """Batches that differ in size by one at most, so that no tiny last batch upsets batch norm."""
    return np.array_split(rows, -(-len(rows) // batch_size))
