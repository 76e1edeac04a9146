"""The one training loop, for trials and benchmark runs alike."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from bench import metrics
from bench.device import Device
from bench.models.build import Segmenter
from bench.spec import VOID, Epoch, RunSpec
from bench.train.augment import Augment, draw_transforms
from bench.train.average import AveragedWeights, FreshStatistics
from bench.train.feed import Feed, even_batches
from bench.train.loss import segmentation_loss
from bench.train.optimizer import make_optimizer

# Reading the loss makes the host wait for a GPU, so there it is looked at only this often.
GPU_STEPS_BETWEEN_CHECKS = 100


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
    best_dice: float = -1.0


@dataclass
class Training:
    spec: RunSpec
    model: Segmenter
    classes: int
    device: Device
    position: Position = field(default_factory=Position)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        recipe = self.spec.recipe
        self.device.place(self.model)
        self.average = AveragedWeights(self.model) if recipe.average_weights else None
        self.statistics = FreshStatistics(self.model)
        self.optimizer = make_optimizer(self.model, recipe, self.device.is_cuda)
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self.optimizer, "max", recipe.plateau_factor, recipe.plateau_patience
        )
        self.scaler = self.device.scaler()
        self.augment = Augment(self.device.where)
        self.loss_sum = torch.zeros((), device=self.device.where)

    @property
    def scored_model(self) -> torch.nn.Module:
        return self.average.model if self.average else self.model

    @property
    def finished(self) -> bool:
        recipe, at = self.spec.recipe, self.position
        return at.epoch >= recipe.epochs or at.epoch - at.best_epoch >= recipe.patience

    def fit(
        self, feed: Feed, train: Sequence[int], val: Sequence[int], after_step: Callable[[float], None] | None = None
    ) -> Iterator[Epoch]:
        """Yield each epoch as it ends. `after_step` gets the progress in epochs, at moments fit to save the state."""
        at, recipe = self.position, self.spec.recipe
        if min(map(len, even_batches(np.asarray(train), recipe.batch_size))) == 1:
            self.model.tolerate_single_values()
        while not self.finished:
            lr = self.optimizer.param_groups[0]["lr"]
            train_loss = self._train_epoch(feed, np.asarray(train), after_step)
            started = time.perf_counter()
            val_loss, matrix = self.validate(feed, np.asarray(val))
            if not math.isfinite(val_loss):
                raise Diverged(f"the validation loss became {val_loss} in epoch {at.epoch + 1}")
            scores = metrics.scores(matrix)
            self.plateau.step(scores["dice"])
            at.epoch += 1
            if scores["dice"] > at.best_dice:
                at.best_epoch, at.best_dice = at.epoch, scores["dice"]
                self._keep_best()
            seconds, at.batch, at.seconds = at.seconds + time.perf_counter() - started, 0, 0.0
            self.loss_sum.zero_()
            yield Epoch(at.epoch, train_loss, val_loss, scores["dice"], scores["miou"], lr, seconds)

    def _train_epoch(self, feed: Feed, rows: np.ndarray, after_step: Callable[[float], None] | None) -> float:
        at, recipe = self.position, self.spec.recipe
        # Order and augmentation depend on seed and epoch alone: every model sees the same, and a resumed run too.
        rng = np.random.default_rng([self.spec.seed, self.spec.fold, at.epoch])
        batches = even_batches(rng.permutation(rows), recipe.batch_size)
        transforms = torch.from_numpy(draw_transforms(len(rows), recipe, rng)).to(self.device.where)
        remaining = transforms.split([len(batch) for batch in batches])[at.batch :]
        self.model.train()
        started = time.perf_counter()
        for (images, labels), transform in zip(feed.batches(batches[at.batch :]), remaining):
            self.step(*self.augment(images, labels, transform))
            at.batch += 1
            last = at.batch == len(batches)
            if self.average:
                self.average.update(at.steps, force=last)
            check = last or not self.device.is_cuda or at.steps % GPU_STEPS_BETWEEN_CHECKS == 0
            if check and not math.isfinite(loss := self.loss_sum.item()):
                raise Diverged(f"the loss became {loss} in epoch {at.epoch + 1}, by step {at.batch}")
            at.seconds += time.perf_counter() - started
            if after_step:
                after_step(at.epoch + at.batch / len(batches))
            started = time.perf_counter()
        return self.loss_sum.item() / len(batches)

    def step(self, images: Tensor, labels: Tensor) -> None:
        self.statistics.before(self.position.steps)
        with self.device.autocast():
            scores = self.model(images)
        loss = segmentation_loss(scores, labels, self.spec.recipe)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.loss_sum += loss.detach()
        self.position.steps += 1

    @torch.no_grad()
    def validate(self, feed: Feed, rows: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean loss, and the confusion matrix of the whole split."""
        model, classes = self.scored_model.eval(), self.classes
        batches = even_batches(rows, self.spec.recipe.batch_size)
        loss = torch.zeros((), device=self.device.where)
        counts = torch.zeros((classes + 1) * classes, dtype=torch.int64, device=self.device.where)
        with self.device.autocast():  # one context, so that the weights are cast once
            for images, labels in feed.batches(batches):
                scores = model(images)
                loss += segmentation_loss(scores, labels, self.spec.recipe)
                # Unlike bincount, scatter_add_ does not make the host wait. Void lands in a first row, dropped below.
                cells = ((labels.long() - VOID) * classes + scores.max(1).indices).flatten()
                counts.scatter_add_(0, cells, counts.new_ones(1).expand_as(cells))
        return loss.item() / len(batches), counts.view(classes + 1, classes)[1:].cpu().numpy()

    def _keep_best(self) -> None:
        if self.spec.trial:
            return  # a trial is judged by its score alone
        current = self.scored_model.state_dict()
        self.best_weights = self.best_weights or {name: torch.empty_like(tensor) for name, tensor in current.items()}
        for name, tensor in current.items():
            self.best_weights[name].copy_(tensor)
