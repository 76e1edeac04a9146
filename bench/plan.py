"""The work that a command has left, and what it will take in time and disk."""

import math
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from bench import compare, tune
from bench.errors import InputError
from bench.files import readable_size
from bench.project import COPIES_OF_WEIGHTS
from bench.session import Session
from bench.spec import Recipe

FORWARD_SHARE_OF_STEP = 0.3
RESERVE_BYTES = 50_000_000  # the database and the report


@dataclass(frozen=True)
class Work:
    stage: str
    model: str
    runs: int
    epochs: int  # of each run, at most: pruning and early stopping shorten many
    shrink: int = 1


def work_left(session: Session, models: list[str], rerun: bool) -> list[Work]:
    study, work = session.study.spec, []

    def after(search: tune.Search | None, stage: str, otherwise: Recipe | None) -> Recipe | None:
        """Note the search's remaining trials, and return its result if that is already known."""
        if search is None:
            return otherwise
        done = search.done if otherwise else 0
        if done < search.budget:
            work.append(Work(stage, search.model, search.budget - done, search.epochs, search.shrink))
        return search.best() if otherwise else None

    shared = after(tune.shared_search(session), "search", study.recipe)
    recipes = {m: after(tune.own_search(session, m, shared or study.recipe), "own search", shared) for m in models}
    known = compare.run_specs(session, {model: recipe for model, recipe in recipes.items() if recipe})
    left = Counter(spec.name for spec in compare.specs_left(session, known, rerun))
    for model, recipe in recipes.items():
        if runs := left[model] if recipe else study.seeds * study.folds:
            work.append(Work("benchmark", model, runs, study.recipe.epochs))
    return work


def check_models(session: Session, work: list[Work]) -> dict[str, int]:
    """Fail now on a missing device, weights or code. Returns each model's size in bytes."""
    devices, sizes = session.call("check", [session.card(model) for model in dict.fromkeys(w.model for w in work)])
    session.workers.use(devices)
    return sizes


def disk_needed(session: Session, work: list[Work], sizes: dict[str, int]) -> int:
    checkpoints = sum(item.runs * sizes[item.model] for item in work if item.stage == "benchmark")
    # While a resume state is replaced, the old and the new exist together.
    resume_states = 2 * COPIES_OF_WEIGHTS * sum(sorted(sizes.values(), reverse=True)[: session.workers.slots])
    cache = 0 if session.cache.folder.exists() else session.cache.bytes
    return checkpoints + resume_states + cache + RESERVE_BYTES


def disk_free(folder: Path) -> int:
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def check_disk(session: Session, needed: int) -> None:
    if needed > (free := disk_free(session.project.root)):
        raise InputError(
            f"This study needs up to {readable_size(needed)} in {session.project.root}, which has "
            f"{readable_size(free)} free. Free some space, choose another --out, or use fewer --seeds or --models."
        )


def estimate_seconds(session: Session, work: list[Work]) -> list[float]:
    """For each item, from a few timed steps of its model."""
    recipe, (train, val) = session.study.spec.recipe, session.folds[0]
    steps = math.ceil(len(train) / recipe.batch_size) + FORWARD_SHARE_OF_STEP * len(val) / recipe.batch_size
    timed = {
        (model, shrink): session.call("time_step", session.run_spec(model, recipe, shrink=shrink), session.card(model))
        for model, shrink in dict.fromkeys((item.model, item.shrink) for item in work)
    }
    return [item.runs * item.epochs * steps * timed[item.model, item.shrink] for item in work]
