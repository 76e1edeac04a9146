"""What a model costs to run: parameters, operations, peak training memory and latency."""

import statistics
import time
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.device import Device
from bench.models.build import Segmenter
from bench.spec import ModelCard, Recipe
from bench.train.loss import segmentation_loss

LATENCY_RUNS = 11


def measure(model: Segmenter, card: ModelCard, recipe: Recipe, device: Device) -> dict[str, Any]:
    images = 255 * torch.rand(recipe.batch_size, *card.size, 3, device=device.where).permute(0, 3, 1, 2)
    # Counted before `place`, so that the count is the architecture's and not that of this device's shortcuts.
    with torch.no_grad(), device.autocast(), FlopCounterMode(display=False) as counter:
        model.to(device.where).eval()(images[:1])
    device.place(model)

    def one_image() -> None:
        with torch.no_grad(), device.autocast():  # anew each time, as in `predict`, so every model casts its weights
            model(images[:1])

    latency = statistics.median(seconds(one_image, device) for _ in range(LATENCY_RUNS))

    def forward_and_back() -> None:
        with device.autocast():
            scores = model(images)
        segmentation_loss(scores, torch.zeros_like(images[:, 0], dtype=torch.int16), recipe).backward()

    model.train().tolerate_single_values()
    # Held throughout a run: the weights, AdamW's two moments, the best weights so far and the average.
    held = (4 + recipe.average_weights) * sum(parameter.nbytes for parameter in model.parameters())
    return {
        "device": device.description,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "flops": counter.get_total_flops(),
        "peak_bytes": held + _peak_allocated(forward_and_back, device),
        "latency_seconds": latency,
    }


def seconds(work: Callable[[], object], device: Device) -> float:
    device.synchronize()
    started = time.perf_counter()
    work()
    device.synchronize()
    return time.perf_counter() - started


def _peak_allocated(work: Callable[[], None], device: Device) -> int:
    if device.is_cuda:
        torch.cuda.reset_peak_memory_stats(device.where)
        before = torch.cuda.memory_allocated(device.where)
        work()
        return torch.cuda.max_memory_allocated(device.where) - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    assert profile.kineto_results
    changes = sorted((e.start_ns(), e.nbytes()) for e in profile.kineto_results.events() if e.name() == "[memory]")
    return max(accumulate(size for _, size in changes))
