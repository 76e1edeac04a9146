"""Tiles neither cut nor double objects, given a model that sees each tile without error."""

import numpy as np
import pytest
import torch
from scenes import ellipse, whole
from support import card_for

from bench.core.spec import ModelSpec, ObjectSizes
from bench.data.masks.patches import patches_by_value
from bench.tasks.objects.predictor import ObjectPredictor
from bench.tasks.objects.sighting import Sighting, SoftObject
from bench.train import device

SHAPE = (150, 210)


class ReadsIdsFromRed:
    def sight(self, model, images, features=None):
        ids = [np.where(image[1] == 255, image[0], 0).astype(int) for image in images.cpu().numpy()]
        return [Sighting([self.seen(patch) for _, patch in patches_by_value(own)], None) for own in ids]

    def seen(self, patch):
        return SoftObject(1, 0.9, patch.box, patch.inside.astype(np.float32))


def predictor(tile):
    sizes = ObjectSizes(small_side=4, usual_side=8, large_side=16, usual_count=5)
    card = card_for(ModelSpec(architecture="classic_unet"), 2, (48, 64), task="instance", objects=sizes)
    model = torch.nn.Module()
    model.register_buffer("threshold", torch.tensor(0.5))
    made = ObjectPredictor(model, card, device.select(), tile)
    made.method = ReadsIdsFromRed()
    return made


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("largest", [6, 15, 60], ids=["within the overlap", "beyond it", "beyond a tile"])
def test_each_object_comes_back_once_and_whole(seed, largest):
    rng, ids = np.random.default_rng(seed), np.zeros(SHAPE, np.uint8)
    for number in range(1, 120):
        inside = ellipse(*rng.uniform((0, 0), SHAPE), *rng.uniform(2, largest, 2), SHAPE)
        ids[inside & (not ids[inside].any())] = number
    scene = predictor(tile=True).predict(np.stack([ids, np.full_like(ids, 255), ids], -1))
    expected = sorted((ids == number).tobytes() for number in np.unique(ids)[1:])
    assert len(scene.objects) == len(expected)
    assert sorted(whole(found, SHAPE).tobytes() for found in scene.objects) == expected
