"""Flips and scale jitter for a whole batch at once, on its device."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bench.core.spec import VOID, Recipe, neutral


def draw_transforms(count: int, recipe: Recipe, rng: np.random.Generator) -> NDArray:
    """[count, axis, 2]: along y and x, the step through the source per output pixel, and the shift, in image sizes."""
    step = np.exp(-rng.uniform(np.log(recipe.scale[0]), np.log(recipe.scale[1]), (count, 1)))
    shift = rng.uniform(-0.5, 0.5, (count, 2)) * np.abs(1 - step)
    may_flip = (recipe.flip == "both", recipe.flip != "none")
    sign = np.where((rng.random((count, 2)) < 0.5) & may_flip, -1, 1)
    return np.stack([step * sign, shift], axis=-1).astype(np.float32)


class Augment:
    def __init__(self, where: torch.device, channels: int = 3) -> None:
        self.padding = torch.tensor(neutral(channels), device=where).view(-1, 1, 1)

    def __call__(self, images: Tensor, labels: Tensor, transforms: Tensor) -> tuple[Tensor, Tensor]:
        """Images are sampled bilinearly and labels by the nearest pixel; what lies outside becomes void."""
        batch, height, width = labels.shape
        ys, xs = (
            (torch.arange(size, device=labels.device) + 0.5 - size / 2) * transforms[:, axis, :1]
            + size * (transforms[:, axis, 1:] + 0.5)
            for axis, size in enumerate((height, width))
        )
        grid = torch.empty(batch, height, width, 2, device=labels.device)
        grid[..., 0], grid[..., 1] = (2 * xs / width - 1)[:, None], (2 * ys / height - 1)[:, :, None]
        images = torch.nn.functional.grid_sample(images - self.padding, grid, align_corners=False) + self.padding
        rows, columns = ys.floor().long(), xs.floor().long()
        inside = ((rows >= 0) & (rows < height))[:, :, None] & ((columns >= 0) & (columns < width))[:, None]
        labels = labels.gather(1, rows.clamp(0, height - 1)[:, :, None].expand(-1, -1, width))
        labels = labels.gather(2, columns.clamp(0, width - 1)[:, None].expand(-1, height, -1))
        return images.contiguous(memory_format=torch.channels_last), labels.masked_fill(~inside, VOID)
