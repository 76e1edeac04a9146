"""A study from start to end: check what could stop it, run its stages or its race, and report."""

from bench.report.folder import Written
from bench.study import plan, stages
from bench.study.budget.clock import Clock
from bench.study.budget.fitting import Fitting, run_fitted
from bench.study.context import Context
from bench.study.publish import publish, register
from bench.study.race.planning import plan_race
from bench.study.race.running import run_race
from bench.study.scheduler import Scheduler
from bench.study.stages.shared_search import shared_search


def run(context: Context, scheduler: Scheduler) -> Written:
    """Failed runs are left in the scheduler's `failures`."""
    budget = context.settings.budget
    if budget and not context.settings.race:
        report = run_fitted(context, scheduler, Clock(budget, context.started))
    else:
        with context.locked():
            report = (
                run_race(context, scheduler, Clock(budget, context.started)) if budget else _run(context, scheduler)
            )
    for note in report.notes:
        context.display.say(note)
    return report


def _run(context: Context, scheduler: Scheduler) -> Written:
    work = plan.work_left(context)
    if work or context.options.device not in ("auto", "cpu"):
        checked = plan.refuse_what_cannot_run(context, scheduler, work)
    context.display.say(plan.outlook(context, scheduler, work, checked) if work else "Everything is already trained.")
    search = shared_search(context)
    register(context, search.name if search else None)
    for stage in stages.walk(context):
        stage.run(scheduler)
    return publish(context, scheduler)


def estimate(context: Context, scheduler: Scheduler) -> plan.Plan:
    """What `run` would do."""
    if not (budget := context.settings.budget):
        return plan.estimate(context, scheduler)
    clock = Clock(budget, context.started)
    if context.settings.race:
        return plan_race(context, scheduler, clock)
    return Fitting(context, scheduler, clock).plan()
