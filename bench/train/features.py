"""A frozen encoder's features of each image, computed once and kept on disk, and on a GPU that has room."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from bench.data.shelf import Shelf
from bench.models.build import Segmenter
from bench.train.device import Device


class FeatureCache:
    def __init__(self, model: Segmenter, shelf: Shelf, device: Device) -> None:
        self.model, self.shelf, self.device = model, shelf, device
        self.resident: dict[int, Tensor] = {}
        self.may_keep_more = device.takes_shortcuts

    def release(self) -> bool:
        was_resident, self.resident, self.may_keep_more = bool(self.resident), {}, False
        return was_resident

    def would_keep(self, row: int) -> bool:
        """Whether its features are yet to be computed, and there is room for them."""
        return row not in self.resident and not self.shelf.is_full and not self.shelf.has(str(row))

    def of(self, rows: Sequence[int], images: Tensor) -> Tensor:
        """They are rounded to float16 whether or not they are kept, so that the cache's bound changes no result."""
        if all(row in self.resident for row in rows):
            stacked = torch.stack([self.resident[row] for row in rows])
        else:
            stacked = self._read_or_compute(rows, images).to(self.device.where)
            self._keep(rows, stacked)
        return stacked.permute(0, 3, 1, 2).float()

    def _keep(self, rows: Sequence[int], stacked: Tensor) -> None:
        size = (len(self.resident) + len(rows)) * stacked[0].nbytes
        self.may_keep_more = self.may_keep_more and self.device.has_room_for(size)
        if self.may_keep_more:
            self.resident |= {row: features.clone() for row, features in zip(rows, stacked)}

    def _read_or_compute(self, rows: Sequence[int], images: Tensor) -> Tensor:
        found = {row: self.shelf.get(str(row)) for row in rows}
        if missing := [row for row, features in found.items() if features is None]:
            with self.device.autocast():
                computed = self.model.encode(images[[rows.index(row) for row in missing]])
            for row, features in zip(missing, computed.permute(0, 2, 3, 1).half().contiguous().cpu().numpy()):
                found[row] = features
                self.shelf.put(str(row), features)
        return torch.from_numpy(np.array([found[row] for row in rows]))
