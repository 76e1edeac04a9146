"""What a worker does: check models, train and score a run, and take measurements."""

import gc
import math
import platform
import subprocess
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray

from bench import cost, device
from bench.checkpoint import load_model, save_model
from bench.data.images import fitted, resize_labels
from bench.errors import InputError
from bench.jobs import Setting, Train
from bench.models.build import Segmenter, Sources, build, check_weights
from bench.predict import Predictor
from bench.project import Project
from bench.scoring import PICTURE_SIZE, picture
from bench.spec import ModelCard, Recipe, RunSpec
from bench.store.database import explain, without_password
from bench.store.records import UNFINISHED, Store
from bench.train import resume
from bench.train.feed import Feed
from bench.train.loop import Diverged, Training

SECONDS_BETWEEN_PROGRESS = 2
TIMED_STEPS = 3
LIBRARIES = ("segbench", "torch", "torchvision", "timm", "segmentation-models-pytorch", "optuna", "pillow", "numpy")

device.keep_freed_memory()


def _build(setting: Setting, card: ModelCard, blank: bool = False) -> Segmenter:
    return build(card.model, len(card.encoding.classes), card.size, Sources(setting.weights, setting.code), blank)


def check(setting: Setting, cards: list[ModelCard]) -> tuple[list[str], dict[str, int]]:
    """Raise InputError for what would stop a model. Returns the usable devices and each model's size in bytes."""
    devices, sizes = device.available(setting.device), {}
    for card in cards:
        try:
            sizes[card.name] = sum(tensor.nbytes for tensor in _build(setting, card, blank=True).state_dict().values())
            check_weights(card.model, setting.weights)
        except InputError as error:
            raise InputError(f"{card.name}: {error}") from None
        except Exception as error:
            if ":" not in card.model.architecture:
                raise InputError(f"{card.name} cannot be built: {error}") from None
            sizes[card.name] = 0  # a crash in the user's code is that model's failure, recorded when it runs
    return devices, sizes


def measure(setting: Setting, run: str, recipe: Recipe) -> dict[str, Any]:
    model, card = load_model(setting.project.checkpoint(run), trust_code=True, code=setting.code)
    return cost.measure(model, card, recipe, device.select(setting.device))


def time_step(setting: Setting, spec: RunSpec, card: ModelCard) -> float:
    """Seconds for one training step."""
    chosen = device.select(setting.device)
    training = Training(spec, _build(setting, card), len(card.encoding.classes), chosen)
    training.model.tolerate_single_values()
    shape = (spec.recipe.batch_size, card.size[0] // spec.shrink, card.size[1] // spec.shrink)
    images = 255 * torch.rand(*shape, 3, device=chosen.where).permute(0, 3, 1, 2)
    labels = torch.zeros(shape, dtype=torch.int16, device=chosen.where)
    return min(cost.seconds(lambda: training.step(images, labels), chosen) for _ in range(TIMED_STEPS))


@cache
def _store(project: Project) -> Store:
    return Store(project)


def train(setting: Setting, job: Train) -> None:
    """Take a run to its end, from wherever it stopped. The outcome, a failure included, goes to the store."""
    project, store = setting.project, _store(setting.project)
    # A killed command's worker may outlive it for a moment, and Ray may retry a job whose node only seemed lost.
    with FileLock(project.lock(job.run)):
        if store.runs(id=job.run)[0].status not in UNFINISHED:
            return
        try:
            _train(setting, job, store)
        except Exception as error:
            store.update_run(job.run, status="failed", cause=_cause(error, project, job.run))
        else:
            project.drop_resume_state(job.run)
    gc.collect()  # optimizers hold cycles, and the next run needs the memory
    gc.freeze()  # what is left is the libraries, and searching them again would take a fifth of a second for every job


def _cause(error: Exception, project: Project, run: str) -> str:
    with suppress(OSError):  # a full disk may be the very cause
        log = project.runs / run / "error.txt"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(without_password("".join(traceback.format_exception(error)), project), encoding="utf-8")
    text = str(error).strip().partition("\n")[0][:300]
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in text:
        return "out of memory; lower --batch-size or --size"
    return explain(error, project) or without_password(f"{type(error).__name__}: {text}", project)


def _train(setting: Setting, job: Train, store: Store) -> None:
    chosen, state = device.select(setting.device), setting.project.resume_state(job.run)
    before = store.runs(id=job.run)[0]
    torch.manual_seed(int(np.random.SeedSequence([job.spec.seed, job.spec.fold]).generate_state(1)[0]))
    training = Training(job.spec, _build(setting, job.card), len(job.card.encoding.classes), chosen)
    note = None
    if state.exists():
        try:
            resume.restore(training, state)
        except InputError:
            note = "its resume state was damaged, so it was trained again from the start"
    resumed = training.position.steps > 0
    devices = dict.fromkeys([*(before.device.split("; ") if resumed else []), chosen.description])
    store.update_run(
        job.run,
        status="running",
        cause=note,
        device="; ".join(devices),
        contended=setting.contended or (resumed and before.contended),
        environment=_environment(),
    )
    feed = Feed(*job.cache.open(), chosen, job.spec.shrink)
    try:
        status = _fit(training, feed, job, store, resume.Saver(training, state, job.checkpoint_seconds))
    except Diverged as error:
        store.finish_run(job.run, "diverged", training.position.epoch, str(error))
        return
    if job.test:
        save_model(setting.project.checkpoint(job.run), job.card, training.best_weights)
        training.scored_model.load_state_dict(training.best_weights)
        arrays = job.test.score(_readable(Predictor(training.scored_model, job.card, chosen), job.test.images))
    else:
        arrays = {"pictures": _validation_picture(training, feed, job.val_rows[0])}
    store.finish_run(job.run, status, training.position.epoch, note, **arrays)


def _fit(training: Training, feed: Feed, job: Train, store: Store, saver: resume.Saver) -> str:
    shown = time.monotonic()

    def after_step(progress: float) -> None:
        nonlocal shown
        saver.save_if_due()
        if time.monotonic() - shown > SECONDS_BETWEEN_PROGRESS:
            store.update_run(job.run, progress=progress)
            shown = time.monotonic()

    for epoch in training.fit(feed, job.train_rows, job.val_rows, after_step):
        store.record_epoch(job.run, epoch)
        shown = time.monotonic()
        if job.should_stop and job.should_stop(store, epoch) and not training.finished:
            return "pruned"
    return "complete"


def _readable(predictor: Predictor, images: list[Path]) -> Iterator[NDArray]:
    for labels in predictor.label_files(images):
        if isinstance(labels, InputError):
            raise labels
        yield labels


@torch.no_grad()
def _validation_picture(training: Training, feed: Feed, row: int) -> dict[str, NDArray]:
    images, labels = next(feed.batches([np.array([row])]))
    with training.device.autocast():
        predicted = training.scored_model.eval()(images).max(1).indices
    full = (labels.shape[1], labels.shape[2])
    shape = fitted(full, PICTURE_SIZE) if math.prod(full) > math.prod(PICTURE_SIZE) else full
    parts = (images[0].permute(1, 2, 0).byte(), predicted[0], labels[0])
    return {"examples": np.array([0]), **picture(0, *(resize_labels(part.cpu().numpy(), shape) for part in parts))}


@cache
def _environment() -> dict[str, str]:
    versions = {"python": platform.python_version(), "system": platform.platform(terse=True)}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    checkout = Path(__file__).parent.parent
    if (checkout / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(checkout), "describe", "--always", "--dirty"]
            versions["commit"] = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return versions
