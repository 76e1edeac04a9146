"""What is done with a study's winner: trying ensembles of it, and the final fit."""

from typing import TYPE_CHECKING

import numpy as np

from bench.core.errors import counted
from bench.core.spec import RunSpec
from bench.store.records import Run
from bench.study import attempts
from bench.study.context import Context
from bench.study.entries import Entry
from bench.study.scheduler import Progress, Scheduler
from bench.workers.jobs import Train, TryEnsembles

if TYPE_CHECKING:
    pass


def finish_winner(context: Context, scheduler: Scheduler) -> None:
    from bench.report import handover  # pandas is slow to import
    from bench.report.results import Results

    results = Results(context.store, context.store.comparison(context.comparison_id))
    if not (runs := handover.winners_runs(results, context.project.has_checkpoint)):
        if context.settings.final:
            context.display.say("No model can be recommended, so there is no final fit.")
        return
    best = runs[0].spec
    # It may be from an earlier command, whose entries this one did not name.
    data = next((data for data in context.data_by_size.values() if data.id == best.data), None)
    if not data:
        return
    entry = Entry(best.name, best.name, best.model, {}, data)
    if not context.settings.budget and not context.task.has_objects:
        _try_ensembles(context, scheduler, entry, [run for run in runs if run.spec.fold == best.fold])
    if context.settings.final:
        _fit(context, scheduler, entry, handover.final_spec(results, runs[0]))


def _try_ensembles(context: Context, scheduler: Scheduler, entry: Entry, runs: list[Run]) -> None:
    from bench.report.handover import ENSEMBLES

    ids, stored = [run.id for run in runs], context.store.arrays(runs[0].id, ENSEMBLES)
    # Work that was stored before stays as it is, so that repeating a finished study starts no worker.
    if (stored and stored["runs"].tolist() == ids) or not scheduler.has_worked:
        return
    try:
        rows = scheduler.call(TryEnsembles(ids, runs[0].spec, context.training_job(entry, runs[0]).val))
    except Exception as error:
        scheduler.fail(f"{entry.name}: its ensembles could not be tried: {error}")
    else:
        context.store.save_arrays(runs[0].id, ENSEMBLES, {"runs": np.array(ids), "rows": np.array(rows)})


def _fit(context: Context, scheduler: Scheduler, entry: Entry, spec: RunSpec) -> None:
    due = attempts.due([spec], context.store, rerun=False)
    context.store.add_attempts(due.need_new_attempts)
    if due.specs and (run := context.store.latest_attempt(spec)):
        epochs = counted(spec.recipe.epochs, "epoch")
        context.display.say(f"Training {spec.name} on the training and validation images together, for {epochs}.")
        scheduler.drain("Final fit", "runs", [_OneJob(context.training_job(entry, run))], alone=True)


class _OneJob:
    def __init__(self, job: Train) -> None:
        self.waiting = [job]

    def next_job(self) -> Train | None:
        return self.waiting.pop() if self.waiting else None

    def job_ended(self, run: Run) -> None:
        """The report reads the outcome from the store."""

    def progress(self) -> Progress:
        return Progress(0, 1)
