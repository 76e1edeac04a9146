"""Checkpoints that are damaged, or that say what is not so."""

import json

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import card_for

import bench
from bench.core.errors import InputError
from bench.core.spec import ModelSpec
from bench.models.build import Sources, build
from bench.train.checkpoint import save_model, write_tensors
from bench.train.stored_model import load_model

TINY = ModelSpec(architecture="classic_unet", options={"width": 2})


def saved(folder, **changes):
    details = card_for(TINY).model_dump(mode="json") | changes
    weights = build(TINY, 3, (32, 32), Sources()).state_dict()
    write_tensors(file := folder / "model.safetensors", "model", weights, details)
    return file


def test_the_checksum_covers_the_card(tmp_path):
    file = saved(tmp_path)
    with safe_open(file, "pt") as stored:
        header = json.loads(stored.metadata()["segbench"])
    header["details"]["size"] = [64, 64]
    save_file(load_file(file), edited := tmp_path / "edited.safetensors", {"segbench": json.dumps(header)})
    with pytest.raises(InputError, match="checksum"):
        load_model(edited)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"size": [12000, 12000]}, "between 1 and 4,096"),
        ({"encoding": {"kind": "grey"}}, "encoding.classes: Field required"),
        ({"model": {"architecture": "classic_unet", "options": {"depth": 3}}}, "depth"),
        ({"model": {"architecture": "classic_unet", "options": {"width": 4}}}, "does not fit"),
    ],
)
def test_a_wrong_card_is_explained(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_model(saved(tmp_path, **changes))


def test_a_tiny_file_cannot_have_a_huge_model_built(tmp_path):
    save_model(file := tmp_path / "m", card_for(TINY.model_copy(update={"options": {"width": 1024}})), {})
    with pytest.raises(InputError, match="far more weights than the file holds"):
        load_model(file)


@pytest.mark.parametrize("encoder", ["mobilenet_v2", "tu-mobilenetv3_small_050"])
def test_loading_never_asks_the_hub(encoder, tmp_path, monkeypatch):
    model = ModelSpec(architecture="FPN", encoder=encoder)
    weights = build(model, 3, (32, 32), Sources()).state_dict()
    asking = model.model_copy(update={"options": {"encoder_weights": "imagenet"}})
    save_model(file := tmp_path / "m", card_for(asking), weights)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    torch.testing.assert_close(load_model(file)[0].state_dict(), weights)


@pytest.mark.parametrize("image", [np.zeros((8, 8, 3)), np.zeros(8, np.uint8), np.zeros((0, 8, 3), np.uint8), None])
def test_what_is_no_image_is_refused(image, tmp_path):
    with pytest.raises(InputError, match="Cannot read the image"):
        bench.load_model(saved(tmp_path), device="cpu").predict(image)
