"""The CUDA branches of every task and built-in model, without a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from meta_gpu import MetaGpu, MixedDevices, WaitInAStep, meta_gpu
from support import photo
from toys import Toy
from trainings import built_in_training, feeds, training_of

from bench.core.spec import MASK_RCNN, MAX_CLASSES, VOID, Limit, Recipe
from bench.data.shelf import Shelf
from bench.models.catalogue import BUILT_IN
from bench.train import resume
from bench.train.checkpoint import Stored
from bench.train.features import FeatureCache

SIZE, RECIPE = (32, 64), Recipe(epochs=2, batch_size=2)
DETECTORS = [name for name, model in BUILT_IN.items() if model.spec.architecture == MASK_RCNN]
CASES = [
    *((name, "semantic") for name in BUILT_IN if name not in DETECTORS),
    *((name, "instance") for name in (*DETECTORS, "lean_convnext")),
    *((name, "panoptic") for name in ("mask_rcnn", "unet_small", "dinov2_frozen")),
]


def data_for(task, gpu):
    images, classes = np.stack([photo(seed, SIZE) for seed in range(2)]), np.ones((2, *SIZE), np.int16)
    objects = np.full_like(classes, VOID)
    objects[:, 8:16, 8:16] = MAX_CLASSES + 1
    labels = classes if task == "semantic" else np.stack([classes, objects], -1).astype(np.int32)
    return feeds((images, labels), range(2), range(2), where=gpu)


@pytest.fixture
def shapes_only(monkeypatch):
    """Saved state keeps its names and shapes, but no file is written: VGG's would be 2.7 GB."""
    files = {}

    def write(file, kind, tensors, details):
        on_the_host = {name: torch.ones((), dtype=t.dtype).expand(t.shape) for name, t in tensors.items()}
        files[file] = Stored(on_the_host, details, 2)

    monkeypatch.setattr(resume, "write_tensors", write)
    monkeypatch.setattr(resume, "read_tensors", lambda file, kind: files[file])


@pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
@pytest.mark.parametrize(("name", "task"), CASES)
def test_it_fits_validates_resumes_and_predicts(name, task, tmp_path, shapes_only):
    gpu = MetaGpu()
    # Mask R-CNN's tensors have a row for each object, so it has to count them.
    with meta_gpu(steps_may_wait=name in DETECTORS):
        run, data = built_in_training(name, task, gpu, RECIPE, SIZE), data_for(task, gpu)
        if run.model.has_frozen_encoder:
            data = [replace(feed, features=FeatureCache(run.model, Shelf(tmp_path / "f", 1e9), gpu)) for feed in data]
        epochs = list(run.fit(*data, limit=Limit(steps=1)))
        resume.save(run, tmp_path)
        run.optimizer.state.clear()
        resume.restore(run, tmp_path)
        epochs += run.fit(*data)
        [labelled] = run.learner.predict(run.scored_model, [photo(0, (50, 70))])
        picture = run.learner.picture(run.scored_model, next(data[1].in_order(1)))
    assert [epoch.epoch for epoch in epochs] == [1, 2] and labelled.shape == (50, 70) and picture
    assert data[0].resident and all(weight.is_meta for weight in run.best_weights.values())


def fit_a_toy(change=lambda scores: scores, has_room=True, **recipe):
    gpu, network = MetaGpu(has_room), Toy(3)
    network.register_forward_hook(lambda _, __, scores: change(scores))
    with meta_gpu() as rules:
        run = training_of(network, RECIPE.changed(recipe), gpu)
        list(run.fit(*data_for("semantic", gpu)))
    return run, rules


def test_streamed_data_makes_the_host_wait_no_more_for_more_steps():
    (short, few), (long, many) = (fit_a_toy(has_room=False, epoch_images=images) for images in (2, 12))
    assert (short.position.steps, long.position.steps) == (2, 12) and few.waits == many.waits


@pytest.mark.parametrize(
    ("fault", "change"),
    [
        (MixedDevices, lambda scores: scores + torch.ones(3, 1, 1)),
        (WaitInAStep, lambda scores: scores / scores.max().item()),
        (WaitInAStep, lambda scores: scores if scores.isfinite().all() else None),
        (WaitInAStep, lambda scores: scores + scores[scores > 0].mean()),
        (WaitInAStep, lambda scores: scores + torch.ones(3, 1, 1).to(scores.device)),
    ],
)
def test_a_planted_fault_is_caught(fault, change):
    with pytest.raises(fault):
        fit_a_toy(change)
