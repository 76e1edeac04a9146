"""The rows of the database, as named records."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from pydantic import Field

from bench.core.spec import Encoding, Frozen, RunSpec, Study

# The causes of a paused run that has nothing left to do.
CONVERGED, OUT_OF_EPOCHS = "it stopped improving", "it reached its last epoch"
# After a run's device, where a whole batch did not fit.
SPLIT_BATCHES = "with batches split into parts of {} for lack of memory"


class Status(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"  # or killed while it ran
    PAUSED = "paused"  # its job reached a step or a deadline
    FAILED = "failed"
    COMPLETE = "complete"
    PRUNED = "pruned"
    DIVERGED = "diverged"

    @property
    def has_ended(self) -> bool:
        return self not in (Status.WAITING, Status.RUNNING, Status.PAUSED)

    @property
    def can_go_on(self) -> bool:
        """A failure may be the machine's, so a failed run goes on from its saved state too."""
        return not self.has_ended or self is Status.FAILED


class Tuning(StrEnum):
    """How an entry's settings were chosen."""

    SHORT = "short"
    FULL = "full"
    SHARED = "shared"
    FIXED = "fixed"
    OUTSIDE = "outside"


@dataclass(frozen=True)
class Run:
    """One attempt at a training: a trial, if it has a search, and otherwise a benchmark run."""

    id: str
    key: str  # shared by the attempts at one spec
    attempt: int
    rerun: int | None  # shared by the attempts that one --rerun made
    family: str
    search: str | None
    trial: int | None
    spec: RunSpec
    status: Status
    cause: str | None
    progress: float  # in epochs
    devices: list[str]  # several, if it was resumed on another
    contended: bool
    environment: dict[str, str] | None
    updated: float


@dataclass(frozen=True)
class Budget:
    """The trials that an entry's settings were chosen from, and the most epochs of each."""

    shared_trials: int = 0
    shared_epochs: int = 0
    own_trials: int = 0
    own_epochs: int = 0


@dataclass(frozen=True)
class EntryRecord:
    """Which family of runs stands for an entry in a comparison, and how its settings were chosen."""

    name: str
    model: str
    tuning: Tuning
    seeds: int
    size: tuple[int, int]
    changes: dict[str, Any] = field(default_factory=dict)  # its own, to the recipe
    budget: Budget = field(default_factory=Budget)
    search: str | None = None  # its own
    family: str | None = None  # None if its search gave no settings
    failure: str | None = None  # why not
    failure_status: Status | None = None
    cost: str | None = None

    @property
    def is_outside(self) -> bool:
        return self.tuning is Tuning.OUTSIDE

    def planned_runs(self, settings: Study) -> int:
        if self.is_outside:
            return 1
        gets_seeds_one_by_one = settings.budget and not settings.race and self.name in settings.models
        return (settings.seeds if gets_seeds_one_by_one else self.seeds) * settings.folds


class Turn(Frozen):
    """A stretch of a race in which one candidate trained."""

    entry: str
    started: float  # seconds into the race
    after: float  # seconds that the candidate had trained by then


class Spending(Frozen):
    """How a comparison with a budget uses its time."""

    notes: tuple[str, ...] = ()  # plain text, on what was cut or left out
    # Of an ordinary study:
    scope: dict[str, int] = Field(default_factory=dict)
    is_settled: bool = False  # its searches have ended, and the benchmark's epochs are fixed
    # Of a race:
    device: str = ""
    test_seconds: dict[str, float] = Field(default_factory=dict)  # estimated, by entry
    head_starts: dict[str, float] = Field(default_factory=dict)  # extra seconds for the first heat, by entry
    fallbacks: tuple[str, ...] = ()  # entries from an earlier race, which are validated but not trained
    turns: tuple[Turn, ...] = ()
    earlier_seconds: float = 0.0  # before the latest interruption
    fair_command: str = ""


@dataclass(frozen=True)
class ComparisonRecord:
    """The entries of one study that share their data and recipe, and so stand in one report."""

    id: str
    study: str
    label: str  # the report's folder
    data_path: str | None  # None for the synthetic demo
    dataset: dict[str, Any]  # what `check --json` prints, and more that the report needs
    settings: Study  # of the last command
    command: str
    search: str | None  # the shared one
    spending: Spending | None = None

    @property
    def encoding(self) -> Encoding:
        return Encoding.from_stored(self.dataset["encoding"])

    @property
    def fingerprint(self) -> str:
        return self.dataset["fingerprint"]

    @property
    def caches(self) -> list[str]:
        """The fingerprint of its data at each working size."""
        return self.dataset["caches"]


@dataclass(frozen=True)
class Cost:
    device: str
    parameters: float
    flops: float
    peak_bytes: float
    latency_seconds: float
