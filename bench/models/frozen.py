"""A small head on a vision transformer that is never trained, so that each image's features are computed once."""

from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.models.lean import DETAIL_WIDTH, halving, normed

CELLS_IN_A_PATCH = 4  # along each side


class FrozenHead(nn.Module):
    size_multiple = 1

    def __init__(self, encoder: Any, classes: int, bands: int, width: int = 128, blocks: int | None = None) -> None:
        """`encoder` is one of timm's VisionTransformers, built for any image size. Its first `blocks` are used."""
        super().__init__()
        encoder.blocks = encoder.blocks[:blocks]
        self.encoder, self.patch = encoder.requires_grad_(False).eval(), encoder.patch_embed.patch_size[0]
        self.head = nn.Sequential(
            normed(nn.Conv2d(encoder.num_features, width, 1, bias=False)),
            nn.ReLU(inplace=True),
            normed(nn.Conv2d(width, width, 3, padding=1, bias=False)),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, DETAIL_WIDTH * CELLS_IN_A_PATCH**2, 1),
            nn.PixelShuffle(CELLS_IN_A_PATCH),
        )
        self.detail = nn.Sequential(
            normed(nn.Conv2d(bands, DETAIL_WIDTH // 2, 3, padding=1, bias=False)),
            nn.ReLU(inplace=True),
            normed(halving(DETAIL_WIDTH // 2, DETAIL_WIDTH)),
        )
        self.fuse = normed(nn.Conv2d(DETAIL_WIDTH, DETAIL_WIDTH, 3, padding=1, bias=False))
        self.score = nn.Conv2d(DETAIL_WIDTH, classes, 1)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.eval()
        return self

    @torch.no_grad()
    def encode(self, x: Tensor) -> Tensor:
        """The image is stretched to whole patches, not padded, so that the features cover exactly the image."""
        rows, columns = ((side + self.patch // 2) // self.patch for side in x.shape[-2:])
        x = F.interpolate(x, (rows * self.patch, columns * self.patch), mode="bilinear")
        patches = self.encoder.forward_features(x)[:, self.encoder.num_prefix_tokens :]
        return patches.unflatten(1, (rows, columns)).permute(0, 3, 1, 2)

    def forward(self, x: Tensor, features: Tensor | None = None) -> Tensor:
        context = self.head(self.encode(x) if features is None else features)
        detail = self.detail(F.interpolate(x, [2 * side for side in context.shape[-2:]], mode="bilinear"))
        return self.score(F.relu(self.fuse(F.relu(context + detail))))
