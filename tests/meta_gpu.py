"""A stand-in for a GPU. Tensors live on torch's `meta` device, which has shapes and no values.

It shows that the CUDA branches keep their tensors on one device and when they make the host wait. It says nothing of
kernels, graphs, precision or results.
"""

from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
import torchvision  # noqa: F401  (it registers its operators)
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bench.train.device import Device
from bench.train.loop import Training

aten = torch.ops.aten
META = torch.device("meta")
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
FOUND = 3  # by every search whose result depends on values


class MixedDevices(AssertionError):
    pass


class WaitInAStep(AssertionError):
    pass


class MetaGpu(Device):
    is_cuda, takes_shortcuts, description = True, True, "a stand-in"

    def __init__(self, has_room=True):
        super().__init__(META, torch.float32)
        object.__setattr__(self, "has_room", has_room)

    def autocast(self):
        return nullcontext()

    def scaler(self):
        return torch.amp.GradScaler("cpu", enabled=False)

    def has_room_for(self, size):
        return self.has_room

    def random_state(self):
        return torch.zeros(16, dtype=torch.uint8)

    def restore_random_state(self, state):
        assert state.is_cpu


def _found(*shape, dtype=torch.long):
    return torch.empty(shape, dtype=dtype, device=META)


class CudaRules(TorchDispatchMode):
    """Refuses what CUDA refuses, and gives made-up values to whatever reads from the device."""

    def __init__(self):
        super().__init__()
        self.forbids_waits, self.waits = False, 0

    def wait(self, operation):
        self.waits += 1
        if self.forbids_waits:
            raise WaitInAStep(f"{operation} makes the host wait for the GPU")

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, kind = kwargs or {}, func.overloadpacket
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if not any(tensor.is_meta for tensor in tensors):
            if kind is aten._to_copy and kwargs.get("device") == META and not kwargs.get("non_blocking"):
                self.wait("an upload")
            return func(*args, **kwargs)
        first = tensors[0]
        if any(tensor.is_cpu and tensor.dim() for tensor in tensors):  # a scalar may stay on the host
            if kind is not aten.copy_ and not (kind in INDEXING and first.is_meta):
                raise MixedDevices(f"{func} got tensors on the GPU and on the CPU")
            self.wait(func)
        if (answer := self.made_up(kind, first, args, kwargs)) is not None:
            self.wait(func)
            return answer
        if kind in INDEXING and any(index is not None and index.dtype == torch.bool for index in args[1]):
            self.wait("a mask as an index")
            indices = [[i] if i is None or i.dtype != torch.bool else [_found(FOUND)] * i.dim() for i in args[1]]
            args = (first, [index for group in indices for index in group], *args[2:])
        return func(*args, **kwargs)

    @staticmethod
    def made_up(kind, first, args, kwargs):
        if kind is aten._local_scalar_dense:
            return torch.ones((), dtype=first.dtype).item()
        if kind is aten._to_copy and kwargs.get("device") == torch.device("cpu"):
            return torch.ones(first.shape, dtype=kwargs.get("dtype") or first.dtype)
        if kind is aten.copy_ and first.is_cpu:
            return first.fill_(1)
        if kind is aten.nonzero:
            return _found(FOUND, first.dim())
        if kind is aten._unique2:
            return _found(FOUND, dtype=first.dtype), _found(*first.shape), _found(FOUND)
        if kind is torch.ops.torchvision.nms:
            return _found(min(FOUND, len(first)))
        return None


@contextmanager
def meta_gpu(steps_may_wait=False):
    rules, step = CudaRules(), Training.step

    def watched_step(*arguments):
        rules.forbids_waits = not steps_may_wait
        try:
            step(*arguments)
        finally:
            rules.forbids_waits = False

    with (
        mock.patch("torch.optim.adam._device_dtype_check_for_fused"),
        mock.patch("torch.Tensor.pin_memory", lambda tensor: tensor),
        mock.patch("bench.train.step.Graphs", lambda *_: None),
        mock.patch.object(Training, "step", watched_step),
        rules,
    ):
        yield rules
