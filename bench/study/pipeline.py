"""A study from start to end: check what could stop it, run its stages, and report."""

from contextlib import ExitStack

from bench.report.folder import Written
from bench.study import plan, stages
from bench.study.context import Context
from bench.study.publish import publish, register
from bench.study.scheduler import Scheduler
from bench.study.stages.shared_search import shared_search


def run(context: Context, scheduler: Scheduler) -> Written:
    """Failed runs are left in the scheduler's `failures`."""
    say = context.display.say
    with ExitStack() as locks:
        # Runs are shared by content between studies, so the locks cover all work on this data.
        for fingerprint in sorted(data.dataset.fingerprint for data in context.data_by_size.values()):
            locks.enter_context(
                context.store.exclusive(
                    fingerprint, lambda: say("Another command is working on this data here; waiting for it.")
                )
            )
        work = plan.work_left(context)
        if work or context.options.device not in ("auto", "cpu"):
            plan.refuse_what_cannot_run(context, scheduler, work)
        if not work:
            say("Everything is already trained.")
        search = shared_search(context)
        register(context, search.name if search else None)
        for stage in stages.walk(context):
            stage.run(scheduler)
        report = publish(context, scheduler)
    for note in report.notes:
        say(note)
    return report
