"""Every choice that depends on the hardware."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
import torch
from torch import nn

from bench.core.errors import InputError
from bench.train.gpus import find_gpus
from bench.train.kernels import adapt_to_cpu

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
SHORTCUTS = "SEGBENCH_GPU_SHORTCUTS"
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Device:
    where: torch.device
    dtype: torch.dtype

    @property
    def is_cuda(self) -> bool:
        return self.where.type == "cuda"

    @property
    def is_cpu(self) -> bool:
        return self.where.type == "cpu"

    @property
    def takes_shortcuts(self) -> bool:
        """CUDA graphs, and a frozen encoder's features on the GPU. They have not run on one, so they are asked for."""
        return self.is_cuda and os.environ.get(SHORTCUTS) == "1"

    @property
    def description(self) -> str:
        precision = str(self.dtype).removeprefix("torch.")
        if self.is_cuda:
            return f"{torch.cuda.get_device_name(self.where)}, {precision}"
        if not self.is_cpu:
            return f"Apple's GPU, {precision}"
        threads = torch.get_num_threads()
        return f"{_processor()}, {threads} thread{'s' * (threads > 1)}, {precision}"

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.where.type, self.dtype, enabled=self.dtype != torch.float32)

    def scaler(self) -> torch.amp.GradScaler:
        return torch.amp.GradScaler(self.where.type, enabled=self.dtype == torch.float16)

    def place(self, model: nn.Module) -> nn.Module:
        model.to(self.where)
        for tensor in (*model.parameters(), *model.buffers()):
            if tensor.dim() == 4:
                tensor.data = tensor.data.contiguous(memory_format=torch.channels_last)
        if self.is_cpu:
            adapt_to_cpu(model)
        return model

    def has_room_for(self, size: int) -> bool:
        """Whether this many bytes may stay on the GPU for the sake of speed, leaving most of it for training."""
        if not self.is_cuda:
            return False
        cached = torch.cuda.memory_reserved(self.where) - torch.cuda.memory_allocated(self.where)  # and free to us
        return size < (torch.cuda.mem_get_info(self.where)[0] + cached) / 4

    def synchronize(self) -> None:
        torch.get_device_module(self.where).synchronize()

    def random_state(self) -> torch.Tensor:
        return torch.get_rng_state() if self.is_cpu else torch.get_device_module(self.where).get_rng_state(self.where)

    def restore_random_state(self, state: torch.Tensor) -> None:
        if state.shape != self.random_state().shape:
            return  # saved on another kind of device, whose stream cannot be continued here
        if self.is_cpu:
            torch.set_rng_state(state)
        else:
            torch.get_device_module(self.where).set_rng_state(state, self.where)


def available(choice: str) -> list[str]:
    """The devices that `auto`, `cpu`, `mps`, `cuda` or `cuda:N` stands for."""
    if choice == "mps" and not torch.backends.mps.is_available():
        raise InputError("--device mps: PyTorch finds no Apple GPU on this machine. Use --device cpu or auto.")
    if choice in ("cpu", "mps"):
        return [choice]
    gpus, problem = find_gpus()
    if choice == "auto":
        return gpus or ["cpu"]
    if not gpus:
        cause = problem or "PyTorch finds no CUDA GPU on this machine. Use --device cpu or auto."
        raise InputError(f"--device {choice}: {cause}")
    if choice != "cuda" and choice not in gpus:
        raise InputError(f"--device {choice}: this machine has only {', '.join(gpus)}. {problem or ''}".strip())
    return gpus if choice == "cuda" else [choice]


def select(choice: str = "auto") -> Device:
    where = torch.device(available(choice)[0])
    if where.type == "cuda":
        torch.cuda.set_device(where)
        torch.backends.cudnn.benchmark = True
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return Device(where, torch.bfloat16 if native else torch.float16)
    if where.type == "mps":
        return Device(where, torch.float32)
    capabilities = torch.cpu.get_capabilities()
    native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return Device(where, torch.bfloat16 if native else torch.float32)


@cache
def main_memory() -> int:
    """In bytes. It is the whole, not what is free just now, so that a repeated run splits its batches alike."""
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    whole = psutil.virtual_memory().total
    return min(whole, int(limit)) if limit.isdecimal() else whole


def keep_freed_memory() -> None:
    """Stop glibc handing large blocks back to the system, only to fault them in again on the next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


@cache
def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
