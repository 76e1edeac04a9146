"""Measure each entry's latency and memory, once."""

from bench.core.identity import digest
from bench.core.spec import Recipe
from bench.store.records import Status
from bench.study.context import Context
from bench.study.entries import Entry
from bench.study.scheduler import Scheduler
from bench.workers.jobs import MeasureCost


def cost_key(entry: Entry, recipe: Recipe) -> str:
    dataset = entry.data.dataset
    classes = len(dataset.reader.encoding.classes)
    # The work depends on the task, and on how many objects an image usually has.
    for_objects = (entry.data.task.compares.key, dataset.fingerprint) if entry.data.task.has_objects else None
    # Weights change no cost. Were such twins timed apart, noise would choose the cheapest.
    network = entry.model if for_objects else entry.model.without_weights
    return digest(network, classes, dataset.size, recipe.batch_size, recipe.average_weights, objects=for_objects)


def measure_costs(context: Context, scheduler: Scheduler) -> None:
    """For each finished entry that has not been measured. Nothing else may be running."""
    store = context.store
    for entry in store.entries(context.comparison_id).values():
        if not entry.cost or store.cost(entry.cost):
            continue
        complete = [run for run in store.standing_runs(entry.family) if run.status is Status.COMPLETE]
        if run := next((run for run in complete if context.project.has_checkpoint(run.id)), None):
            try:
                cost = scheduler.call(MeasureCost(run.id, run.spec.recipe))
            except Exception as error:
                scheduler.fail(f"{entry.name}: its latency and memory could not be measured: {error}")
            else:
                store.save_cost(entry.cost, cost)
