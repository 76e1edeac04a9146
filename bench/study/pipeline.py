"""A study from start to end: check what could stop it, run its stages or its race, and report."""

from bench.core.spec import Study
from bench.report.folder import Written
from bench.study import plan, stages
from bench.study.budget.clock import Clock
from bench.study.budget.fitting import Fitting, run_fitted
from bench.study.context import Context
from bench.study.finale import finish_winner
from bench.study.publish import publish, register
from bench.study.race.planning import plan_race
from bench.study.race.running import run_race
from bench.study.rescoring import rescore_outdated
from bench.study.scheduler import OutOfTime, Scheduler
from bench.study.stages.shared_search import shared_search


def run(context: Context, scheduler: Scheduler) -> Written:
    """Failed runs are left in the scheduler's `failures`."""
    if budget := context.settings.budget:
        report = _run_within(budget, context, scheduler)
    else:
        with context.locked():
            report = _run(context, scheduler)
    for note in report.notes:
        context.display.say(note)
    return report


def _run_within(budget: float, context: Context, scheduler: Scheduler) -> Written:
    clock = Clock(budget * _share_before_the_final_fit(context.settings), context.started)
    if context.settings.race:
        with context.locked():
            report = run_race(context, scheduler, clock)
    else:
        context, report = run_fitted(context, scheduler, clock)
    if scheduler.is_idle and rescore_outdated(context, scheduler):
        report = publish(context, scheduler)
    if not context.settings.final or not scheduler.is_idle:
        return report
    scheduler.deadline = clock.deadline + budget - clock.budget
    with context.locked():
        try:
            finish_winner(context, scheduler)
        except OutOfTime:
            scheduler.fail("The time ran out before the final fit did.")
        return publish(context, scheduler)


def _share_before_the_final_fit(study: Study) -> float:
    """A race's winner needs most of its time once more. Among many runs, one more is a smaller part."""
    runs = 1 if study.race else len(study.models)
    return max(0.52, runs / (runs + 1.5)) if study.final else 1


def _run(context: Context, scheduler: Scheduler) -> Written:
    work = plan.work_left(context)
    if work or context.options.device not in ("auto", "cpu"):
        checked = plan.refuse_what_cannot_run(context, scheduler, work)
    context.display.say(plan.outlook(context, scheduler, work, checked) if work else "Everything is already trained.")
    search = shared_search(context)
    register(context, search.name if search else None)
    for stage in stages.walk(context):
        stage.run(scheduler)
    rescore_outdated(context, scheduler)
    finish_winner(context, scheduler)
    return publish(context, scheduler)


def estimate(context: Context, scheduler: Scheduler) -> plan.Plan:
    """What `run` would do."""
    if not (budget := context.settings.budget):
        return plan.estimate(context, scheduler)
    clock = Clock(budget * _share_before_the_final_fit(context.settings), context.started)
    if context.settings.race:
        return plan_race(context, scheduler, clock)
    return Fitting(context, scheduler, clock).plan()
