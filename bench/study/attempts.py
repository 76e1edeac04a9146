"""Which benchmark runs are due, and which of those start afresh instead of going on from their saved state."""

from dataclasses import dataclass, field

from bench.core.spec import RunSpec
from bench.store.history import Store
from bench.store.records import Run, Status


@dataclass(frozen=True)
class Due:
    rerun: int | None  # the number of the --rerun that new attempts belong to
    specs: list[RunSpec] = field(default_factory=list)
    need_new_attempts: list[RunSpec] = field(default_factory=list)


def due(specs: list[RunSpec], store: Store, rerun: bool) -> Due:
    latest = [store.latest_attempt(spec) for spec in specs]
    found = Due(_rerun_number(latest, store) if rerun else None)
    for spec, run in zip(specs, latest):
        if run and _counts(run, found.rerun, store):
            if run.status is not Status.COMPLETE:
                found.specs.append(spec)
        else:
            found.specs.append(spec)
            found.need_new_attempts.append(spec)
    return found


def _rerun_number(latest: list[Run | None], store: Store) -> int:
    """Repeating an interrupted --rerun finishes it, instead of starting yet another."""
    interrupted = [run.rerun for run in latest if run and run.rerun and not run.status.has_ended]
    return max(interrupted) if interrupted else store.next_rerun_number()


def _counts(run: Run, rerun: int | None, store: Store) -> bool:
    """Whether an attempt is the one that this command wants, finished or not."""
    if rerun and (run.rerun != rerun or run.status is Status.FAILED):
        return False
    if run.status is Status.COMPLETE:
        return store.project.has_checkpoint(run.id)
    return run.status.can_go_on
