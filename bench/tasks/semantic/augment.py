"""Flips and scale jitter for a whole batch at once, on its device."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bench.core.spec import VOID, Recipe, neutral
from bench.train.feed import Batch


def draw_transforms(count: int, recipe: Recipe, rng: np.random.Generator) -> NDArray:
    """[count, axis, 2]: along y and x, the step through the source per output pixel, and the shift, in image sizes."""
    step = np.exp(-rng.uniform(np.log(recipe.scale[0]), np.log(recipe.scale[1]), (count, 1)))
    shift = rng.uniform(-0.5, 0.5, (count, 2)) * np.abs(1 - step)
    may_flip = (recipe.flip == "both", recipe.flip != "none")
    sign = np.where((rng.random((count, 2)) < 0.5) & may_flip, -1, 1)
    return np.stack([step * sign, shift], axis=-1).astype(np.float32)


class Augment:
    def __init__(self, where: torch.device, channels: int = 3, loss_stride: int = 1) -> None:
        self.padding, self.loss_stride = torch.tensor(neutral(channels), device=where).view(-1, 1, 1), loss_stride

    def __call__(self, batch: Batch, transforms: Tensor) -> Batch:
        """Labels come out at the loss's resolution, and as void where they lie outside.

        A frozen encoder's features are moved as the image is, since they were computed before that.
        """
        images = _sampled(batch.images - self.padding, transforms, "zeros") + self.padding
        shape = [-(-side // self.loss_stride) for side in images.shape[2:]]
        return Batch(
            images.contiguous(memory_format=torch.channels_last),
            _nearest(batch.labels, shape, transforms),
            features=None if batch.features is None else _sampled_features(batch.features, transforms),
        )


def _centres(source: Sequence[int], output: Sequence[int], transforms: Tensor) -> list[Tensor]:
    """For each axis, [batch, output pixels]: where in the source each one lies."""
    return [
        (torch.arange(new, device=transforms.device) + 0.5 - new / 2) * (old / new) * transforms[:, axis, :1]
        + old * (transforms[:, axis, 1:] + 0.5)
        for axis, (old, new) in enumerate(zip(source, output))
    ]


def _sampled(maps: Tensor, transforms: Tensor, outside: str) -> Tensor:
    height, width = shape = maps.shape[2:]
    ys, xs = _centres(shape, shape, transforms)
    grid = torch.empty(len(maps), height, width, 2, device=maps.device)
    grid[..., 0], grid[..., 1] = (2 * xs / width - 1)[:, None], (2 * ys / height - 1)[:, :, None]
    return torch.nn.functional.grid_sample(maps, grid, padding_mode=outside, align_corners=False)


def _sampled_features(features: Tensor, transforms: Tensor) -> Tensor:
    return _sampled(features, transforms, "border").contiguous(memory_format=torch.channels_last)


def _nearest(labels: Tensor, shape: Sequence[int], transforms: Tensor) -> Tensor:
    """Labels may have several planes, on a last axis."""
    count, height, width, *planes = labels.shape
    rows, columns = (centres.floor().long() for centres in _centres((height, width), shape, transforms))
    inside = ((rows >= 0) & (rows < height))[:, :, None] & ((columns >= 0) & (columns < width))[:, None]
    pixels = rows.clamp(0, height - 1)[:, :, None] * width + columns.clamp(0, width - 1)[:, None]
    flat = labels.reshape(count, height * width, -1)
    taken = flat.gather(1, pixels.view(count, -1, 1).expand(-1, -1, flat.shape[2]))
    return taken.masked_fill(~inside.view(count, -1, 1), VOID).view(count, *shape, *planes)
