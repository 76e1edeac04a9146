"""What work will cost in seconds, from a few timed steps and images."""

import math
import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass

from bench.core.errors import InputError
from bench.core.spec import ModelCard, ModelSpec, RunSpec
from bench.core.threads import usable_cores
from bench.data.dataset import Sample
from bench.data.held_out import HeldOut
from bench.data.images.geometry import Shape
from bench.study.budget.clock import Clock
from bench.study.context import Context
from bench.study.scheduler import Scheduler
from bench.workers.jobs import FetchWeights, TimeModel, Timing

FORWARD_SHARE_OF_STEP = 0.3
ATTENTION_DOUBLES_AT = 450_000  # pixels, at which a small vision transformer spends half of its time on attention
TILES_OVERLAP = 2.0  # times as many pixels, in prediction
ENLARGING = 1.5  # times the rest of scoring an image, for resizing the model's scores to it
BYTES_WRITTEN_IN_A_SECOND = 3e8
TIMED_SIDES = {"cpu": (64, 128), "cuda": (256, 512), "mps": (128, 256)}
LONG_BUDGET = 300  # seconds
MOST_TIMED_IMAGES, SECONDS_TO_TIME_IMAGES = 4, 2


@dataclass(frozen=True)
class Speed:
    """Of one model, at any size. A step has a fixed cost, and one for each pixel of its batch."""

    timing: Timing
    batch_size: int  # that was timed

    @classmethod
    def measure(cls, scheduler: Scheduler, spec: RunSpec, card: ModelCard, shapes: list[Shape]) -> Speed:
        return cls(scheduler.call(TimeModel(spec, card, shapes)), spec.recipe.batch_size)

    @property
    def _per_pixel(self) -> float:
        small, large = self.timing.paces[0], self.timing.paces[-1]
        if small.pixels == large.pixels:
            return large.step / large.pixels / self.batch_size
        # Noise must not make pixels look free.
        return max(large.step - small.step, 0.1 * large.step) / (large.pixels - small.pixels) / self.batch_size

    def step(self, shape: Shape, batch_size: int) -> float:
        """Without a frozen encoder's part."""
        timed = self.timing.paces[-1]
        fixed = max(0, timed.step - self._per_pixel * timed.pixels * self.batch_size)
        return fixed + self._per_pixel * math.prod(shape) * batch_size

    def validation(self, shape: Shape) -> float:
        """For one image, without a frozen encoder's part."""
        return FORWARD_SHARE_OF_STEP * self.step(shape, self.batch_size) / self.batch_size

    def features(self, shape: Shape) -> float:
        """A frozen encoder's, for one image."""
        timed, pixels = self.timing.paces[-1], math.prod(shape)
        attention = (ATTENTION_DOUBLES_AT + pixels) / (ATTENTION_DOUBLES_AT + timed.pixels)
        return timed.encode * pixels / timed.pixels * attention

    @property
    def saving(self) -> float:
        """One copy of the weights that change."""
        return self.timing.changing_bytes / BYTES_WRITTEN_IN_A_SECOND


def fetch_weights(model: ModelSpec, scheduler: Scheduler, clock: Clock) -> None:
    """Off the clock, since it happens only once. Raises InputError if they cannot be had."""
    fetched = scheduler.call(FetchWeights(model))
    clock.leave_out(fetched.seconds)
    if fetched.problem:
        raise InputError(fetched.problem)


def timed_shapes(device: str, budget: float = 0) -> list[Shape]:
    """A long budget leads to large images, and has the time to measure nearer to their size."""
    small, large = TIMED_SIDES[device.partition(":")[0]]
    large = large * 3 // 2 if budget >= LONG_BUDGET else large
    return [(small, small), (large, large)]


@dataclass(frozen=True)
class Handling:
    """The work on a dataset's files, whatever the model."""

    decoding_all: float  # the training and validation images, on one core
    scoring: float  # the test split
    test_views: float  # how many inputs of the working size a model takes to label the test split

    @classmethod
    def measure(cls, context: Context) -> Handling:
        """On a few validation images. It needs no torch."""
        dataset, began = context.dataset, time.perf_counter()
        timed = []
        for index in dataset.indices("val")[:MOST_TIMED_IMAGES]:
            timed.append(_seconds_for_a_pixel(context, dataset.samples[index]))
            if time.perf_counter() - began > SECONDS_TO_TIME_IMAGES:
                break
        # The first image also waits for libraries to load.
        decoding, scoring = map(statistics.fmean, zip(*(timed[1:] or timed)))

        covered = (
            math.prod(dataset.seen(sample.shape)) / math.prod(dataset.size) for sample in context.held_out.samples
        )
        views = sum(TILES_OVERLAP * share if share > 1 else 1 for share in covered)
        on_test = ENLARGING * scoring * _pixels(context.held_out.samples) / min(2, usable_cores())
        decoded = (sample for sample in dataset.samples if sample.split in ("train", "val"))
        return cls(decoding * _pixels(decoded), on_test, views)

    def test(self, speed: Speed, shape: Shape) -> float:
        return speed.timing.start + self.scoring + self.test_views * (speed.validation(shape) + speed.features(shape))


def _pixels(samples: Iterable[Sample]) -> int:
    return sum(math.prod(sample.shape) for sample in samples)


def _seconds_for_a_pixel(context: Context, sample: Sample) -> tuple[float, float]:
    """To decode it, and to score it."""
    dataset, task = context.dataset, context.task
    truth, pixels = task.truth(dataset.reader, sample), math.prod(sample.shape)
    started = time.perf_counter()
    task.encode(dataset, sample)
    decoded = time.perf_counter()
    task.evidence(HeldOut.of_samples([sample], dataset.reader, dataset.bands, dataset.spec), [truth])
    return (decoded - started) / pixels, (time.perf_counter() - decoded) / pixels
