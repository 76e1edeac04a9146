"""Descriptions of work that can be sent to another process. Importing them does not import torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from bench.core.spec import NO_LIMIT, Epoch, Limit, ModelCard, Recipe, RunSpec
from bench.data.cache import Cache, Extent
from bench.data.held_out import HeldOut
from bench.store.history import Store
from bench.store.project import Project
from bench.store.records import Cost

Result = TypeVar("Result")


@dataclass(frozen=True)
class Setting:
    """Where a job runs."""

    project: Project
    device: str
    weights: Path | None
    code: Path
    threads: int = 1
    contended: bool = False


class Job(Generic[Result]):
    """Work whose future yields a `Result`."""


@dataclass(frozen=True)
class Rows:
    """Part of the decoded data. Validation labels may come from the cache of another working size."""

    images: Cache
    labels: Cache
    rows: Sequence[int]
    extents: Sequence[Extent] = ()  # one for each row, if the caches differ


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


@dataclass(frozen=True)
class Checked:
    devices: list[str]
    model_bytes: dict[str, int]  # by entry


@dataclass(frozen=True)
class CheckModels(Job[Checked]):
    """Raise InputError for a missing device, weights or code."""

    cards: list[ModelCard]


@dataclass(frozen=True)
class TimeStep(Job[float]):
    """Seconds for one training step."""

    spec: RunSpec
    card: ModelCard


@dataclass(frozen=True)
class MeasureCost(Job[Cost]):
    """Of the model in a run's checkpoint."""

    run: str
    recipe: Recipe


def perform(job: Job[Result], setting: Setting) -> Result:
    """Called in the worker, which is the first to import torch."""
    from bench.workers import inside

    return inside.perform(job, setting)
