"""Find out before any training whether a model's step fits into memory, and if not, at which size it would."""

import gc
import math
from collections.abc import Iterator

import torch

from bench.core.errors import InputError
from bench.core.spec import SMALLEST_WORKING_SIDE
from bench.data.images.geometry import Shape
from bench.train import device
from bench.train.room import bytes_for_a_step
from bench.workers.inside.assembly import new_training
from bench.workers.inside.timing import made_up_step
from bench.workers.jobs import Setting, TryStep

MOST_BYTES_FOR_A_PIXEL = 16_000  # in a step; twice what `unet` takes in float32
BYTES_FOR_A_VALUE = 12  # of a batch's images, which are held whole: in float32, as they are made and as they are used


def try_step(job: TryStep, setting: Setting) -> int | None:
    shape, batch_size = job.spec.recipe.crop_size or job.card.size, job.spec.recipe.batch_size
    chosen = device.select(setting.device)
    if chosen.is_cpu and _surely_fits(job, shape):  # there a step takes seconds
        return None
    if at_once := _images_at_once(job, setting, shape):
        return at_once if at_once < batch_size else None
    cause = "{} does not fit into memory at {}×{} on {}".format(job.card.name, *shape, chosen.description)
    for smaller in _ever_smaller(shape):
        if _images_at_once(job, setting, smaller):
            option = "--set recipe.crop_size=" if job.spec.recipe.crop_size else "--size "
            raise InputError(f"{cause}. It fits with {option}{smaller[0]}x{smaller[1]}; or leave it out with --models.")
    raise InputError(f"{cause}, or at any smaller size. Leave it out with --models.")


def _surely_fits(job: TryStep, shape: Shape) -> bool:
    """One image at a time, if need be."""
    needed = MOST_BYTES_FOR_A_PIXEL * math.prod(shape) + _bytes_of_a_batch(job, shape)
    return not job.card.model.is_users_code and needed < bytes_for_a_step(job.heft.changing_bytes)


def _bytes_of_a_batch(job: TryStep, shape: Shape) -> int:
    return BYTES_FOR_A_VALUE * job.spec.recipe.batch_size * job.card.channels * math.prod(shape)


def _images_at_once(job: TryStep, setting: Setting, shape: Shape) -> int:
    """0 if not even one image fits."""
    if _bytes_of_a_batch(job, shape) > bytes_for_a_step(0):
        return 0
    try:
        return _after_a_step(job, setting, shape)
    except torch.OutOfMemoryError:
        return 0
    finally:
        gc.collect()
        gc.freeze()  # as after a training job


def _after_a_step(job: TryStep, setting: Setting, shape: Shape) -> int:
    training = new_training(job.spec, job.card.model_copy(update={"size": shape}), setting)
    training.keep_best()
    step = made_up_step(training, training.learner.made_up_batch(shape))
    for _ in range(2 if training.device.is_cuda else 1):  # the second has AdamW's moments beside it
        training.room.run(step)
    return training.room.images_at_once


def _ever_smaller(shape: Shape) -> Iterator[Shape]:
    """Each has about half the pixels of the one before."""
    while max(shape) > SMALLEST_WORKING_SIDE:
        height, width = (max(1, int(0.71 * side) // SMALLEST_WORKING_SIDE) * SMALLEST_WORKING_SIDE for side in shape)
        yield (shape := (height, width))
