"""The classic U-Net, with batch norm and padded convolutions."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def conv_block(*channels: int) -> nn.Sequential:
    """3×3 convolution, batch norm and ReLU from each channel count to the next."""
    block = nn.Sequential()
    for before, after in pairwise(channels):
        block.extend([nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True)])
    return block


class UNet(nn.Module):
    size_multiple = 16

    def __init__(self, classes: int, width: int = 64) -> None:
        super().__init__()
        widths = [width << level for level in range(5)]
        self.encoder = nn.ModuleList(conv_block(before, after, after) for before, after in zip([3, *widths], widths))
        rising = widths[-2::-1]
        self.upsample = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, kernel_size=2, stride=2) for w in rising)
        self.decoder = nn.ModuleList(conv_block(2 * w, w, w) for w in rising)
        self.score = nn.Conv2d(width, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.encoder:
            x = block(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for upsample, block, skip in zip(self.upsample, self.decoder, skips[-2::-1]):
            x = block(torch.cat([skip, upsample(x)], dim=1))
        return self.score(x)
