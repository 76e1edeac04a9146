"""A small decoder on any of timm's pyramid encoders, made for the best score in little time."""

import torch.nn.functional as F
from torch import Tensor, nn

DETAIL_WIDTH = 32


def normed(layer: nn.Conv2d) -> nn.Sequential:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels))


def halving(inputs: int, outputs: int) -> nn.Conv2d:
    """An even kernel keeps each output at the centre of its cell, where bilinear resizing takes it to be."""
    return nn.Conv2d(inputs, outputs, 4, stride=2, padding=1, bias=False)


class Lean(nn.Module):
    """Sums the encoder's levels from the top down, and sharpens the result with one look at the image."""

    size_multiple = 32

    def __init__(
        self, encoder: nn.Module, levels: list[int], classes: int, bands: int, width: int = 64, refines: bool = False
    ) -> None:
        """`levels` has the channels of each of the encoder's maps, from the finest.

        `refines` adds a layer at the finest level, which pays where small objects touch.
        """
        super().__init__()
        self.encoder = encoder
        self.laterals = nn.ModuleList(normed(nn.Conv2d(channels, width, 1, bias=False)) for channels in levels)
        self.fuse = normed(nn.Conv2d(width, DETAIL_WIDTH, 3, padding=1, bias=False))
        self.detail = normed(halving(bands, DETAIL_WIDTH))
        self.refine = nn.Sequential()
        if refines:
            self.refine.extend([normed(nn.Conv2d(DETAIL_WIDTH, DETAIL_WIDTH, 3, padding=1, bias=False)), nn.ReLU()])
        self.score = nn.Conv2d(DETAIL_WIDTH, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        *finer, summed = (lateral(level) for lateral, level in zip(self.laterals, self.encoder(x)))
        for level in reversed(finer):
            summed = level + F.interpolate(summed, level.shape[-2:], mode="bilinear")
        detail = self.detail(x)
        context = F.interpolate(self.fuse(F.relu(summed)), detail.shape[-2:], mode="bilinear")
        return self.score(self.refine(F.relu(context + detail)))
