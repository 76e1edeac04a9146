"""Which GPUs PyTorch can use, and why it cannot use one that is there."""

import re
import shutil
import warnings
from functools import cache
from typing import NamedTuple

import torch

OTHER_BUILDS = "https://pytorch.org/get-started/locally/"


class Gpus(NamedTuple):
    usable: list[str]
    problem: str | None = None  # with the others, as a cause and its fix


@cache
def find_gpus() -> Gpus:
    with warnings.catch_warnings(record=True, action="always") as warned:  # PyTorch gives its reason only so
        is_available = torch.cuda.is_available()
    if not is_available:
        return Gpus([], _why_unavailable([str(warning.message) for warning in warned]))
    usable, problem = [], None
    for index in range(torch.cuda.device_count()):
        with warnings.catch_warnings(action="ignore"):
            major, minor = torch.cuda.get_device_capability(index)
        if torch.version.hip or has_kernels_for(major, minor, torch.cuda.get_arch_list()):
            usable.append(f"cuda:{index}")
        else:
            problem = (
                f"This build of PyTorch, for CUDA {torch.version.cuda}, has no kernels for the "
                f"{torch.cuda.get_device_name(index)} (sm_{major}{minor}). Install one that has: {OTHER_BUILDS}"
            )
    return Gpus(usable, problem)


def has_kernels_for(major: int, minor: int, architectures: list[str]) -> bool:
    """Machine code (`sm`) runs on later GPUs of its generation, and PTX (`compute`) on all later ones."""
    found = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    return any(
        (int(built_major), int(built_minor)) <= (major, minor) and (kind == "compute" or int(built_major) == major)
        for kind, built_major, built_minor in found
    )


def _why_unavailable(warned: list[str]) -> str | None:
    if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
        return f"This machine has NVIDIA's driver, but this build of PyTorch has no CUDA. Install one: {OTHER_BUILDS}"
    if not warned:
        return None
    cause = warned[0].removeprefix("CUDA initialization: ").partition(". ")[0]
    return (
        f"CUDA {torch.version.cuda} does not start: {cause}. Update NVIDIA's driver, or install a build of PyTorch "
        f"for an older CUDA: {OTHER_BUILDS}"
    )
