"""Fused AdamW, over one or several groups of parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn

from bench.core.spec import Recipe
from bench.train.kernels import ChannelsLastAdamW


@dataclass(frozen=True)
class ParameterGroup:
    parameters: Sequence[nn.Parameter]
    lr_factor: float = 1.0  # times the recipe's rate


def make_optimizer(groups: Sequence[ParameterGroup], recipe: Recipe, on_gpu: bool) -> torch.optim.AdamW:
    settings = [
        {"params": [weight for weight in group.parameters if weight.requires_grad], "lr": group.lr_factor * recipe.lr}
        for group in groups
    ]
    kind = torch.optim.AdamW if on_gpu else ChannelsLastAdamW
    return kind(settings, recipe.lr, weight_decay=recipe.weight_decay, fused=True)
