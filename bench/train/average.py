"""Moving averages in training: of the weights, which is scored and kept in their place, and of batch norm."""

import copy
import math

import torch
from torch import Tensor, nn

from bench.models.build import Segmenter

STEPS_BETWEEN_UPDATES = 4  # an update is a pass over all weights, which on a CPU costs VGG a tenth of a step
LONGEST_MEMORY = 0.999
STEPS_OF_A_TRAINED_START = 200  # as it counts for the average, which would otherwise forget it at the first step


def memory(step: int) -> float:
    """The share of an average that a step keeps. It grows with the run, so that no average lags far behind."""
    return step / (step + 9)


class FreshStatistics:
    """Lets batch norm's running statistics keep up with the first steps, in which the weights move fastest.

    Stale statistics make high learning rates look bad for the first epochs of a small dataset, and get them pruned.
    """

    def __init__(self, model: nn.Module, is_trained: bool = False) -> None:
        norms = (layer for layer in model.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm))
        self.own_momentum = {layer: layer.momentum for layer in norms if layer.momentum and not is_trained}

    def have_settled(self, step: int) -> bool:
        return all(1 - memory(step) <= own for own in self.own_momentum.values())

    def before(self, step: int) -> None:
        for layer, own in self.own_momentum.items():
            if layer.momentum != (momentum := max(own, 1 - memory(step))):
                layer.momentum = momentum


class AveragedWeights:
    def __init__(self, model: Segmenter, is_trained: bool = False) -> None:
        self.head_start = STEPS_OF_A_TRAINED_START * is_trained
        shared = {id(weight): weight for weight in model.frozen_weights().values()}
        self.model = copy.deepcopy(model, shared).eval()
        self.source, self.target = _floating(model), _floating(self.model)
        self.updated_at = 0

    @torch.no_grad()
    def update(self, step: int, force: bool = False) -> None:
        if step - self.updated_at >= (1 if force else STEPS_BETWEEN_UPDATES):
            kept = math.prod(min(LONGEST_MEMORY, memory(self.head_start + n)) for n in range(self.updated_at, step))
            torch._foreach_lerp_(self.target, self.source, 1 - kept)
            self.updated_at = step


def _floating(model: Segmenter) -> list[Tensor]:
    frozen = model.frozen_weights()
    trained = [weight for name, weight in model.named_parameters() if name not in frozen]
    return [tensor for tensor in (*trained, *model.buffers()) if tensor.is_floating_point()]
