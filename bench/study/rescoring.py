"""Score stored runs again when the pixel size or the tolerance has changed. Their training stays valid."""

from bench.store.records import Status
from bench.study.context import Context
from bench.study.scheduler import Scheduler
from bench.workers.jobs import ScoreTest


def has_another_ruler(context: Context, run_id: str) -> bool:
    """A run without any distances gets them only when the study asks for some."""
    stored, spec = context.store.arrays(run_id, "test").get("ruler"), context.settings.data
    if stored is None:
        return not context.task.has_objects and bool(spec.pixel_size or spec.tolerance or context.settings.compare_by)
    return str(stored) != context.held_out.ruler.description


def rescore_outdated(context: Context, scheduler: Scheduler) -> bool:
    """Returns whether there were any."""
    store = context.store
    runs = [run for entry in store.entries(context.comparison_id).values() for run in store.standing_runs(entry.family)]
    usable = [run.id for run in runs if run.status is Status.COMPLETE and context.project.has_checkpoint(run.id)]
    outdated = [run_id for run_id in usable if has_another_ruler(context, run_id)]
    for run_id in outdated:
        scheduler.call(ScoreTest(run_id, context.held_out))
    return bool(outdated)
