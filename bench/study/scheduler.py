"""Keep the workers busy, and tell the user how each job ended."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from bench.core.errors import InputError
from bench.core.spec import ModelCard
from bench.store.database import explain, without_password
from bench.store.records import Run, Status
from bench.study.context import Context
from bench.workers.jobs import Checked, CheckModels, Job, Setting, Train
from bench.workers.pool import LocalWorkers, RayWorkers, Workers

SECONDS_BETWEEN_POLLS = 1


class OutOfTime(Exception):
    """The deadline came. The jobs that were running are stopped, and can be resumed."""


class Progress(NamedTuple):
    done: int
    total: int


class JobSource(Protocol):
    def next_job(self) -> Train | None:
        """None if there is nothing to start until a running job ends."""

    def job_ended(self, run: Run) -> None:
        """The run has ended too, unless the source gave the job a limit: then it may be paused."""

    def progress(self) -> Progress: ...


@dataclass(frozen=True)
class _Running:
    slot: int
    source: JobSource
    job: Train
    bar: ExitStack
    show_epochs: Callable[[float, float], None]


class Scheduler:
    def __init__(self, context: Context) -> None:
        self.context, self.store, self.display = context, context.store, context.display
        self.failures: list[str] = []
        self.deadline: float | None = None  # by time.time()
        self._has_checked = False
        self._running: dict[Future[None], _Running] = {}

    @cached_property
    def workers(self) -> Workers:
        options, study = self.context.options, self.context.study
        setting = Setting(
            self.context.project,
            options.device,
            study.weights,
            study.folder,
            1e9 * study.spec.feature_cache_gb,
            self.context.start.file if self.context.start else None,
        )
        if options.ray:
            return RayWorkers(setting, options.workers, options.ray)
        return LocalWorkers(setting, options.workers, self.context.first_worker)

    @property
    def is_idle(self) -> bool:
        return not self._running

    @property
    def has_worked(self) -> bool:
        return "workers" in vars(self)

    def close(self) -> None:
        if self.has_worked:
            self.workers.close()

    def fail(self, message: str) -> None:
        self.failures.append(message)
        self.display.say(f"  {message}")

    def call[Result](self, job: Job[Result], meanwhile: Callable[[], None] = lambda: None) -> Result:
        """Run one job while no other runs."""
        try:
            future = self.workers.submit(0, job, alone=True)
            meanwhile()
            return future.result()
        except InputError as error:
            raise InputError(str(getattr(error, "cause", error))) from None  # Ray wraps it in a traceback
        except Exception:
            self.workers.restart(0)
            raise

    def check_devices(self, meanwhile: Callable[[], None] = lambda: None, cards: Sequence[ModelCard] = ()) -> Checked:
        """As a rule the first job, so `meanwhile` gets the seconds in which the worker imports torch."""
        checked = self.call(CheckModels(list(cards)), meanwhile)
        if checked.unused_gpu and not self._has_checked:
            self.display.say(f"Warning: a GPU stays unused. {checked.unused_gpu}")
        self._has_checked = True
        self.workers.use(checked.devices)
        return checked

    def drain(self, title: str, unit: str, sources: Sequence[JobSource], alone: bool = False) -> None:
        """Run the sources' jobs until none is left. `alone` is for a single job, which then gets all the cores."""
        with self.display.bar(title, unit) as advance, ExitStack() as bars:
            while True:
                self._start_jobs(sources, bars, alone)
                if self.is_idle:
                    return
                if self.deadline and time.time() > self.deadline:
                    self.close()
                    raise OutOfTime
                under_way = self._show_running()
                progress = [source.progress() for source in sources]
                advance(under_way + sum(part.done for part in progress), sum(part.total for part in progress))
                for future in wait(self._running, SECONDS_BETWEEN_POLLS, FIRST_COMPLETED).done:
                    self._collect(future)

    def _start_jobs(self, sources: Sequence[JobSource], bars: ExitStack, alone: bool) -> None:
        for source in sources:
            # Asking for the slots starts the workers, so it waits until there is a job.
            while (self.is_idle or len(self._running) < self.workers.slots) and (job := source.next_job()):
                slot = min(set(range(self.workers.slots)) - {running.slot for running in self._running.values()})
                bar = bars.enter_context(ExitStack())
                show_epochs = bar.enter_context(self.display.bar(f"  {self._title(self.store.run(job.run))}", "epochs"))
                self._running[self.workers.submit(slot, job, alone)] = _Running(slot, source, job, bar, show_epochs)

    def _show_running(self) -> float:
        """Returns the running jobs' progress, as a number of whole jobs."""
        shares = 0.0
        for running in self._running.values():
            if running.job.races:  # it ends by the clock, which the source shows
                continue
            epochs, most = self.store.run(running.job.run).progress, running.job.spec.recipe.epochs
            running.show_epochs(epochs, most)
            shares += epochs / most
        return shares

    def _collect(self, future: Future[None]) -> None:
        running = self._running.pop(future)
        running.bar.close()
        if (error := future.exception()) and self.store.run(running.job.run).status.can_go_on:
            self.store.update_run(running.job.run, status=Status.FAILED, cause=self._why_it_died(error))
        run = self.store.run(running.job.run)
        if run.status is Status.FAILED:
            self.workers.restart(running.slot)
        self._announce(run)
        running.source.job_ended(run)

    def _why_it_died(self, error: BaseException) -> str:
        if "SIGKILL" in str(error):  # loky gives a worker's exit code only in its message
            return "its process was killed, most likely for lack of memory; lower --batch-size, --size or --workers"
        text = f"its process died ({type(error).__name__}): {' '.join(str(error).split())[:300]}"
        return explain(error, self.context.project) or without_password(text, self.context.project)

    def _title(self, run: Run) -> str:
        if run.search:
            return f"{run.spec.name} trial {run.trial}"
        if run.spec.size:
            return f"{run.spec.name} at {run.spec.layout}"
        fold = f" fold {run.spec.fold}" if self.context.settings.folds > 1 else ""
        return f"{run.spec.name} seed {run.spec.seed}{fold}"

    def _announce(self, run: Run) -> None:
        title = self._title(run) if run.spec.size else f"{self._title(run)}, lr {run.spec.recipe.lr:.1e}"
        curve = self.store.curve(run.id)
        if run.status is Status.FAILED or (run.status is Status.DIVERGED and not run.search):
            self.fail(f"{title}: {run.status}: {run.cause}")
        elif run.status is Status.DIVERGED:
            self.display.say(f"  {title}: diverged: {run.cause}")
        elif run.spec.refit:
            self.display.say(f"  {title}: the final fit is {run.status}, {sum(e.seconds for e in curve):.0f} s")
        elif not curve:
            self.display.say(f"  {title}: paused at epoch {run.progress:.1f}")
        else:
            best, seconds = max(curve, key=lambda epoch: epoch.score), sum(epoch.seconds for epoch in curve)
            shown = self.context.shown
            is_shown = shown.leading[0].key in best.metrics and shown.selects not in shown.leading
            is_shown &= not run.spec.recipe.select_by
            metric = shown.leading[0] if is_shown else shown.selects
            score = f"val {metric.title} {best.metrics[metric.key]:.3f}"
            note = f" ({run.cause})" if run.cause else ""
            self.display.say(f"  {title}: {run.status} at epoch {curve[-1].epoch}, {score}, {seconds:.0f} s{note}")
