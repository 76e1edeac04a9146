"""The part of a `Learner` that all tasks share: rates and augmentation."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from bench.core.spec import ModelCard, Recipe
from bench.tasks.semantic import rates
from bench.tasks.semantic.augment import Augment, draw_transforms
from bench.train.device import Device
from bench.train.feed import Batch
from bench.train.optimizer import ParameterGroup


class CommonLearner:
    def __init__(self, card: ModelCard, recipe: Recipe, device: Device, label_stride: int = 1) -> None:
        self.card, self.recipe, self.device = card, recipe, device
        self.transform = Augment(device.where, card.channels, label_stride)

    def parameter_groups(self, model: nn.Module) -> list[ParameterGroup]:
        return rates.parameter_groups(model, self.card, self.recipe)

    def draw_augmentation(self, count: int, rng: np.random.Generator) -> NDArray:
        return draw_transforms(count, self.recipe, rng)

    def augment(self, batch: Batch, draws: Tensor) -> Batch:
        return self.transform(batch, draws)
