"""Several models, or one on flipped views of an image, as one model."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bench.core.errors import InputError
from bench.core.spec import Flip, ModelCard

AXES: dict[Flip, list[list[int]]] = {"none": [[]], "horizontal": [[], [3]], "both": [[], [3], [2], [2, 3]]}


class Ensemble(nn.Module):
    """Its scores are the logarithm of the mean of the probabilities."""

    def __init__(self, members: Sequence[nn.Module], flip: Flip = "none") -> None:
        super().__init__()
        self.members, self.views = nn.ModuleList(members), AXES[flip]
        if hasattr(members[0], "threshold"):
            self.register_buffer("threshold", torch.stack([own.get_buffer("threshold") for own in members]).mean())

    def forward(self, images: Tensor, features: None = None, size: Sequence[int] | None = None) -> Tensor:
        total = None
        for member in self.members:
            for axes in self.views:
                own = member(images.flip(axes), None, size).flip(axes).float().log_softmax(1)
                total = own if total is None else torch.logaddexp(total, own)
        assert total is not None
        return total - math.log(len(self.members) * len(self.views))


def averaged(loaded: Sequence[tuple[nn.Module, ModelCard]], flips: bool | str) -> Ensemble:
    """From what users give, which is checked."""
    wanted = {False: "none", True: "horizontal"}[flips] if isinstance(flips, bool) else flips.lower()
    if not (flip := next((known for known in AXES if known == wanted), None)):
        raise InputError(f"--flips takes horizontal or both, not '{flips}'.")
    _refuse_unlike([card for _, card in loaded])
    return Ensemble([model for model, _ in loaded], flip)


def _refuse_unlike(cards: Sequence[ModelCard]) -> None:
    first, *others = cards
    if first.objects:
        raise InputError("Objects cannot be averaged. Give one checkpoint, without --flips.")
    kinds = {"classes": "encoding", "sizes": "size", "tiles": "crop", "bands": "bands", "thresholds": "has_threshold"}
    for kind, field in kinds.items():
        if any(getattr(other, field) != getattr(first, field) for other in others):
            raise InputError(
                f"These checkpoints differ in their {kind}, so they cannot be averaged. Take runs of one entry."
            )
