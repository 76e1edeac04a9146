"""Let a run in float16 go on after a step whose forward pass overflowed."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

MOST_IN_A_ROW = 4  # more than that is no accident, and counts as divergence


class Overflows:
    """The scaler skips such a step's update. This keeps it out of batch norm's statistics and the epoch's loss."""

    def __init__(self, model: nn.Module, where: torch.device) -> None:
        self.last_loss, self.in_a_row = torch.zeros((), device=where), torch.zeros((), device=where)
        norms = [layer for layer in model.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]
        statistics = [tensor for layer in norms for tensor in (layer.running_mean, layer.running_var)]
        self.kept = [self.last_loss.view(1), *(tensor for tensor in statistics if tensor is not None)]

    def forgiving(self, step: Callable[[], Tensor]) -> Tensor:
        """The step's loss, or the last finite one in its place. It never makes the host wait."""
        before = torch.cat(self.kept)
        loss = step()
        self.last_loss.copy_(loss)
        is_finite = loss.isfinite()
        after = torch.where(is_finite, torch.cat(self.kept), before)
        torch._foreach_copy_(self.kept, after.split([len(tensor) for tensor in self.kept]))
        self.in_a_row.add_(1).mul_(~is_finite)
        return torch.where(self.in_a_row > MOST_IN_A_ROW, loss, self.last_loss)
