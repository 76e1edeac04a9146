"""A race's runs: entering them, and giving them turns on the workers."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from bench.core.spec import Limit, Recipe
from bench.store.records import CONVERGED, OUT_OF_EPOCHS, EntryRecord, Run, Spending, Status, Tuning, Turn
from bench.study.budget.clock import Clock
from bench.study.context import Context
from bench.study.entries import Entry
from bench.study.publish import register
from bench.study.race.planning import Field
from bench.study.race.prospects import prospect
from bench.study.scheduler import Progress
from bench.workers.jobs import Train


@dataclass(frozen=True)
class Lane:
    """A candidate as it stands."""

    run: Run
    score: float  # its best on validation
    prospect: float  # what it may yet reach
    seconds: float
    turns: int
    has_checkpoint: bool

    @property
    def name(self) -> str:
        return self.run.spec.name

    @property
    def can_train(self) -> bool:
        return not self.run.status.has_ended and self.run.cause not in (CONVERGED, OUT_OF_EPOCHS)

    @property
    def can_win(self) -> bool:
        """One that diverged has kept its best weights. One that crashed may have lost them."""
        return self.has_checkpoint and self.score > -math.inf and self.run.status is not Status.FAILED


def enter(context: Context, field: Field) -> None:
    """Store the candidates, so that a repeat after an interruption goes on with the same ones."""
    store, candidates = context.store, field.candidates
    spending = Spending(
        device=field.device,
        notes=tuple(field.notes),
        test_seconds={candidate.spec.name: candidate.test_seconds for candidate in candidates},
        head_starts={candidate.spec.name: candidate.head_start for candidate in candidates},
        fallbacks=tuple(candidate.spec.name for candidate in candidates if candidate.is_fallback),
    )
    register(context, None, Spending(), candidates[0].spec.recipe.validation_images)
    store.drop_entries(context.comparison_id)
    # Where a run pauses depends on the clock, so no two races share one.
    race = f"{context.comparison_id} at {time.time():.0f}"
    for candidate in candidates:
        spec = candidate.spec.model_copy(update={"trial": race})
        assert spec.size
        default = Recipe().model_dump(mode="json")
        changes = {key: value for key, value in spec.recipe.model_dump(mode="json").items() if value != default[key]}
        record = EntryRecord(
            spec.name, candidate.entry.model_name, Tuning.FIXED, 1, spec.size, changes, family=spec.family
        )
        store.add_attempts([spec])
        store.save_entry(context.comparison_id, record)
    store.save_spending(context.comparison_id, spending)


def standings(context: Context) -> list[Lane]:
    """In the order in which they were entered."""
    store, lanes, spending = context.store, [], context.stored_spending()
    turns = Counter(turn.entry for turn in spending.turns) if spending else Counter()
    for entry in store.entries(context.comparison_id).values():
        run = store.runs(family=entry.family)[-1]
        curve = store.curve(run.id)
        score, seconds = max((epoch.score for epoch in curve), default=-math.inf), sum(epoch.seconds for epoch in curve)
        has_checkpoint = context.project.has_checkpoint(run.id)
        lanes.append(Lane(run, score, prospect(curve), seconds, turns[entry.name], has_checkpoint))
    return lanes


class Turns:
    """A source of jobs: one turn for each lane, up to a limit that is set when the turn starts."""

    def __init__(
        self, context: Context, clock: Clock, lanes: list[Lane], limit: Callable[[Lane], Limit | None]
    ) -> None:
        self.context, self.clock, self.waiting, self.limit = context, clock, list(lanes), limit

    def next_job(self) -> Train | None:
        while self.waiting:
            lane = self.waiting.pop(0)
            if limit := self.limit(lane):
                self._record_turn(lane)
                return replace(self._job(lane.run), limit=limit, races=True, test=None)
        return None

    def _job(self, run: Run) -> Train:
        context = self.context
        return context.training_job(Entry(run.spec.name, run.spec.name, run.spec.model, {}, context.data), run)

    def _record_turn(self, lane: Lane) -> None:
        store, comparison_id = self.context.store, self.context.comparison_id
        spending = store.spending(comparison_id)
        assert spending
        turn = Turn(entry=lane.name, started=spending.earlier_seconds + self.clock.elapsed, after=lane.seconds)
        store.save_spending(comparison_id, spending.model_copy(update={"turns": (*spending.turns, turn)}))

    def job_ended(self, run: Run) -> None:
        """The race reads the outcome from the store."""

    def progress(self) -> Progress:
        return Progress(int(min(self.clock.elapsed, self.clock.budget)), int(self.clock.budget))
