"""The half of a task that runs in a worker. `bench.tasks.base.Task` is the other."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from bench.core.spec import Flip
from bench.data.images.source import ImageSource
from bench.train.feed import Batch
from bench.train.optimizer import ParameterGroup


@dataclass(frozen=True)
class Validation:
    score: float  # by the metric that selects; higher is better
    metrics: dict[str, float]
    loss: float | None = None  # a model may give its loss only in training


class Learner(Protocol):
    """How one model learns a task, by one recipe and on one device."""

    def parameter_groups(self, model: nn.Module) -> list[ParameterGroup]:
        """The first group's rate is the one that an epoch records."""

    def draw_augmentation(self, count: int, rng: np.random.Generator) -> NDArray:
        """A row of random numbers for each of `count` images."""

    def augment(self, batch: Batch, draws: Tensor) -> Batch: ...

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        """It runs the model itself, since some models take the labels and return their own loss."""

    def validate(self, model: nn.Module, batches: Iterable[Batch]) -> Validation: ...

    def predict(self, model: nn.Module, images: Sequence[ImageSource]) -> Iterator[Any]:
        """What `Task.evidence` takes, for each file in turn."""

    def averaged(self, models: Sequence[nn.Module], flip: Flip) -> nn.Module | None:
        """One model that averages these, and their flipped views. None if the task's outputs have no average."""

    def picture(self, model: nn.Module, batch: Batch) -> dict[str, NDArray]:
        """The first image with its prediction, as `Task.evidence` gives pictures."""

    def made_up_batch(self, shape: tuple[int, int]) -> Batch:
        """For timing a step."""
