"""What every stage of a study can do: say what is left, do it, and find what it has stored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from bench.core.spec import Recipe
from bench.store.history import Store
from bench.store.records import Budget, ComparisonRecord, Run
from bench.study.context import Context
from bench.study.entries import Entry
from bench.study.scheduler import Scheduler


@dataclass(frozen=True)
class Choices:
    """What the stages so far have settled."""

    recipes: dict[str, Recipe | None]  # by entry; None while a search has yet to choose
    budget: Budget = field(default_factory=Budget)  # of the shared search
    own_searches: tuple[str, ...] = ()  # by name


@dataclass(frozen=True)
class Work:
    stage: type[Stage]
    entry: Entry
    runs: int
    epochs: int  # of each run, at most: pruning and early stopping shorten many
    shrink: int = 1


@dataclass(frozen=True)
class Recorded:
    """A stage's stored runs for one entry."""

    entry: str
    runs: list[Run]
    planned: int


class Stage(ABC):
    name: ClassVar[str]
    is_search: ClassVar[bool] = False  # its runs keep no checkpoint, and one that diverges has still done its job

    def __init__(self, context: Context, earlier: Choices) -> None:
        """Making a stage stores nothing."""
        self.context, self.earlier = context, earlier

    @abstractmethod
    def work_left(self) -> list[Work]: ...

    @abstractmethod
    def run(self, scheduler: Scheduler) -> None: ...

    def choices(self) -> Choices:
        """As far as they are known, whether or not the stage has run."""
        return self.earlier

    @staticmethod
    @abstractmethod
    def recorded(store: Store, comparison: ComparisonRecord) -> list[Recorded]:
        """From the database alone."""
