"""What is said of a GPU that cannot be used. PyTorch's answers are stand-ins."""

import warnings

import pytest
import torch

from bench.core.errors import InputError
from bench.train import device, gpus

BUILT_FOR = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "compute_120"]


@pytest.fixture(autouse=True)
def asked_anew():
    gpus.find_gpus.cache_clear()
    yield
    gpus.find_gpus.cache_clear()


@pytest.mark.parametrize(
    ("gpu", "runs"),
    [((6, 1), False), ((7, 0), False), ((7, 5), True), ((8, 9), True), ((11, 0), False), ((13, 0), True)],
)
def test_which_gpus_a_build_has_kernels_for(gpu, runs):
    assert gpus.has_kernels_for(*gpu, BUILT_FOR) == runs


def test_a_gpu_that_is_too_old_is_left_out_and_named(monkeypatch):
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "get_arch_list": lambda: BUILT_FOR,
        "get_device_capability": [(6, 1), (8, 6)].__getitem__,
        "get_device_name": ["GTX 1080", "RTX 3060"].__getitem__,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    assert device.available("auto") == ["cuda:1"]
    with pytest.raises(InputError, match=r"no kernels for the GTX 1080 \(sm_61\)\. Install"):
        device.available("cuda:0")


def test_a_driver_that_is_too_old_is_explained(monkeypatch):
    message = "CUDA initialization: The NVIDIA driver on your system is too old (found version 11040). Please update."
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(warnings.warn(message, stacklevel=1)))
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    assert device.available("auto") == ["cpu"]
    with pytest.raises(InputError, match=r"too old \(found version 11040\)\. Update NVIDIA's driver"):
        device.available("cuda")


def test_a_build_without_cuda_is_explained_only_beside_a_driver(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    for tool, is_explained in ((None, False), ("nvidia-smi", True)):
        gpus.find_gpus.cache_clear()
        monkeypatch.setattr(gpus.shutil, "which", lambda _, tool=tool: tool)
        assert ("has no CUDA" in (gpus.find_gpus().problem or "")) == is_explained


def test_mps_is_used_only_on_request(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert device.select("mps").description == "Apple's GPU, float32" and "mps" not in device.available("auto")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(InputError, match="no Apple GPU"):
        device.select("mps")
