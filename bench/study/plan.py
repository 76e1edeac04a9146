"""The work that a command has left, and what it will take in time and disk."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from bench.core.durations import roughly
from bench.core.errors import InputError
from bench.core.files import readable_size
from bench.report.folder import load_libraries
from bench.store.project import COPIES_OF_WEIGHTS
from bench.store.records import SPLIT_BATCHES
from bench.study import stages
from bench.study.budget.estimates import Speed
from bench.study.context import Context
from bench.study.entries import Entry
from bench.study.scheduler import Scheduler
from bench.study.stages.base import Work
from bench.workers.jobs import Checked, CheckModels, Heft, Pace, Timing, TryStep

LIKELY_SHARE_OF_A_SEARCH = 0.7
SHARE_OF_PEAK = 0.6  # that a whole step reaches, of the speed of a plain convolution
FLOPS_FOR_A_BYTE_OF_WEIGHTS = 80  # as long as the optimizer and the average take for it in a step
BYTES_BUILT_IN_A_SECOND = 3e8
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
    notes: tuple[str, ...] = ()  # on what a budget led to


def work_left(context: Context) -> list[Work]:
    return [work for stage in stages.walk(context) for work in stage.work_left()]


def estimate(context: Context, scheduler: Scheduler) -> Plan:
    work = work_left(context)
    disk = _disk_needed(context, work, _check_models(context, scheduler, work), scheduler.workers.slots)
    items = _timed(context, scheduler, work)
    seconds = sum(item.seconds for item in items) / scheduler.workers.devices_in_use
    return Plan(items, seconds, scheduler.workers.slots, disk, disk_free(context.project.root))


def refuse_what_cannot_run(context: Context, scheduler: Scheduler, work: list[Work]) -> Checked:
    checked = _check_models(context, scheduler, work)
    needed = _disk_needed(context, work, checked, scheduler.workers.slots)
    if needed > (free := disk_free(context.project.root)):
        raise InputError(
            f"This study needs up to {readable_size(needed)} in {context.project.root}, which has "
            f"{readable_size(free)} free. Free some space, choose another --out, or use fewer --seeds or --models."
        )
    _check_memory(context, scheduler, work, checked)
    return checked


def outlook(context: Context, scheduler: Scheduler, work: list[Work], checked: Checked) -> str:
    """From each model's operations, since timing their steps would delay the start."""
    seconds = 0.0
    for item in work:
        speed = _guessed_speed(checked.by_entry[item.entry.name], item.entry, context, checked.flops)
        epochs = item.epochs * (LIKELY_SHARE_OF_A_SEARCH if item.stage.is_search else 1)
        seconds += item.runs * training_seconds(context, item.entry, speed, epochs, item.shrink)
    seconds /= scheduler.workers.devices_in_use
    sentence = f"On {checked.description}, this is likely to take {roughly(seconds)}, or less if runs stop early."
    return sentence + " To fit it into less, add a budget such as --budget 1h." * (seconds > 3600)


def guess_speeds(context: Context, scheduler: Scheduler) -> dict[str, Speed]:
    entries = context.entries
    checked = scheduler.call(CheckModels([entry.card(context.settings.task) for entry in entries.values()]))
    return {
        name: _guessed_speed(checked.by_entry[name], entry, context, checked.flops) for name, entry in entries.items()
    }


def _guessed_speed(heft: Heft, entry: Entry, context: Context, flops: float) -> Speed:
    batch_size, pixels = entry.recipe(context.settings.recipe).batch_size, math.prod(entry.data.dataset.size)
    fixed = FLOPS_FOR_A_BYTE_OF_WEIGHTS * heft.changing_bytes / flops
    forward_and_back = 3 * batch_size * (heft.flops - heft.frozen_flops) / (SHARE_OF_PEAK * flops)
    paces = [Pace(0, fixed, 0), Pace(pixels, fixed + forward_and_back, heft.frozen_flops / flops)]
    return Speed(
        Timing(heft.bytes / BYTES_BUILT_IN_A_SECOND, heft.changing_bytes, bool(heft.frozen_flops), paces), batch_size
    )


def _check_models(context: Context, scheduler: Scheduler, work: list[Work]) -> Checked:
    """Fail now on a missing device, weights or code."""
    cards = [item.entry.card(context.settings.task) for item in work]
    distinct = [card for position, card in enumerate(cards) if card not in cards[:position]]
    return scheduler.check_devices(load_libraries, distinct)


def _check_memory(context: Context, scheduler: Scheduler, work: list[Work], checked: Checked) -> None:
    """Each model's largest step: at the working size, and with the largest batch that a search may choose."""
    settings = context.settings
    for name, entry in {item.entry.name: item.entry for item in work}.items():
        recipe = entry.recipe(settings.recipe)
        batch_size = max([recipe.batch_size, *(settings.search.batch_size if settings.search.trials else ())])
        spec = context.run_spec(entry, recipe.changed({"batch_size": batch_size}))
        try:
            at_once = scheduler.call(TryStep(spec, entry.card(settings.task), checked.by_entry[name]))
        except InputError:
            raise
        except Exception:  # any other fault is that model's alone, and is recorded when it runs
            continue
        if at_once:
            context.display.say(f"{name} trains {SPLIT_BATCHES.format(at_once)}.")


def _disk_needed(context: Context, work: list[Work], checked: Checked, workers: int) -> int:
    model_bytes = {name: heft.bytes for name, heft in checked.by_entry.items()}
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
    speeds: dict[str, Speed] = {}
    items = []
    for item in work:
        entry, recipe = item.entry, item.entry.recipe(context.settings.recipe)
        spec = context.run_spec(entry, recipe, shrink=item.shrink)
        if spec.key not in speeds:
            height, width = (side // item.shrink for side in recipe.crop_size or entry.data.dataset.size)
            speeds[spec.key] = Speed.measure(scheduler, spec, entry.card(context.settings.task), [(height, width)])
        seconds = training_seconds(context, entry, speeds[spec.key], item.epochs, item.shrink)
        items.append(TimedWork(item, item.runs * seconds))
    return items


def training_seconds(context: Context, entry: Entry, speed: Speed, epochs: float, shrink: int = 1) -> float:
    """Of one run, with its validation."""
    recipe, fold, cache = entry.recipe(context.settings.recipe), context.folds[0], entry.data.cache
    training_rows, validation_rows = len(cache.rows_of(fold.train)), len(cache.rows_of(fold.val))
    drawn, validated = recipe.epoch_images or training_rows, min(validation_rows, recipe.validation_images or math.inf)
    whole, trained = (
        (height // shrink, width // shrink) for height, width in (cache.size, recipe.crop_size or cache.size)
    )
    epoch = math.ceil(drawn / recipe.batch_size) * speed.step(
        trained, recipe.batch_size
    ) + validated * speed.validation(whole)
    encoded = epochs * drawn if recipe.crop_size else min(training_rows, epochs * drawn)
    return epochs * epoch + encoded * speed.features(trained) + validated * speed.features(whole)
