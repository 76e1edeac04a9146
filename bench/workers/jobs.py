"""Descriptions of work that can be sent to another process. Importing them does not import torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.core.spec import NO_LIMIT, Epoch, Limit, ModelCard, ModelSpec, Recipe, RunSpec
from bench.core.startup import collect_garbage_less_often
from bench.data.cache import Cache, Contents, Extent
from bench.data.held_out import HeldOut
from bench.data.images.geometry import Shape
from bench.data.on_demand import OnDemand
from bench.store.history import Store
from bench.store.project import Project
from bench.store.records import Cost


@dataclass(frozen=True)
class Setting:
    """Where a job runs."""

    project: Project
    device: str
    weights: Path | None
    code: Path
    feature_bytes: float = 0  # the most that frozen encoders' features may take on disk
    start: Path | None = None  # the checkpoint that is fine-tuned
    threads: int = 1
    contended: bool = False


class Job[Result]:
    """Work whose future yields a `Result`."""


@dataclass(frozen=True)
class Rows:
    """Part of the decoded data."""

    images: Cache | OnDemand
    rows: Sequence[int]
    contents: Contents | None = None  # for drawing crops
    labels: Cache | None = None  # for validation, if they come from the cache of another working size
    extents: Sequence[Extent] = ()  # and then one for each row


@dataclass(frozen=True)
class Train(Job[None]):
    """Take a run from wherever it stopped to its end, or to `limit`. The outcome goes to the store."""

    run: str
    spec: RunSpec
    card: ModelCard
    train: Rows
    val: Rows
    checkpoint_seconds: float | None
    test: HeldOut | None = None  # a trial is never given the test split
    should_prune: Callable[[Store, Epoch], bool] | None = None
    limit: Limit = NO_LIMIT
    keep_state_from: float | None = None  # the score with which a complete trial leaves its state behind
    continues: str | None = None  # a trial whose state this run takes over, in place of repeating its steps
    races: bool = False  # it keeps its checkpoint up to date, and always ends paused, since the race decides its fate


@dataclass(frozen=True)
class ScoreTest(Job[float]):
    """Score a run's checkpoint, which completes the run. Yields the seconds that the images took."""

    run: str
    test: HeldOut
    is_rehearsal: bool = False  # on validation images, to learn how long the test will take; it stores nothing


class Averaged(NamedTuple):
    runs: int
    views: int
    score: float


@dataclass(frozen=True)
class TryEnsembles(Job[list[Averaged]]):
    """Validate the first run alone and all together, each with and without the flips that they were trained with."""

    runs: list[str]
    spec: RunSpec
    val: Rows


@dataclass(frozen=True)
class Heft:
    bytes: int
    changing_bytes: int = 0
    flops: float = 0  # for one image, or 0 if they cannot be counted
    frozen_flops: float = 0  # those of them that a frozen encoder takes


@dataclass(frozen=True)
class Checked:
    devices: list[str]
    description: str  # of the first
    flops: float  # in a second, at a plain convolution
    by_entry: dict[str, Heft]
    unused_gpu: str | None = None  # why a GPU of this machine cannot be used


@dataclass(frozen=True)
class CheckModels(Job[Checked]):
    """Raise InputError for a missing device, weights or code."""

    cards: list[ModelCard]


@dataclass(frozen=True)
class TryStep(Job[int | None]):
    """Yields how many images a step can take at once, if that is fewer than a batch. Raises InputError if none."""

    spec: RunSpec
    card: ModelCard
    heft: Heft


@dataclass(frozen=True)
class Fetched:
    seconds: float
    problem: str | None = None


@dataclass(frozen=True)
class FetchWeights(Job[Fetched]):
    model: ModelSpec


@dataclass(frozen=True)
class Pace:
    pixels: int  # of an image
    step: float  # seconds for a batch, without a frozen encoder's
    encode: float  # those, for one image


@dataclass(frozen=True)
class Timing:
    start: float  # seconds to build the model
    changing_bytes: int
    has_frozen_encoder: bool
    paces: list[Pace]


@dataclass(frozen=True)
class TimeModel(Job[Timing]):
    spec: RunSpec
    card: ModelCard
    shapes: list[Shape]


@dataclass(frozen=True)
class MeasureCost(Job[Cost]):
    """Of the model in a run's checkpoint."""

    run: str
    recipe: Recipe


def perform[Result](job: Job[Result], setting: Setting) -> Result:
    """Called in the worker, which is the first to import torch."""
    collect_garbage_less_often()
    from bench.workers import inside

    return inside.perform(job, setting)
