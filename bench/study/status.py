"""What is done, running and left in a project folder."""

from collections import Counter
from dataclasses import dataclass

from bench.store.history import Store
from bench.store.records import ComparisonRecord, Status
from bench.study.stages import STAGES
from bench.study.stages.base import Recorded, Stage


@dataclass(frozen=True)
class Standing:
    """Of one entry in one stage."""

    report: str
    stage: str
    entry: str
    done: int
    running: int
    left: int
    failed: int
    note: str


def status(store: Store) -> list[Standing]:
    standings = []
    for comparison in store.current_comparisons():
        is_busy = store.is_locked(comparison.fingerprint)
        for stage in STAGES:
            standings += [_standing(comparison, stage, part, is_busy) for part in stage.recorded(store, comparison)]
    return standings


def _standing(comparison: ComparisonRecord, stage: type[Stage], recorded: Recorded, is_busy: bool) -> Standing:
    count = Counter(run.status for run in recorded.runs)
    done, failed = count[Status.COMPLETE] + count[Status.PRUNED], count[Status.FAILED]
    if stage.is_search:
        done += count[Status.DIVERGED]
    else:
        failed += count[Status.DIVERGED]
    running = count[Status.RUNNING] if is_busy else 0
    where = {Status.RUNNING: "at" if is_busy else "stopped at", Status.PAUSED: "paused at"}
    notes = [f"{where[run.status]} epoch {run.progress:.1f}" for run in recorded.runs if run.status in where]
    left = max(0, recorded.planned - done - running)
    name = "race" if comparison.settings.race else stage.name
    return Standing(comparison.label, name, recorded.entry, done, running, left, failed, "; ".join(notes))
