"""Record a step's kernels once as a CUDA graph, and replay them.

A small step's kernels take a GPU less time to run than they take Python to launch.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bench.train.device import Device
from bench.train.feed import Batch

Backward = Callable[[Batch, Tensor], Tensor]  # from a batch and its augmentation to the loss, leaving the gradients
STEPS_TO_RECORD = 3  # of one shape: the first lets cuDNN choose its kernels, and the second is watched


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    loss: Tensor
    gradients: list[Tensor | None]


def _tensors(batch: Batch, draws: Tensor) -> list[Tensor]:
    return [tensor for tensor in (batch.images, batch.labels, batch.features, draws) if tensor is not None]


class Graphs:
    """One for each shape of batch. A step that reads from the GPU, or fills much of it, is never recorded."""

    def __init__(self, parameters: Sequence[nn.Parameter], device: Device) -> None:
        self.parameters, self.device, self.is_on = parameters, device, True
        self.steps = Counter[torch.Size]()
        self.recordings: dict[torch.Size, _Recording] = {}

    def run(self, backward: Backward, batch: Batch, draws: Tensor, may_record: bool) -> Tensor:
        shape = batch.images.shape
        self.steps[shape] += 1
        if self.is_on and self.steps[shape] == STEPS_TO_RECORD - 1:
            return self._watch(backward, batch, draws)
        if self.is_on and may_record and self.steps[shape] >= STEPS_TO_RECORD and shape not in self.recordings:
            self.recordings[shape] = self._record(backward, batch, draws)
        if not (recording := self.recordings.get(shape)):
            return backward(batch, draws)
        for recorded, given in zip(recording.inputs, _tensors(batch, draws)):
            recorded.copy_(given)
        recording.graph.replay()
        for parameter, gradient in zip(self.parameters, recording.gradients):
            parameter.grad = gradient
        return recording.loss

    def release(self) -> bool:
        was_on, self.is_on = self.is_on, False
        self.recordings.clear()
        return was_on

    def _watch(self, backward: Backward, batch: Batch, draws: Tensor) -> Tensor:
        where, mode = self.device.where, torch.cuda.get_sync_debug_mode()
        torch.cuda.reset_peak_memory_stats(where)
        before = torch.cuda.memory_allocated(where)
        with warnings.catch_warnings(record=True, action="always") as warned:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                loss = backward(batch, draws)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        has_waited = any("called a synchronizing" in str(warning.message) for warning in warned)
        # A graph keeps its memory to itself, so validation and other shapes need room beside it.
        self.is_on = not has_waited and self.device.has_room_for(torch.cuda.max_memory_allocated(where) - before)
        return loss

    def _record(self, backward: Backward, batch: Batch, draws: Tensor) -> _Recording:
        features = None if batch.features is None else batch.features.clone()
        batch, draws = Batch(batch.images.clone(), batch.labels.clone(), features=features), draws.clone()
        graph = torch.cuda.CUDAGraph()
        # The graphs can share memory, since each one's results are used up before the next runs.
        pool = next((recording.graph.pool() for recording in self.recordings.values()), None)
        with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):  # the feed's threads go on reading
            loss = backward(batch, draws)
        return _Recording(graph, _tensors(batch, draws), loss, [parameter.grad for parameter in self.parameters])
