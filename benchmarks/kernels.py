"""What each hand-written kernel saves of a real training step on this CPU, against PyTorch's own way.

python -m benchmarks.kernels
"""

import statistics
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor

from bench.train import device, kernels, optimizer
from benchmarks.measure import header, row, timed
from benchmarks.steps import card_for, training_for


def plain_softmax_summary(scores: Tensor, target: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    logs = scores.float().flatten(2).log_softmax(1)
    return logs.gather(1, target[:, None])[:, 0], (logs.exp() * valid[:, None]).sum((0, 2))


WITHOUT = {
    "MatrixConv": patch.object(kernels, "MatrixConv", torch.nn.Conv2d),
    "ChannelsLastAdamW": patch.object(optimizer, "ChannelsLastAdamW", torch.optim.AdamW),
    "SoftmaxSummary": patch.object(kernels.SoftmaxSummary, "apply", plain_softmax_summary),
}


class Case(NamedTuple):
    kernel: str
    model: str
    classes: int
    steps: int


SIZE = (96, 128)
CASES = (
    Case("MatrixConv", "fcn8s", 11, 2),
    Case("MatrixConv", "resnet34_unet", 11, 7),
    Case("ChannelsLastAdamW", "fcn8s", 11, 5),
    Case("SoftmaxSummary", "unet_small", 11, 15),
    Case("SoftmaxSummary", "unet_small", 150, 15),
)


def median_steps(case: Case, cpu: device.Device) -> list[float]:
    """With the kernel and without. The two take turns, and the first step of each is left out."""
    sides = []
    for context in (nullcontext(), WITHOUT[case.kernel]):
        with context:
            sides.append((context, *training_for(card_for(case.model, case.classes, SIZE), cpu), []))
    for _ in range(case.steps + 1):
        for context, training, batch, times in sides:
            with context:
                times.append(timed(partial(training.step, batch)))
    return [statistics.median(times[1:]) for *_, times in sides]


def main() -> None:
    device.keep_freed_memory()
    cpu = device.select("cpu")
    print(cpu.description)
    header("Kernel", "Model", "Classes", "Step with it, ms", "Without, ms", "Saves")
    for case in CASES:
        ours, plain = median_steps(case, cpu)
        row(
            case.kernel,
            case.model,
            case.classes,
            f"{1000 * ours:.0f}",
            f"{1000 * plain:.0f}",
            f"{1 - ours / plain:.0%}",
        )


if __name__ == "__main__":
    main()
