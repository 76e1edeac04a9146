"""What a project folder holds, and which of its files are no longer needed."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.files import PARTIAL, bytes_under
from bench.store.records import UNFINISHED, Row, Store


class _Busy(InputError):
    pass


def _refuse() -> None:
    raise _Busy("A study is running in this folder. Wait for it to end, or stop it first.")


def _is_busy(store: Store, comparison: Row) -> bool:
    try:
        with store.exclusive(comparison.dataset["fingerprint"], _refuse):
            return False
    except _Busy:
        return True


def current_comparisons(store: Store) -> list[Row]:
    """The one behind each report."""
    return list({comparison.label: comparison for comparison in reversed(store.comparisons())}.values())


def status(store: Store) -> list[dict[str, Any]]:
    """A row for each search and each model of each report."""
    rows = []
    for comparison in current_comparisons(store):
        busy, settings = _is_busy(store, comparison), comparison.settings
        search, entries = settings["search"], {entry.model: entry for entry in store.entries(comparison.id)}
        own_trials = search["trials" if search["per_model"] == "full" else "model_trials"]
        stages = []
        if comparison.search:
            stages.append(("search", search["model"], store.runs(search=comparison.search), search["trials"]))
        models = list(dict.fromkeys([*entries, *settings["models"]]))
        for model in models:
            if model in entries and entries[model].search:
                stages.append(("own search", model, store.runs(search=entries[model].search), own_trials))
        for model in models:
            entry = entries.get(model)
            latest = {run.key: run for run in store.runs(family=entry.family)} if entry else {}
            folds = 1 if entry and entry.tuning == "outside" else settings["folds"]
            stages.append(
                ("benchmark", model, list(latest.values()), (entry.seeds if entry else settings["seeds"]) * folds)
            )
        for stage, model, runs, planned in stages:
            count = Counter(run.status for run in runs)
            benchmark = stage == "benchmark"
            done = count["complete"] + count["pruned"] + (0 if benchmark else count["diverged"])
            running = count["running"] if busy else 0
            under_way = [run for run in runs if run.status == "running"]
            rows.append(
                {
                    "report": comparison.label,
                    "stage": stage,
                    "model": model,
                    "done": done,
                    "running": running,
                    "left": max(0, planned - done - running),
                    "failed": count["failed"] + (count["diverged"] if benchmark else 0),
                    "note": "; ".join(
                        f"{'at' if busy else 'stopped at'} epoch {run.progress:.1f}" for run in under_way
                    ),
                }
            )
    return rows


@dataclass(frozen=True)
class Leftover:
    path: Path
    size: int
    reason: str


@contextmanager
def leftovers(store: Store) -> Iterator[list[Leftover]]:
    """The files that nothing current needs. No study can start while the block lasts."""
    project, current = store.project, current_comparisons(store)
    with ExitStack() as locks:
        for fingerprint in {comparison.dataset["fingerprint"] for comparison in store.comparisons()}:
            locks.enter_context(store.exclusive(fingerprint, _refuse))
        # A comparison under other settings is not superseded: repeating its command brings it back.
        families = {entry.family for c in store.comparisons() for entry in store.entries(c.id) if entry.family}
        standing = {run.id for family in families for run in store.standing_runs(family)}
        found = dict.fromkeys(
            (path for top in (project.studies, project.reports) for path in top.glob(f"*/{PARTIAL}*")),
            "unfinished write",
        )
        for run in store.runs():
            folder, live = project.runs / run.id, run.status in UNFINISHED and (run.search or run.family in families)
            if not live and run.id not in standing:
                found[folder] = "superseded by a later run"
                continue
            found |= dict.fromkeys(folder.glob(f"{PARTIAL}*"), "unfinished write")
            if not live:
                found[project.resume_state(run.id)] = "resume state of a finished run"
        stale = {c.dataset["fingerprint"] for c in store.comparisons()} - {c.dataset["fingerprint"] for c in current}
        found |= {project.cache / fingerprint: "decoded images of earlier data" for fingerprint in stale}
        yield [Leftover(path, bytes_under(path), reason) for path, reason in sorted(found.items()) if path.exists()]


def delete(found: list[Leftover]) -> None:
    for leftover in found:
        if leftover.path.is_dir():
            shutil.rmtree(leftover.path)
        else:
            leftover.path.unlink()
