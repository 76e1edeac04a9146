"""A model's id follows the code and the weights behind it."""

import hashlib
import selectors
import socket

import huggingface_hub
import pytest

from bench.core.errors import InputError
from bench.core.spec import ModelSpec
from bench.models.build import ON_VGG
from bench.models.sources import code_digests, weights_digest
from bench.models.weights import ON_VGG16, VGG16, weights_file


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("module", "files", "edited"),
    [
        ("net", {"net.py": "import parts"}, "parts.py"),
        ("net", {"net.py": "from parts import block"}, "parts.py"),
        ("net", {"net.py": "def make():\n    import a", "a.py": "import net, b"}, "b.py"),
        ("net", {"net.py": "from lib import blocks"}, "lib/blocks.py"),
        ("net", {"net.py": "import lib.blocks as b", "lib/blocks.py": ""}, "lib/__init__.py"),
        ("net", {"net.py": "import importlib\nimportlib.import_module('parts')"}, "parts.py"),
        ("pkg", {"pkg/__init__.py": "from .inner import *"}, "pkg/inner.py"),
        ("pkg.net", {"pkg/net.py": "from . import parts"}, "pkg/parts.py"),
        ("pkg.net", {"pkg/net.py": ""}, "pkg/__init__.py"),
        ("pkg.deep.net", {"pkg/deep/net.py": "from ..parts import x\nfrom .... import y"}, "pkg/parts.py"),
        ("net", {"net.py": "import shared"}, "on_the_path/shared.py"),
    ],
)
def test_editing_what_a_model_imports_changes_its_digest(tmp_path, monkeypatch, module, files, edited):
    monkeypatch.syspath_prepend(tmp_path / "on_the_path")
    model = ModelSpec(architecture=f"{module}:make")
    write(tmp_path, files | {edited: "WIDTH = 1", "unrelated.py": "a = 1"})
    before = code_digests(model, tmp_path)
    write(tmp_path, {"unrelated.py": "a = 2"})
    assert code_digests(model, tmp_path) == before
    write(tmp_path, {edited: "WIDTH = 2"})
    assert code_digests(model, tmp_path).imports != before.imports


def test_libraries_are_no_part_of_a_models_digest(tmp_path):
    write(tmp_path, {"net.py": (text := "import json, torch.nn, bench.models.unet, not_installed")})
    assert code_digests(ModelSpec(architecture="net:make"), tmp_path) == (
        hashlib.sha256(text.encode()).hexdigest()[:12],
        None,
    )


@pytest.mark.parametrize(
    ("architecture", "encoder", "file"),
    [
        ("fcn8s", None, "vgg16.tv_in1k.safetensors"),
        ("Unet", None, "resnet34.tv_in1k/model.safetensors"),
        ("FPN", "tu-convnext_atto", "timm/convnext_atto.d2_in1k/model.safetensors"),
        ("FPN", "tu-convnext_atto.d2_in1k", "convnext_atto.d2_in1k.safetensors"),
        ("FPN", "mit_b0", "smp-hub/mit_b0.imagenet/model.safetensors"),
    ],
)
def test_the_digest_of_weights_follows_the_models_own_file(tmp_path, architecture, encoder, file):
    model = ModelSpec(architecture=architecture, encoder=encoder, pretrained=True)
    write(tmp_path / "a", {file: "first"})
    write(tmp_path / "b", {file: "first", "resnet18.tv_in1k.safetensors": "another model's"})
    assert weights_digest(model, tmp_path / "a") == weights_digest(model, tmp_path / "b")
    write(tmp_path / "b", {file: "second"})
    assert weights_digest(model, tmp_path / "a") != weights_digest(model, tmp_path / "b")
    with pytest.raises(InputError, match="holds no weights"):
        weights_digest(model, tmp_path / "empty")


def test_a_true_copy_of_the_hubs_weights_is_the_same_model(tmp_path):
    assert set(ON_VGG16) == set(ON_VGG)
    for architecture, repository in (("fcn8s", VGG16), ("Unet", "timm/resnet34.tv_in1k")):
        (tmp_path / f"{repository.removeprefix('timm/')}.safetensors").symlink_to(weights_file(repository, None))
        assert weights_digest(ModelSpec(architecture=architecture, pretrained=True), tmp_path) is None


def test_a_download_gets_a_timeout_that_the_system_can_wait_for(monkeypatch):
    def download(*_, **__):
        with selectors.DefaultSelector() as selector, socket.socket(type=socket.SOCK_DGRAM) as always_ready:
            selector.register(always_ready, selectors.EVENT_WRITE)
            selector.select(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)
        return "downloaded"

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert weights_file("timm/not_in_the_cache", None).name == "downloaded"
