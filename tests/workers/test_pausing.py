"""Jobs with a limit, through the scheduler and a real worker."""

import time
from contextlib import closing
from dataclasses import replace

from support import segbench

from bench.core.spec import Limit
from bench.store.records import Status
from bench.study import publish, stages
from bench.study.scheduler import Progress, Scheduler


class Jobs:
    def __init__(self, *jobs):
        self.waiting, self.ended = list(jobs), []

    def next_job(self):
        return self.waiting.pop(0) if self.waiting else None

    def job_ended(self, run):
        self.ended.append((run.status, round(run.progress, 2)))

    def progress(self):
        return Progress(len(self.ended), 3)


def test_a_paused_run_is_finished_by_the_command_as_if_it_had_not_stopped(toy, tmp_path_factory):
    calm = toy.copy(tmp_path_factory.mktemp("calm") / "copy")
    calm.study(models="wide")
    with toy.context(models="wide") as context, closing(Scheduler(context)) as scheduler:
        publish.register(context, None)
        for stage in stages.walk(context):
            if stage.is_search:
                stage.run(scheduler)
        context.store.add_attempts(stage.specs)
        job = context.training_job(context.entries["wide"], context.store.latest_attempt(stage.specs[0]))
        limits = [Limit(steps=2), Limit(deadline=time.time()), Limit(steps=4, deadline=time.time() + 999)]
        scheduler.drain("", "", [jobs := Jobs(*(replace(job, limit=limit) for limit in limits))])
    assert jobs.ended == [(Status.PAUSED, 0.67), (Status.PAUSED, 0.67), (Status.PAUSED, 1.33)]
    assert "paused at epoch 1.3" in segbench("status", cwd=toy.folder).stdout
    assert "nothing to clean" in segbench("clean", "--yes", cwd=toy.folder).stdout
    first_epoch = toy.sql("SELECT * FROM bench_epochs")
    toy.run("--models", "wide")
    assert toy.outcome() == calm.outcome() and toy.sql("SELECT * FROM bench_epochs WHERE epoch = 1") == first_epoch
    assert len({(project.folder / project.csv().checkpoint[0]).read_bytes() for project in (toy, calm)}) == 1
