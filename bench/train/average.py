"""A moving average of a model's weights, which is scored and kept in their place."""

import copy
import math

import torch
from torch import Tensor, nn

STEPS_BETWEEN_UPDATES = 4  # an update is a pass over all weights, which on a CPU costs VGG a tenth of a step
LONGEST_MEMORY = 0.999


class AveragedWeights:
    def __init__(self, model: nn.Module) -> None:
        self.model = copy.deepcopy(model).eval()
        self.source, self.target = _floating(model), _floating(self.model)
        self.updated_at = 0

    @torch.no_grad()
    def update(self, step: int, force: bool = False) -> None:
        if step - self.updated_at >= (1 if force else STEPS_BETWEEN_UPDATES):
            # The memory grows with the run, so that the average never lags far behind a short one.
            kept = math.prod(min(LONGEST_MEMORY, n / (n + 9)) for n in range(self.updated_at, step))
            torch._foreach_lerp_(self.target, self.source, 1 - kept)
            self.updated_at = step


def _floating(model: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*model.parameters(), *model.buffers()) if tensor.is_floating_point()]
