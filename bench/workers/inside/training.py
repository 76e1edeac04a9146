"""Train a run, score it, and store the outcome."""

import gc
import math
import shutil
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import cache

import torch
from filelock import FileLock

from bench.core.errors import InputError
from bench.store.database import explain, without_password
from bench.store.history import Store
from bench.store.project import Project
from bench.store.records import CONVERGED, OUT_OF_EPOCHS, SPLIT_BATCHES, Status
from bench.tasks import TASKS
from bench.train import device, resume
from bench.train.checkpoint import read_tensors, save_model
from bench.train.feed import Feed
from bench.train.loop import Diverged, Training
from bench.train.stored_model import load_model
from bench.workers.inside.assembly import new_training, open_feeds
from bench.workers.inside.environment import versions
from bench.workers.jobs import ScoreTest, Setting, Train

SECONDS_BETWEEN_PROGRESS = 2
KEPT_SHARE_OF_FREE_DISK = 0.1


@cache
def _store(project: Project) -> Store:
    return Store(project)


def train(job: Train, setting: Setting) -> None:
    project, store = setting.project, _store(setting.project)
    # A killed command's worker may outlive it for a moment, and Ray may retry a job whose node only seemed lost.
    with FileLock(project.lock(job.run)):
        if not store.run(job.run).status.can_go_on:
            return
        keeps_state = False
        try:
            keeps_state = _train(job, setting, store)
        except Exception as error:
            store.update_run(job.run, status=Status.FAILED, cause=_cause(error, project, job.run))
        if not keeps_state and not store.run(job.run).status.can_go_on:
            project.drop_resume_state(job.run)
    gc.collect()  # optimizers hold cycles, and the next run needs the memory
    gc.freeze()  # what is left is the libraries, and searching them again would take a fifth of a second for every job


def _train(job: Train, setting: Setting, store: Store) -> bool:
    """Returns whether the run leaves its state behind."""
    keeps_best = job.races or job.test is not None or job.keep_state_from is not None
    training = new_training(job.spec, job.card, setting, keeps_best)
    if job.continues:
        _take_over(job.continues, job.run, store)
    note = _resume(training, job, setting, store)
    train, val = open_feeds(job.train, job.val, training, setting)
    try:
        status = _fit(training, train, val, job, store)
    except Diverged as error:
        if job.races and training.best_weights:
            _save_best(training, job, setting.project)
        store.finish_run(job.run, Status.DIVERGED, training.position.epoch, str(error))
        return False
    if status is Status.PAUSED:
        return True
    if keeps_state := status is Status.COMPLETE and _is_worth_continuing(training, job, store):
        resume.save(training, setting.project.resume_state(job.run))
    if job.test:
        _save_best(training, job, setting.project)
        training.scored_model.load_changing_state(training.best_weights)
        predictions = training.learner.predict(training.scored_model, job.test.images)
        arrays = TASKS[job.spec.task].evidence(job.test, predictions)._asdict()
    else:
        arrays = {"pictures": training.learner.picture(training.scored_model, next(val.in_order(1)))}
    store.finish_run(job.run, status, training.position.epoch, note, **arrays)
    return keeps_state


def _save_best(training: Training, job: Train, project: Project) -> None:
    if (refit := job.spec.refit) and "threshold" in training.best_weights:  # validation chose that too
        training.best_weights["threshold"].copy_(
            read_tensors(project.checkpoint(refit.run), "model").tensors["threshold"]
        )
    save_model(project.checkpoint(job.run), job.card, training.model.state_dict() | training.best_weights)


def score_test(job: ScoreTest, setting: Setting) -> float:
    store = _store(setting.project)
    run = store.run(job.run)
    model, card = load_model(setting.project.checkpoint(job.run), trust_code=True, code=setting.code)
    task = TASKS[card.task]
    learner = task.learner(card, run.spec.recipe, device.select(setting.device))
    if job.is_rehearsal:  # the first image loads libraries and prepares kernels, which would count many times over
        first = replace(job.test, samples=job.test.samples[:1])
        task.evidence(first, learner.predict(model, first.images))
    started = time.perf_counter()
    evidence = task.evidence(job.test, learner.predict(model, job.test.images))
    if not job.is_rehearsal:
        store.finish_run(job.run, Status.COMPLETE, store.curve(job.run)[-1].epoch, run.cause, **evidence._asdict())
    return time.perf_counter() - started


