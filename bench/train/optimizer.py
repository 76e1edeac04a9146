"""Fused AdamW, spared a needless copy on the CPU."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from bench.spec import Recipe


def make_optimizer(model: nn.Module, recipe: Recipe, on_gpu: bool) -> torch.optim.AdamW:
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    kind = torch.optim.AdamW if on_gpu else _ChannelsLastAdamW
    return kind(trainable, recipe.lr, weight_decay=recipe.weight_decay, fused=True)


class _ChannelsLastAdamW(torch.optim.AdamW):
    """The CPU kernel reorders each channels-last gradient and then ignores the copy. In memory order, none is made."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        weights = [weight for weight in group["params"] if weight.grad is not None]
        for weight in weights:
            if not self.state[weight]:
                moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
                self.state[weight] = {"step": torch.zeros(()), **moments}
        states = [self.state[weight] for weight in weights]
        adamw(
            [_in_memory_order(weight) for weight in weights],
            [_in_memory_order(weight.grad) for weight in weights],
            [_in_memory_order(state["exp_avg"]) for state in states],
            [_in_memory_order(state["exp_avg_sq"]) for state in states],
            [],
            [state["step"] for state in states],
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            **{name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize", "fused")},
        )


def _in_memory_order(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor
