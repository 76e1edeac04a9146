"""What a run gives up, one thing at a time, when its device runs out of memory."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol

import torch
from torch import Tensor, nn

from bench.store.project import COPIES_OF_WEIGHTS
from bench.train.device import Device, main_memory

USABLE_SHARE = 0.7  # the rest is for the system, the libraries and the backward pass's own tensors


class Holder(Protocol):
    def release(self) -> bool:
        """Free the memory that it holds only for speed. Returns whether there was any."""


class Room:
    """First goes what changes no result. Then batches are split into ever more parts, down to single images."""

    def __init__(self, batch_size: int, clean_up: Callable[[], None] = lambda: None) -> None:
        self.batch_size, self.clean_up = batch_size, clean_up
        self.images_at_once = batch_size
        self.holders: Sequence[Holder] = ()

    @property
    def is_split(self) -> bool:
        return self.images_at_once < self.batch_size

    def run[Result](self, work: Callable[[], Result]) -> Result:
        """`work` must be safe to begin again. Raises OutOfMemoryError once there is nothing left to give up."""
        while True:
            try:
                return work()
            except torch.OutOfMemoryError:
                if not self._give_way():
                    raise
            # Only here, outside the handler, has the error let go of the failed attempt's tensors.
            self.clean_up()
            gc.collect()
            torch.cuda.empty_cache()

    def _give_way(self) -> bool:
        released = [holder.release() for holder in self.holders]
        if any(released):
            return True
        if self.images_at_once == 1:
            return False
        self.images_at_once = -(-self.images_at_once // 2)
        return True


def bytes_for_a_step(weight_bytes: int) -> float:
    """Of main memory, once the weights and their copies have theirs."""
    return USABLE_SHARE * main_memory() - (COPIES_OF_WEIGHTS + 1) * weight_bytes


def within_memory(device: Device, model: nn.Module) -> AbstractContextManager:
    """For a forward pass. A GPU refuses what it lacks, but a process that outgrows main memory is killed."""
    if device.is_cuda:
        return nullcontext()
    trained = sum(weight.nbytes for weight in model.parameters() if weight.requires_grad)
    return _keeping_at_most(bytes_for_a_step(trained))


@contextmanager
def _keeping_at_most(most_bytes: float) -> Iterator[None]:
    """Raises OutOfMemoryError once this much is kept for the backward pass."""
    seen, total = set[int](), 0

    def count(tensor: Tensor) -> Tensor:
        nonlocal total
        if tensor.layout is torch.strided and (storage := tensor.untyped_storage()).data_ptr() not in seen:
            seen.add(storage.data_ptr())
            total += storage.nbytes()
        if total > most_bytes:
            raise torch.OutOfMemoryError("a step needs more memory than this machine has")
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        yield
