"""What the stages of one command share: the study, its data, the store and the workers."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from bench.data.cache import Cache
from bench.data.dataset import Dataset
from bench.errors import InputError
from bench.jobs import Setting, Train
from bench.progress import Display
from bench.project import Project
from bench.scoring import HeldOut
from bench.spec import Epoch, ModelCard, Recipe, RunSpec
from bench.store.database import explain, without_password
from bench.store.records import UNFINISHED, Row, Store
from bench.studyfile import LoadedStudy
from bench.workers import LocalWorkers, RayWorkers, Workers

SECONDS_BETWEEN_POLLS = 1


class Stage(Protocol):
    """A source of training jobs."""

    def next_job(self) -> Train | None:
        """None if there is nothing to start until a running job ends."""

    def finished(self, run: Row) -> None: ...

    def progress(self) -> tuple[int, int]:
        """Jobs done, and in all."""


@dataclass
class Session:
    project: Project
    study: LoadedStudy
    dataset: Dataset
    display: Display
    device: str = "auto"
    worker_count: int | None = None
    ray: str | None = None
    failures: list[str] = field(default_factory=list)
    running: dict[Future[Any], tuple[int, Stage, Train, ExitStack, Callable[[float, float], None]]] = field(
        default_factory=dict
    )

    @cached_property
    def store(self) -> Store:
        return Store(self.project, create=True)

    @cached_property
    def workers(self) -> Workers:
        weights = self.study.spec.weights
        setting = Setting(self.project, self.device, self.study.path(weights) if weights else None, self.study.folder)
        return (
            RayWorkers(setting, self.worker_count, self.ray) if self.ray else LocalWorkers(setting, self.worker_count)
        )

    def close(self) -> None:
        if "workers" in vars(self):
            self.workers.close()

    @cached_property
    def cache(self) -> Cache:
        return Cache.of(self.dataset, self.project.cache)

    @cached_property
    def built_cache(self) -> Cache:
        if not self.cache.is_intact():
            if self.cache.folder.exists():
                self.display.say(f"The decoded images in {self.cache.folder} are damaged; decoding them again.")
            with self.display.bar("Decoding", "images") as advance:
                self.cache.build(self.dataset, advance)
        return self.cache

    @cached_property
    def folds(self) -> list[tuple[list[int], list[int]]]:
        """The cache's training and validation rows in each fold."""
        return [(self.cache.rows_of(a), self.cache.rows_of(b)) for a, b in self.dataset.folds(self.study.spec.folds)]

    @cached_property
    def held_out(self) -> HeldOut:
        return HeldOut.of(self.dataset)

    @property
    def data_id(self) -> str:
        folds = self.study.spec.folds
        return self.dataset.fingerprint + (f"/{folds}-fold" if folds > 1 else "")

    def run_spec(self, model: str, recipe: Recipe, **more: Any) -> RunSpec:
        return RunSpec(name=model, model=self.study.models[model], recipe=recipe, data=self.data_id, **more)

    def card(self, model: str) -> ModelCard:
        data = self.dataset
        return ModelCard(
            name=model,
            model=self.study.models[model],
            encoding=data.reader.encoding,
            size=data.size,
            crop=data.spec.crop,
            scale=data.scale,
            white=data.white,
        )

    def job(self, run: Row, should_stop: Callable[[Store, Epoch], bool] | None = None) -> Train:
        spec = RunSpec.model_validate(run.spec)
        test = None if spec.trial else self.held_out
        seconds = self.study.spec.checkpoint_seconds
        return Train(
            run.id, spec, self.card(spec.name), self.built_cache, *self.folds[spec.fold], seconds, test, should_stop
        )

    def call(self, task: str, *arguments: Any) -> Any:
        """Run one task while no other runs."""
        try:
            return self.workers.submit(0, task, *arguments, alone=True).result()
        except InputError as error:
            raise InputError(str(getattr(error, "cause", error))) from None  # Ray wraps it in a traceback
        except Exception:
            self.workers.restart(0)
            raise

    def fail(self, message: str) -> None:
        self.failures.append(message)
        self.display.say(f"  {message}")

    def drain(self, title: str, unit: str, stages: Sequence[Stage]) -> None:
        """Keep the workers busy with the stages' jobs until none is left."""
        with self.display.bar(title, unit) as advance, ExitStack() as bars:
            while True:
                self._start_jobs(stages, bars)
                if not self.running:
                    return
                under_way = self._show_running()
                done, total = map(sum, zip(*(stage.progress() for stage in stages)))
                advance(done + under_way, total)
                for future in wait(self.running, SECONDS_BETWEEN_POLLS, FIRST_COMPLETED).done:
                    self._collect(future)

    def _start_jobs(self, stages: Sequence[Stage], bars: ExitStack) -> None:
        for stage in stages:
            while not self.running or len(self.running) < self.workers.slots:
                if not (job := stage.next_job()):
                    break
                slot = min(set(range(self.workers.slots)) - {busy[0] for busy in self.running.values()})
                bar = bars.enter_context(ExitStack())
                advance = bar.enter_context(self.display.bar(f"  {title_of(job.spec)}", "epochs"))
                self.running[self.workers.submit(slot, "train", job)] = (slot, stage, job, bar, advance)

    def _show_running(self) -> float:
        shares = 0.0
        for _, _, job, _, advance in self.running.values():
            epochs = self.store.runs(id=job.run)[0].progress
            advance(epochs, job.spec.recipe.epochs)
            shares += epochs / job.spec.recipe.epochs
        return shares

    def _collect(self, future: Future[Any]) -> None:
        slot, stage, job, bar, _ = self.running.pop(future)
        bar.close()
        if (error := future.exception()) and self.store.runs(id=job.run)[0].status in UNFINISHED:
            self.store.update_run(job.run, status="failed", cause=self._cause(error))
        run = self.store.runs(id=job.run)[0]
        if run.status == "failed":
            self.workers.restart(slot)
        self._announce(run, job.spec)
        stage.finished(run)

    def _cause(self, error: BaseException) -> str:
        if "SIGKILL" in str(error):
            return "its process was killed, most likely for lack of memory; lower --batch-size, --size or --workers"
        text = f"its process died ({type(error).__name__}): {' '.join(str(error).split())[:300]}"
        return explain(error, self.project) or without_password(text, self.project)

    def _announce(self, run: Row, spec: RunSpec) -> None:
        title = f"{title_of(spec)}, lr {spec.recipe.lr:.1e}"
        if run.status == "failed" or (run.status == "diverged" and not spec.trial):
            self.fail(f"{title}: {run.status}: {run.cause}")
        elif run.status == "diverged":
            self.display.say(f"  {title}: diverged: {run.cause}")
        else:
            epochs = self.store.epochs([run.id])
            best, seconds = max(epoch.val_dice for epoch in epochs), sum(epoch.seconds for epoch in epochs)
            outcome = f"{run.status} at epoch {len(epochs)}, val Dice {best:.3f}, {seconds:.0f} s"
            self.display.say(f"  {title}: {outcome}" + (f" ({run.cause})" if run.cause else ""))


def title_of(spec: RunSpec) -> str:
    if spec.trial:
        return f"{spec.name} trial {spec.trial.rpartition('#')[2]}"
    return f"{spec.name} seed {spec.seed}" + (f" fold {spec.fold}" if "fold" in spec.data else "")
