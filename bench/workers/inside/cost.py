"""What a model costs to run: parameters, operations, peak training memory and latency."""

import statistics
from collections.abc import Callable
from itertools import accumulate

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bench.core.spec import ModelCard, Recipe
from bench.models.build import Segmenter
from bench.store.records import Cost
from bench.tasks import TASKS
from bench.train.device import Device, select
from bench.train.feed import Batch
from bench.train.learner import Learner
from bench.train.room import Room, within_memory
from bench.train.stored_model import load_model
from bench.workers.inside.timing import seconds
from bench.workers.jobs import MeasureCost, Setting

LATENCY_RUNS = 11


def measure_checkpoint(job: MeasureCost, setting: Setting) -> Cost:
    model, card = load_model(setting.project.checkpoint(job.run), trust_code=True, code=setting.code)
    return measure(model, card, job.recipe, select(setting.device))


def measure(model: Segmenter, card: ModelCard, recipe: Recipe, device: Device) -> Cost:
    learner = TASKS[card.task].learner(card, recipe, device)
    batch = learner.made_up_batch(card.size)
    # Counted before `place`, so that the count is the architecture's and not that of this device's shortcuts.
    # The counter misses fused attention on a CPU, so it is given the plain one.
    with torch.no_grad(), device.autocast(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.to(device.where).eval()(batch.images[:1])
    device.place(model)

    def one_image() -> None:
        with torch.no_grad(), device.autocast():  # anew each time, as in `predict`, so every model casts its weights
            model(batch.images[:1])

    latency = statistics.median(seconds(one_image, device) for _ in range(LATENCY_RUNS))
    model.train().tolerate_single_values()
    # Held throughout a run: the weights, AdamW's two moments, the best weights so far and the average.
    frozen = model.frozen_weights()
    copies = 4 + recipe.average_weights
    held = sum(weight.nbytes * (1 if name in frozen else copies) for name, weight in model.named_parameters())
    return Cost(
        device=device.description,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        flops=counter.get_total_flops(),
        peak_bytes=held + _peak_of_a_step(learner, model, batch, device),
        latency_seconds=latency,
    )


def _peak_of_a_step(learner: Learner, model: Segmenter, batch: Batch, device: Device) -> int:
    """Where a whole batch does not fit, of as many images as training takes at once."""
    room = Room(len(batch.images), model.zero_grad)

    def step() -> None:
        with within_memory(device, model):
            loss = learner.loss(model, batch.part(slice(room.images_at_once)))
        loss.backward()
        model.zero_grad()

    return room.run(lambda: _peak_allocated(step, device))


def _peak_allocated(work: Callable[[], None], device: Device) -> int:
    if device.is_cuda:
        work()  # at a new shape, cuDNN tries kernels that need far more memory than the ones it keeps
        torch.cuda.reset_peak_memory_stats(device.where)
        before = torch.cuda.memory_allocated(device.where)
        work()
        return torch.cuda.max_memory_allocated(device.where) - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    assert profile.kineto_results
    changes = sorted((e.start_ns(), e.nbytes()) for e in profile.kineto_results.events() if e.name() == "[memory]")
    return max(accumulate(size for _, size in changes))
