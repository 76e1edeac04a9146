"""How long a model's steps take on this device, for plans and budgets."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from bench.data.images.geometry import Shape
from bench.train.device import Device
from bench.train.feed import Batch
from bench.train.graphs import STEPS_TO_RECORD
from bench.train.loop import Training
from bench.workers.inside.assembly import new_training
from bench.workers.jobs import Pace, Setting, TimeModel, Timing

ENOUGH_SECONDS = 0.15  # of repeats, after the first
LATER_STEP = 1000  # the first steps of a run are not replayed as a graph, and so are slower than the rest


def seconds(work: Callable[[], object], device: Device) -> float:
    device.synchronize()
    started = time.perf_counter()
    work()
    device.synchronize()
    return time.perf_counter() - started


def _settled(work: Callable[[], object], device: Device) -> float:
    """The least of a few calls. The first also prepares kernels, but may still beat a lone repeat that was held up."""
    first, repeats = seconds(work, device), [seconds(work, device)]
    while sum(repeats) < ENOUGH_SECONDS and len(repeats) < 3:
        repeats.append(seconds(work, device))
    return min(first, *repeats)


@torch.no_grad()
def device_flops(device: Device) -> float:
    """In a second, at a plain convolution."""
    channels, side = (64, 64) if device.is_cpu else (256, 256)
    layer = device.place(torch.nn.Conv2d(channels, channels, 3, padding=1))
    images = torch.rand(4, side, side, channels, device=device.where).permute(0, 3, 1, 2)
    with device.autocast():
        return 2 * 9 * channels * images.numel() / _settled(lambda: layer(images), device)


def time_model(job: TimeModel, setting: Setting) -> Timing:
    started = time.perf_counter()
    training = new_training(job.spec, job.card, setting)
    start_seconds = time.perf_counter() - started
    training.position.steps = LATER_STEP
    paces = [training.room.run(partial(_pace, training, shape)) for shape in job.shapes]
    changing = sum(tensor.nbytes for tensor in training.model.changing_state().values())
    return Timing(start_seconds, changing, training.model.has_frozen_encoder, paces)


def _pace(training: Training, shape: Shape) -> Pace:
    model, device, learner = training.model, training.device, training.learner
    batch, encode = learner.made_up_batch(shape), 0.0
    count = len(batch.images)
    if model.has_frozen_encoder:
        found = []
        with device.autocast():
            encode = _settled(lambda: found.append(model.encode(batch.images)), device)
        batch = batch._replace(features=found[0].float())
    step = made_up_step(training, batch)
    for _ in range(STEPS_TO_RECORD - 1 if training.stepper.graphs else 0):
        step()
    return Pace(shape[0] * shape[1], _settled(step, device), encode / count)


def made_up_step(training: Training, batch: Batch) -> Callable[[], None]:
    draws = training.learner.draw_augmentation(len(batch.images), np.random.default_rng(0))
    training.model.train()
    return partial(training.step, batch, torch.from_numpy(draws).to(training.device.where))
