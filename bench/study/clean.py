"""Find the files that segbench wrote and that nothing needs any more. No other file is ever listed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import PARTIAL, bytes_under
from bench.data import cache
from bench.data.shelf import is_a_shelf
from bench.store.history import Store
from bench.store.records import Run, Status


@dataclass(frozen=True)
class Leftover:
    path: Path
    size: int
    reason: str


def _refuse() -> None:
    raise InputError("A study is running in this folder. Wait for it to end, or stop it first.")


@contextmanager
def leftovers(store: Store) -> Iterator[list[Leftover]]:
    """No study can start on the project's data while the block lasts."""
    with ExitStack() as locks:
        for fingerprint in {comparison.fingerprint for comparison in store.comparisons()}:
            locks.enter_context(store.exclusive(fingerprint, _refuse))
        reasons = _unfinished_writes(store) | _of_runs(store) | _old_caches(store) | _shelves(store)
        yield [Leftover(path, bytes_under(path), reason) for path, reason in sorted(reasons.items()) if path.exists()]


def _unfinished_writes(store: Store) -> dict[Path, str]:
    project = store.project
    folders = [project.cache, *project.cache.glob("*"), *project.runs.glob("*")]
    folders += [project.reports / comparison.label for comparison in store.current_comparisons()]
    return {path: "unfinished write" for folder in folders for path in folder.glob(f"{PARTIAL}*")}


def _of_runs(store: Store) -> dict[Path, str]:
    project, runs = store.project, store.runs()
    latest_attempts = {run.key: run.id for run in runs}
    with_checkpoints = [run for run in runs if run.status is Status.COMPLETE and project.has_checkpoint(run.id)]
    kept = _in_a_report(store) | _starts_of_unfinished(runs) | _best_of_their_kind(with_checkpoints, store)
    kept |= {run.id for run in runs if run.spec.refit}  # validation cannot say that another is as good
    reasons = {
        project.checkpoint(run.id): "superseded by a run that is at least as good"
        for run in with_checkpoints
        if run.id not in kept
    }
    for run in _losers_of_earlier_races(runs, store):
        reasons[project.checkpoint(run.id)] = "lost an earlier race"
    for run in runs:
        # Repeating its command resumes an unfinished run, whatever other commands came in between.
        if not run.status.can_go_on or latest_attempts[run.key] != run.id:
            reasons[project.resume_state(run.id)] = "resume state of a run that will not go on"
            reasons[project.error_log(run.id)] = "log of a failure that has been retried"
    return reasons


def _starts_of_unfinished(runs: list[Run]) -> set[str]:
    unfinished = [run.spec for run in runs if not run.status.has_ended]
    return {spec.init for spec in unfinished if spec.init} | {spec.refit.run for spec in unfinished if spec.refit}


def _losers_of_earlier_races(runs: list[Run], store: Store) -> list[Run]:
    """The latest race's stay, since a larger budget starts from them."""
    current = {entry.family for each in store.current_comparisons() for entry in store.entries(each.id).values()}
    needed = _starts_of_unfinished(runs)
    losers = [run for run in runs if run.status is Status.PRUNED and store.project.has_checkpoint(run.id)]
    return [run for run in losers if run.family not in current and run.id not in needed]


def _in_a_report(store: Store) -> set[str]:
    """A comparison under other settings counts too: repeating its command brings its report back."""
    entries = [entry for comparison in store.comparisons() for entry in store.entries(comparison.id).values()]
    return {run.id for entry in entries for run in store.standing_runs(entry.family)}


def _best_of_their_kind(runs: list[Run], store: Store) -> set[str]:
    """The best on validation for each entry, data, seed and fold. Of equals, the last trained is kept."""
    curves = store.curves(run.id for run in runs)
    from_worst_to_best = sorted(runs, key=lambda run: (max(epoch.score for epoch in curves[run.id]), run.updated))
    best = {}
    for run in from_worst_to_best:
        spec = run.spec
        best[spec.name, spec.task, spec.data, spec.validation_size, spec.seed, spec.fold] = run.id
    return set(best.values())


def _shelves(store: Store) -> dict[Path, str]:
    reasons = {
        store.project.features: "a frozen encoder's features",
        store.project.decoded_on_demand: "a race's decoded images",
    }
    return {
        shelf: f"{reason}, which can be computed again"
        for home, reason in reasons.items()
        for shelf in home.glob("*/")
        if is_a_shelf(shelf)
    }


def _old_caches(store: Store) -> dict[Path, str]:
    ever = {name for comparison in store.comparisons() for name in comparison.caches}
    current = {name for comparison in store.current_comparisons() for name in comparison.caches}
    folders = [store.project.cache / name for name in ever - current]
    return {folder / name: "decoded images of earlier data" for folder in folders for name in cache.FILES}
