"""What each revision of the code computes, and the ids of format 1.

Pins are looked up by revision. When a change moves one, raise that number in bench/core/revisions.py and pin the new
values under it. Never edit the values under an old number.
"""

import shutil
import zlib

import numpy as np
import pytest
import torch
from support import FIXTURES, SEMANTIC, former_settings, read
from torch import nn
from trainings import feeds, training_of

import bench
from bench.core import revisions
from bench.core.spec import Recipe
from bench.data.cache import Cache
from bench.models.build import Sources, build
from bench.models.catalogue import BUILT_IN
from bench.store.history import Store
from bench.store.project import Project
from bench.study.searches import ladder
from bench.study.searches.tpe import FIRST_RATES


@pytest.fixture(scope="module")
def decoded(tmp_path_factory):
    dataset = read(FIXTURES / "format-1/data", size="32x48")
    cache = Cache.of(dataset, tmp_path_factory.mktemp("decoded"))
    cache.build(dataset, SEMANTIC.encode)
    return dataset, cache


def test_decoding(decoded):
    dataset, cache = decoded
    pinned = {1: ["6f8e7a04e5a8", 3975929865, 324326921]}
    assert [dataset.fingerprint, *(zlib.crc32(array.tobytes()) for array in cache.open())] == pinned[revisions.DECODING]


# Training and validation loss in each epoch.
CURVES = {
    "focal_dice": {
        1: [
            [1.090582, 0.825205, 0.720434, 0.649528, 0.581365],
            [0.847586, 0.697778, 0.675781, 0.617686, 0.546511],
        ]
    },
    "cross_entropy": {
        1: [
            [1.834684, 1.402946, 1.231114, 1.098309, 0.927526],
            [1.439251, 1.164485, 1.135116, 1.010507, 0.833220],
        ]
    },
}


@pytest.mark.parametrize("loss", CURVES)
def test_the_seeded_loss_curve(decoded, loss):
    """The network has no kinks, so processors and thread counts differ by rounding alone: about 1e-6."""
    dataset, cache = decoded
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.GELU(), nn.Conv2d(8, 6, 1))
    stated = {"epochs": 5, "batch_size": 2, "lr": 0.02, "weight_decay": 0.1, "flip": "both", "scale": (0.7, 1.3)}
    training = training_of(network, Recipe.from_stored(stated | {"loss": loss}), classes=6)
    train, val = feeds(cache.open(), *(cache.rows_of(dataset.indices(split)) for split in ("train", "val")))
    curve = [(epoch.train_loss, epoch.val_loss) for epoch in training.fit(train, val)]
    np.testing.assert_allclose(np.transpose(curve), CURVES[loss][revisions.TRAINING], rtol=1e-4)


def test_the_rates_that_searches_try():
    tried = []
    while (rung := ladder.next_rung(tried, 9 - len(tried))) is not None:
        tried.append(ladder.Tried(rung, 0.9 - 0.02 * abs(rung + 3.4), True))
    pinned = {2: [1e-3, 3e-3, 1e-2, -1, 0, -2, -3, -5, -4, -3, -4]}
    assert [*FIRST_RATES, *(trial.rung for trial in tried)] == pinned[revisions.SEARCH]


# Parameters, the spread of the scores, and one score, for a model of each built-in architecture.
NETWORKS = {
    "unet_small": {1: (1_942_611, 0.0729951, -0.113459)},
    "up_transposed": {1: (306_435, 0.068931, -0.215632)},
    "conv_vgg": {1: (134_272_835, 0.0247899, 0.100414)},
    "bilinear_vgg": {1: (134_272_835, 0.0237104, 0.0980065)},
    "window_vgg": {1: (134_272_835, 0.0496431, 0.144174)},
    "fcn32s": {1: (134_309_699, 0.0212586, 0.078099)},
    "fcn16s": {1: (134_283_734, 0.0197099, 0.0703001)},
    "fcn8s": {1: (134_277_737, 0.0195735, 0.0659502)},
    "lean_mobilenet": {1: (1_356_099, 1.17813, -1.98979)},
    "dinov2_frozen": {1: (17_011_763, 0.0481319, -0.0347482)},
    "resnet34_unet": {1: (24_436_659, 4.69093, -3.71351)},
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_seeded_network(name):
    spec = BUILT_IN[name].spec
    torch.manual_seed(0)
    model = build(spec, 3, (64, 64), Sources()).eval()
    with torch.no_grad():
        scores = model(torch.arange(3 * 64 * 64.0).remainder(251).view(1, 3, 64, 64))
    parameters, *outputs = NETWORKS[name][revisions.ARCHITECTURES.get(spec.architecture, revisions.OTHER_ARCHITECTURES)]
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters
    assert [scores.std().item(), scores[0, 0, 9, 20].item()] == pytest.approx(outputs, rel=1e-3)


def test_a_format_1_study_comes_to_the_ids_that_it_stored(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "format-1", tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(revisions, "SEARCH", 1)
    settings = former_settings() | {"recipe.batch_size": 2, "search.model_trials": 3}  # as its file has them
    found = bench.run_study(tmp_path / "stored.toml", out=tmp_path, settings=settings)
    assert found.runs.run.tolist() == ["tiny-919dc4d2bbcb", "tiny-32bd6f87895f"]
    assert set(found.trials.search) == {"stored/search/tiny-5b8d2dd6b544", "stored/rate/tiny-9737b3024939"}
    store = Store(Project.at(tmp_path))
    assert [comparison.id for comparison in store.comparisons()] == ["6f6350709f97"]
    assert store.entries("6f6350709f97")["tiny"].cost == "ca1a17d085d9"
