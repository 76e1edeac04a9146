"""A frozen encoder's features of each image, computed once and kept on disk."""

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

    def of(self, rows: Sequence[int], images: Tensor) -> Tensor:
        """They are rounded to float16 whether or not they are kept, so that the cache's bound changes no result."""
        found = {row: self.shelf.get(str(row)) for row in rows}
        if missing := [row for row, features in found.items() if features is None]:
            with self.device.autocast():
                computed = self.model.encode(images[[rows.index(row) for row in missing]])
            for row, features in zip(missing, computed.permute(0, 2, 3, 1).half().contiguous().cpu().numpy()):
                found[row] = features
                self.shelf.put(str(row), features)
        stacked = torch.from_numpy(np.array([found[row] for row in rows]))
        return stacked.to(self.device.where).permute(0, 3, 1, 2).float()