def _is_worth_continuing(training: Training, job: Train, store: Store) -> bool:
    """Repeating the trial gives the same result, so its state is kept only where that is quicker and there is room."""
    if job.keep_state_from is None or training.position.best_score < job.keep_state_from or not training.best_weights:
        return False
    size, seconds = resume.size_of(training), sum(epoch.seconds for epoch in store.curve(job.run))
    has_room = size < KEPT_SHARE_OF_FREE_DISK * shutil.disk_usage(store.project.root).free
    return has_room and size / resume.ASSUMED_BYTES_PER_SECOND < seconds


def _take_over(trial_id: str, run_id: str, store: Store) -> None:
    """The state moves last, so that a kill leaves either a run that takes over again or one that resumes."""
    kept, own = store.project.resume_state(trial_id), store.project.resume_state(run_id)
    if kept.exists() and not own.exists():
        store.copy_history(trial_id, run_id)
        own.parent.mkdir(parents=True, exist_ok=True)
        kept.replace(own)
    store.project.drop_resume_state(trial_id)


def _resume(training: Training, job: Train, setting: Setting, store: Store) -> str | None:
    """Restore any saved state, and mark the run as running here. Returns a note for the user, if there is one."""
    note, state = None, setting.project.resume_state(job.run)
    if state.exists():
        try:
            resume.restore(training, state)
        except InputError:
            note = "its resume state was damaged, so it was trained again from the start"
    devices, contended = [training.device.description], setting.contended
    if training.position.steps:
        before = store.run(job.run)
        devices, contended = list(dict.fromkeys(before.devices + devices)), contended or before.contended
    store.update_run(
        job.run, status=Status.RUNNING, cause=note, devices=devices, contended=contended, environment=versions()
    )
    return note


def _fit(training: Training, train: Feed, val: Feed, job: Train, store: Store) -> Status:
    state = store.project.resume_state(job.run)
    saved_best = -math.inf  # even on resuming, since a kill may have come between the state and the checkpoint

    def keep_checkpoint_current() -> None:
        nonlocal saved_best
        if job.races and training.position.best_score > saved_best:
            _save_best(training, job, store.project)
            saved_best = training.position.best_score

    saver = resume.Saver(training, state, job.checkpoint_seconds, keep_checkpoint_current)
    shown_at, progress = time.monotonic(), store.run(job.run).progress

    def after_step(epochs: float) -> None:
        nonlocal shown_at, progress
        progress = epochs
        saver.save_if_due()
        if time.monotonic() - shown_at > SECONDS_BETWEEN_PROGRESS:
            store.update_run(job.run, progress=progress)
            shown_at = time.monotonic()

    for epoch in training.fit(train, val, after_step, job.limit):
        store.record_epoch(job.run, epoch)
        if training.room.is_split:
            _note_the_split(training, job.run, store)
        shown_at = time.monotonic()
        if job.races and not store.project.has_checkpoint(job.run):
            saver.save()
        if job.should_prune and job.should_prune(store, epoch) and not training.finished:
            return Status.PRUNED
    if training.finished and not job.races:
        return Status.COMPLETE
    saver.save()
    cause = CONVERGED if training.position.epoch < job.spec.recipe.epochs else OUT_OF_EPOCHS
    store.pause_run(job.run, progress, training.position.epoch, cause if training.finished else None)
    return Status.PAUSED


def _note_the_split(training: Training, run_id: str, store: Store) -> None:
    """It changes a run's time and result much as another device does, so it is recorded as one."""
    *earlier, _ = store.run(run_id).devices
    split = f"{training.device.description}, {SPLIT_BATCHES.format(training.room.images_at_once)}"
    store.update_run(run_id, devices=list(dict.fromkeys([*earlier, split])))


def _cause(error: Exception, project: Project, run_id: str) -> str:
    with suppress(OSError):  # a full disk may be the very cause
        log = project.error_log(run_id)
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(without_password("".join(traceback.format_exception(error)), project), encoding="utf-8")
    text = str(error).strip().partition("\n")[0][:300]
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in text:
        return "out of memory; lower --batch-size or --size"
    return explain(error, project) or without_password(f"{type(error).__name__}: {text}", project)
