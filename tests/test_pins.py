"""What format 1 computed. A change that moves one of these needs a new revision number, and then a new pin."""

import shutil
import zlib

import numpy as np
import pytest
import torch
from support import ROOT, read, segbench
from torch import nn

import bench
from bench.data.cache import Cache
from bench.device import Device
from bench.models.build import Segmenter, Sources, build
from bench.models.catalogue import BUILT_IN
from bench.spec import ModelSpec, Recipe, RunSpec
from bench.train.feed import Feed
from bench.train.loop import Training

FIXTURES = ROOT / "tests/fixtures"
CPU = Device(torch.device("cpu"), torch.float32)


@pytest.fixture(scope="module")
def decoded(tmp_path_factory):
    dataset = read(FIXTURES / "format-1/data", size="32x48")
    cache = Cache.of(dataset, tmp_path_factory.mktemp("decoded"))
    cache.build(dataset)
    return dataset, cache


def test_decoding(decoded):
    dataset, cache = decoded
    assert dataset.fingerprint == "6f8e7a04e5a8"
    assert [zlib.crc32(array.tobytes()) for array in cache.open()] == [3975929865, 324326921]


# Training and validation loss in each epoch.
CURVES = {
    "focal_dice": [
        [1.090582, 0.825205, 0.720434, 0.649528, 0.581365],
        [0.847586, 0.697778, 0.675781, 0.617686, 0.546511],
    ],
    "cross_entropy": [
        [1.834684, 1.402946, 1.231114, 1.098309, 0.927526],
        [1.439251, 1.164485, 1.135116, 1.010507, 0.833220],
    ],
}


@pytest.mark.parametrize("loss", CURVES)
def test_the_seeded_loss_curve(decoded, loss):
    """The network has no kinks, so processors and thread counts differ by rounding alone: about 1e-6."""
    dataset, cache = decoded
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.GELU(), nn.Conv2d(8, 6, 1))
    recipe = Recipe(epochs=5, batch_size=2, lr=0.02, weight_decay=0.1, loss=loss, flip="both", scale=(0.7, 1.3))
    training = Training(
        RunSpec(name="a", model=ModelSpec(architecture="a"), recipe=recipe, data=""), Segmenter(network, 1), 6, CPU
    )
    train, val = (cache.rows_of(dataset.indices(split)) for split in ("train", "val"))
    curve = [(epoch.train_loss, epoch.val_loss) for epoch in training.fit(Feed(*cache.open(), CPU), train, val)]
    np.testing.assert_allclose(np.transpose(curve), CURVES[loss], rtol=1e-4)


# Parameters, the spread of the scores, and one score, for a model of each built-in architecture.
NETWORKS = {
    "unet_small": (1_942_611, 0.0729951, -0.113459),
    "up_transposed": (306_435, 0.068931, -0.215632),
    "conv_vgg": (134_272_835, 0.0247899, 0.100414),
    "bilinear_vgg": (134_272_835, 0.0237104, 0.0980065),
    "window_vgg": (134_272_835, 0.0496431, 0.144174),
    "fcn32s": (134_309_699, 0.0212586, 0.078099),
    "fcn16s": (134_283_734, 0.0197099, 0.0703001),
    "fcn8s": (134_277_737, 0.0195735, 0.0659502),
    "resnet34_unet": (24_436_659, 4.69093, -3.71351),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_seeded_network(name):
    torch.manual_seed(0)
    model = build(BUILT_IN[name][0], 3, (64, 64), Sources()).eval()
    with torch.no_grad():
        scores = model(torch.arange(3 * 64 * 64.0).remainder(251).view(1, 3, 64, 64))
    parameters, *outputs = NETWORKS[name]
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters
    assert [scores.std().item(), scores[0, 0, 9, 20].item()] == pytest.approx(outputs, rel=1e-3)


def test_a_format_1_study_comes_to_the_ids_that_it_stored(tmp_path):
    shutil.copytree(FIXTURES / "format-1", tmp_path, dirs_exist_ok=True)
    assert "already trained" in segbench("--study", "stored.toml", cwd=tmp_path).stderr
    found = bench.load_results("stored", out=tmp_path)
    assert found.runs.run.tolist() == ["tiny-919dc4d2bbcb", "tiny-32bd6f87895f"]
    assert set(found.trials.search) == {"stored/search/tiny-5b8d2dd6b544", "stored/rate/tiny-9737b3024939"}
    assert [comparison.id for comparison in found._store.comparisons()] == ["6f6350709f97"]
    assert [entry.cost for entry in found._store.entries("6f6350709f97")] == ["ca1a17d085d9"]
