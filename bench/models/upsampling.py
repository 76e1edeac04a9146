"""One small encoder and decoder, without skips, in which only the way of upsampling varies."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.core.errors import unknown
from bench.models.unet import conv_block

MODES = ("nails", "nearest", "bilinear", "bicubic", "unpool", "transposed", "none")


class Upsample(nn.Module):
    """Doubles height and width. `positions` are where the matching max pooling found each maximum."""

    def __init__(self, mode: str, channels: int) -> None:
        super().__init__()
        self.mode = mode
        if mode == "transposed":
            self.transposed = nn.ConvTranspose2d(channels, channels, kernel_size=4, stride=2, padding=1, bias=False)

    def forward(self, x: Tensor, positions: Tensor | None = None) -> Tensor:
        if self.mode == "transposed":
            return self.transposed(x)
        if self.mode in ("nearest", "bilinear", "bicubic"):
            return F.interpolate(x, scale_factor=2.0, mode=self.mode)
        # Both remaining modes repeat each value over its 2×2 cell and keep one of the four.
        repeated = F.interpolate(x, scale_factor=2.0)
        height, width = repeated.shape[-2:]
        rows, columns = torch.arange(height, device=x.device)[:, None], torch.arange(width, device=x.device)
        if self.mode == "nails":
            return repeated * ((rows % 2 == 0) & (columns % 2 == 0))
        assert positions is not None
        found_at = positions.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3)
        return repeated * (found_at == rows * width + columns)


class EncoderDecoder(nn.Module):
    def __init__(self, classes: int, upsampling: str, width: int = 16) -> None:
        super().__init__()
        if upsampling not in MODES:
            raise unknown("upsampling", upsampling, MODES)
        self.pools = upsampling != "none"
        self.size_multiple = 8 if self.pools else 1
        widths = [width, 2 * width, 4 * width]
        self.encoder = nn.ModuleList(conv_block(before, after, after) for before, after in zip([3, *widths], widths))
        self.bottom = conv_block(widths[-1], widths[-1], widths[-1])
        self.decoder = nn.ModuleList(conv_block(w, w, max(width, w // 2)) for w in reversed(widths))
        self.score = nn.Conv2d(width, classes, 1)
        # Built last, so that a seed gives the layers above the same weights in every mode.
        self.upsample = nn.ModuleList(Upsample(upsampling, w) for w in reversed(widths))

    def forward(self, x: Tensor) -> Tensor:
        positions = []
        for block in self.encoder:
            x = block(x)
            if self.pools:
                x, found = F.max_pool2d(x, 2, return_indices=True)
                positions.append(found)
        x = self.bottom(x)
        for upsample, block in zip(self.upsample, self.decoder):
            x = block(upsample(x, positions.pop()) if self.pools else x)
        return self.score(x)
