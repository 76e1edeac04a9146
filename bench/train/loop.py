"""The one training loop, for trials and benchmark runs alike."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from bench.core.spec import NO_LIMIT, Epoch, Limit, RunSpec
from bench.models.build import Segmenter
from bench.train.average import AveragedWeights
from bench.train.device import Device
from bench.train.feed import Batch, Draw, Feed, even_batches
from bench.train.learner import Learner, Validation
from bench.train.order import order_of_epoch
from bench.train.step import Stepper

# Reading the loss makes the host wait for a GPU, so there it is looked at only this often.
GPU_STEPS_BETWEEN_CHECKS = 100
AfterStep = Callable[[float], None]


class Diverged(Exception):
    pass


@dataclass
class Position:
    """How far a run has come. With the tensors, this is all that it needs to carry on."""

    epoch: int = 0  # finished epochs
    batch: int = 0  # finished batches of the next one
    steps: int = 0
    seconds: float = 0.0  # spent so far on the next one
    best_epoch: int = 0
    best_score: float = -math.inf


@dataclass
class Training:
    spec: RunSpec
    model: Segmenter
    learner: Learner
    device: Device
    keeps_best: bool = True  # a trial that nothing continues is judged by its score alone
    position: Position = field(default_factory=Position)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        recipe = self.spec.recipe
        self.device.place(self.model)
        self.average = AveragedWeights(self.model, self.spec.starts_trained) if recipe.average_weights else None
        self.stepper = Stepper(self.spec, self.model, self.learner, self.device)
        self.optimizer, self.scaler, self.room = self.stepper.optimizer, self.stepper.scaler, self.stepper.room
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self.optimizer, "max", recipe.plateau_factor, recipe.plateau_patience
        )
        self.loss_sum = torch.zeros((), device=self.device.where)
        self.validation_seconds = 0.0  # of the latest epoch

    @property
    def scored_model(self) -> Segmenter:
        return self.average.model if self.average else self.model

    @property
    def finished(self) -> bool:
        recipe, at = self.spec.recipe, self.position
        return at.epoch >= recipe.epochs or at.epoch - at.best_epoch >= recipe.patience

    def fit(
        self, train: Feed, val: Feed, after_step: AfterStep | None = None, limit: Limit = NO_LIMIT
    ) -> Iterator[Epoch]:
        """Yield each epoch as it ends, until the run is `finished` or `limit` forbids its next step.

        `after_step` gets the progress in epochs, at moments fit to save the state.
        """
        self.room.holders = [*self.room.holders, train, val]
        if self.spec.starts_trained and not self.spec.refit and self.position.best_score == -math.inf:
            yield self._score_the_start(train, val)
        while not self.finished:
            if self.spec.refit:
                self._set_rate(self.spec.refit.rates[self.position.epoch])
            train_loss = self.room.run(lambda: self._train_epoch(train, after_step, limit))
            if train_loss is None:
                return
            yield self._end_epoch(train_loss, None if self.spec.refit else val)
            if not limit.leaves(2 * self.validation_seconds):  # too few steps would be left to be worth another
                return

    def _set_rate(self, rate: float) -> None:
        factor = rate / self.optimizer.param_groups[0]["lr"]
        for group in self.optimizer.param_groups:
            group["lr"] *= factor

    @torch.no_grad()
    def _score_the_start(self, train: Feed, val: Feed) -> Epoch:
        """Given weights count as epoch 0, so that a run never ends worse on validation than it began."""
        started, result = time.perf_counter(), self.validate(val)
        [batch] = train.batches([Draw(np.arange(min(2, len(train))), in_use=1, seed=[0])])
        loss = self.learner.loss(self.scored_model, batch).item()
        self.position.best_score = result.score
        self.keep_best()
        seconds = time.perf_counter() - started
        return Epoch(0, loss, result.loss, result.score, result.metrics, self.spec.recipe.lr, seconds)

    def _train_epoch(self, feed: Feed, after_step: AfterStep | None, limit: Limit) -> float | None:
        """The epoch's mean loss, or None if the limit came first. It goes on from the batch that it had reached."""
        at = self.position
        # Order and augmentation depend on seed and epoch alone: every model sees the same, and a resumed run too.
        run = self.spec.seed, self.spec.fold
        rng = np.random.default_rng([*run, at.epoch])
        positions, in_use = order_of_epoch(len(feed), self.spec.recipe, run, at.epoch, rng)
        groups = even_batches(positions, self.spec.recipe.batch_size)
        draws = [Draw(group, in_use, (*run, at.epoch, 2 + number)) for number, group in enumerate(groups)]
        transforms = torch.from_numpy(self.learner.draw_augmentation(len(positions), rng)).to(self.device.where)
        transforms_left = transforms.split([len(group) for group in groups])[at.batch :]
        self.model.train()
        started = time.perf_counter()
        for batch, transform in zip(feed.batches(draws[at.batch :]), transforms_left):
            if limit.is_reached(at.steps):
                return None
            self.step(batch, transform)
            at.batch += 1
            is_last = at.batch == len(groups) or not limit.leaves(self.validation_seconds)
            if self.average:
                self.average.update(at.steps, force=is_last)
            if is_last or self.device.is_cpu or at.steps % GPU_STEPS_BETWEEN_CHECKS == 0:
                self._check_loss()
            at.seconds += time.perf_counter() - started
            if after_step:
                after_step(at.epoch + at.batch / len(groups))
            if is_last:
                break
            started = time.perf_counter()
        return self.loss_sum.item() / at.batch

    def step(self, batch: Batch, draws: Tensor | None = None) -> None:
        """`draws` are the batch's rows of `Learner.draw_augmentation`. Without them it is taken as it is."""
        self.loss_sum += self.stepper.step(batch, draws, self.position.steps)
        self.position.steps += 1

    def _check_loss(self) -> None:
        if not math.isfinite(loss := self.loss_sum.item()):
            raise Diverged(f"the loss became {loss} in epoch {self.position.epoch + 1}, by step {self.position.batch}")

    def _end_epoch(self, train_loss: float, val: Feed | None) -> Epoch:
        """Without validation, as in a final fit, the latest weights count as the best."""
        at, started = self.position, time.perf_counter()
        lr = self.optimizer.param_groups[0]["lr"]
        result = Validation(0.0, {}) if val is None else self.validate(val)
        if result.loss is not None and not math.isfinite(result.loss):
            raise Diverged(f"the validation loss became {result.loss} in epoch {at.epoch + 1}")
        self.plateau.step(result.score)
        at.epoch += 1
        if val is None or result.score > at.best_score:
            at.best_epoch, at.best_score = at.epoch, result.score
            self.keep_best()
        self.validation_seconds = time.perf_counter() - started
        seconds = at.seconds + self.validation_seconds
        at.batch, at.seconds = 0, 0.0
        self.loss_sum.zero_()
        return Epoch(at.epoch, train_loss, result.loss, result.score, result.metrics, lr, seconds)

    @torch.no_grad()
    def validate(self, feed: Feed) -> Validation:
        def attempt() -> Validation:
            # Whole images may be far larger than the crops that a batch was sized for.
            batch_size = 1 if self.spec.recipe.crop_size else self.room.images_at_once
            return self.learner.validate(self.scored_model.eval(), feed.in_order(batch_size))

        return self.room.run(attempt)

    def keep_best(self) -> None:
        if not self.keeps_best:
            self.best_weights = {}  # any that were restored are now outdated
            return
        current = self.scored_model.changing_state()
        self.best_weights = self.best_weights or {name: torch.empty_like(tensor) for name, tensor in current.items()}
        for name, tensor in current.items():
            self.best_weights[name].copy_(tensor)
