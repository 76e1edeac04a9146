"""One step of training: from a batch to new weights, within the device's memory and range of numbers."""

from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from bench.core.spec import RunSpec
from bench.models.build import Segmenter
from bench.train.average import FreshStatistics
from bench.train.device import Device
from bench.train.feed import Batch, even_batches
from bench.train.graphs import Graphs
from bench.train.learner import Learner
from bench.train.optimizer import make_optimizer
from bench.train.overflow import Overflows
from bench.train.room import Room, within_memory


class Stepper:
    def __init__(self, spec: RunSpec, model: Segmenter, learner: Learner, device: Device) -> None:
        self.model, self.learner, self.device = model, learner, device
        self.optimizer = make_optimizer(learner.parameter_groups(model), spec.recipe, on_gpu=not device.is_cpu)
        self.scaler = device.scaler()
        self.statistics = FreshStatistics(model, spec.starts_trained)
        self.overflows = Overflows(model, device.where) if self.scaler.is_enabled() else None
        # A graph would repeat whatever the Python in a user's model happened to do once.
        may_replay = device.takes_shortcuts and not spec.model.is_users_code
        self.graphs = Graphs(list(model.parameters()), device) if may_replay else None
        self.room = Room(spec.recipe.batch_size, self._forget_the_failed_step)
        self.room.holders = [self.graphs] if self.graphs else []
        self.shapes_that_fit = set[torch.Size]()

    def step(self, batch: Batch, draws: Tensor | None, number: int) -> Tensor:
        """Returns the loss."""
        self.statistics.before(number)
        if self.graphs and draws is not None:  # a graph keeps the momentum that it was recorded with
            loss = self.graphs.run(self._backward, batch, draws, may_record=self.statistics.have_settled(number))
        else:
            loss = self._backward(batch, draws)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return loss

    def _backward(self, batch: Batch, draws: Tensor | None) -> Tensor:
        if self.overflows:
            return self.overflows.forgiving(lambda: self._accumulate(batch, draws))
        return self._accumulate(batch, draws)

    def _accumulate(self, batch: Batch, draws: Tensor | None) -> Tensor:
        """Add up the gradients of as many parts as the memory demands, which as a rule is one."""
        count, losses = len(batch.images), []
        for positions in even_batches(np.arange(count), self.room.images_at_once if self.room.is_split else count):
            images = slice(positions[0], positions[-1] + 1)
            part = batch.part(images) if draws is None else self.learner.augment(batch.part(images), draws[images])
            loss = self._loss(part) * (len(positions) / count)
            self.scaler.scale(loss).backward()
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def _loss(self, batch: Batch) -> Tensor:
        shape = batch.images.shape
        if shape[0] == 1:
            self.model.tolerate_single_values()
        with nullcontext() if shape in self.shapes_that_fit else within_memory(self.device, self.model):
            loss = self.learner.loss(self.model, batch)
        self.shapes_that_fit.add(shape)
        return loss

    def _forget_the_failed_step(self) -> None:
        self.optimizer.zero_grad()
        for parameter, state in list(self.optimizer.state.items()):
            if "exp_avg_sq" not in state:  # AdamW was just making it
                del self.optimizer.state[parameter]
