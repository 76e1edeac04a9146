"""The work that a command has left, and what it will take in time and disk."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import readable_size
from bench.store.project import COPIES_OF_WEIGHTS
from bench.study import stages
from bench.study.context import Context
from bench.study.scheduler import Scheduler
from bench.study.stages.base import Work
from bench.workers.jobs import CheckModels, TimeStep

FORWARD_SHARE_OF_STEP = 0.3
RESERVE_BYTES = 50_000_000  # the database and the report


@dataclass(frozen=True)
class TimedWork:
    work: Work
    seconds: float


@dataclass(frozen=True)
class Plan:
    """Upper estimates: nothing is taken to be pruned or to stop early."""

    items: list[TimedWork]
    seconds: float
    workers: int
    disk_bytes: int
    free_bytes: int


def work_left(context: Context) -> list[Work]:
    return [work for stage in stages.walk(context) for work in stage.work_left()]


def estimate(context: Context, scheduler: Scheduler) -> Plan:
    work = work_left(context)
    disk = _disk_needed(context, work, _check_models(context, scheduler, work), scheduler.workers.slots)
    items = _timed(context, scheduler, work)
    seconds = sum(item.seconds for item in items) / scheduler.workers.devices_in_use
    return Plan(items, seconds, scheduler.workers.slots, disk, disk_free(context.project.root))


def refuse_what_cannot_run(context: Context, scheduler: Scheduler, work: list[Work]) -> None:
    needed = _disk_needed(context, work, _check_models(context, scheduler, work), scheduler.workers.slots)
    if needed > (free := disk_free(context.project.root)):
        raise InputError(
            f"This study needs up to {readable_size(needed)} in {context.project.root}, which has "
            f"{readable_size(free)} free. Free some space, choose another --out, or use fewer --seeds or --models."
        )


def _check_models(context: Context, scheduler: Scheduler, work: list[Work]) -> dict[str, int]:
    """Fail now on a missing device, weights or code. Returns the size of each entry's model in bytes."""
    cards = [item.entry.card(context.settings.task) for item in work]
    distinct = [card for position, card in enumerate(cards) if card not in cards[:position]]
    checked = scheduler.call(CheckModels(distinct))
    scheduler.workers.use(checked.devices)
    return checked.model_bytes


def _disk_needed(context: Context, work: list[Work], model_bytes: dict[str, int], workers: int) -> int:
    checkpoints = sum(item.runs * model_bytes[item.entry.name] for item in work if not item.stage.is_search)
    largest_at_once = sorted(model_bytes.values(), reverse=True)[:workers]
    # While a resume state is replaced, the old and the new exist together.
    resume_states = 2 * COPIES_OF_WEIGHTS * sum(largest_at_once)
    caches = sum(data.cache.bytes for data in context.data_by_size.values() if not data.cache.was_built)
    return checkpoints + resume_states + caches + RESERVE_BYTES


def disk_free(folder: Path) -> int:
    nearest_that_exists = next(path for path in (folder, *folder.parents) if path.exists())
    return shutil.disk_usage(nearest_that_exists).free


def _timed(context: Context, scheduler: Scheduler, work: list[Work]) -> list[TimedWork]:
    """From a few timed steps of each model."""
    fold, items = context.folds[0], []
    step_seconds: dict[str, float] = {}
    for item in work:
        entry, cache = item.entry, item.entry.data.cache
        spec = context.run_spec(entry, entry.recipe(context.settings.recipe), shrink=item.shrink)
        if spec.key not in step_seconds:
            step_seconds[spec.key] = scheduler.call(TimeStep(spec, entry.card(context.settings.task)))
        training_steps = math.ceil(len(cache.rows_of(fold.train)) / spec.recipe.batch_size)
        validation_batches = len(cache.rows_of(fold.val)) / spec.recipe.batch_size
        epoch_seconds = (training_steps + FORWARD_SHARE_OF_STEP * validation_batches) * step_seconds[spec.key]
        items.append(TimedWork(item, item.runs * item.epochs * epoch_seconds))
    return items
