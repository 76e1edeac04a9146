"""The stages of a study, in the one order that running, planning and status all follow."""

from collections.abc import Iterator

from bench.study.context import Context
from bench.study.stages.base import Choices, Stage
from bench.study.stages.benchmark import Benchmark
from bench.study.stages.outside import Outside
from bench.study.stages.own_searches import OwnSearches
from bench.study.stages.shared_search import SharedSearch

STAGES: tuple[type[Stage], ...] = (SharedSearch, OwnSearches, Outside, Benchmark)


def walk(context: Context) -> Iterator[Stage]:
    """Each stage is made when it is reached, from what the one before has chosen by then."""
    choices = Choices({name: entry.recipe(context.settings.recipe) for name, entry in context.entries.items()})
    for kind in STAGES:
        stage = kind(context, choices)
        yield stage
        choices = stage.choices()
