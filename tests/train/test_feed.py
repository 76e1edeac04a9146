"""Epochs of a set length, random crops, and a frozen encoder's features."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import scene
from trainings import CPU, training_of

from bench.core.files import bytes_under
from bench.core.spec import VOID, Recipe
from bench.data.cache import Contents, Decoded
from bench.data.shelf import Shelf
from bench.models.build import Sources, build
from bench.models.catalogue import BUILT_IN
from bench.tasks.semantic.augment import Augment, draw_transforms
from bench.train import resume
from bench.train.crops import Cropper
from bench.train.features import FeatureCache
from bench.train.feed import Batch, Draw, Feed
from bench.train.order import order_of_epoch


def drawn(images, epochs, **recipe):
    rng = np.random.default_rng(0)
    return [order_of_epoch(images, Recipe(**recipe), (0, 0), epoch, rng) for epoch in range(epochs)]


@given(st.integers(1, 40), st.integers(1, 60))
def test_epochs_of_any_length_use_all_images_equally(images, length):
    counts = np.bincount(np.concatenate([order.positions for order in drawn(images, 7, epoch_images=length)]))
    assert counts.sum() == 7 * length and counts.max() <= -(-7 * length // images)


def test_images_join_gradually_until_all_have():
    orders = drawn(500, 40, epoch_images=100, first_images=24)
    seen = [len(set(np.concatenate([order.positions for order in orders[:n]]))) for n in (1, 10, 40)]
    assert seen[0] < 45 and 150 < seen[1] < 250 and seen[2] == 500
    assert all(order.positions.max() < order.in_use for order in orders)


def specks(rare_share):
    """Eight images of two tiles. One tile has a speck of class 1, and the lower half of each is padding."""
    labels = np.zeros((16, 128, 128), np.int16)
    labels[:, 64:], labels[5, 10:12, 100:102] = VOID, 1
    amounts = np.array([[(pair == label).sum() for label in (0, 1)] for pair in labels.reshape(8, -1)])
    images = np.where(labels == 1, 255, 0).astype(np.uint8)[..., None]
    cropper = Cropper(labels.__getitem__, Contents(np.arange(0, 17, 2), amounts), (16, 16), rare_share)
    feed = Feed(Decoded(images, labels), range(16), CPU, cropper=cropper)
    batches = list(feed.batches([Draw(np.arange(16), 16, [seed]) for seed in range(25)]))
    return torch.cat([batch.images for batch in batches]), torch.cat([batch.labels for batch in batches])


@pytest.mark.parametrize("rare_share", [0, 0.33])
def test_crops_come_round_rare_classes_as_often_as_asked_and_avoid_padding(rare_share):
    images, labels = specks(rare_share)
    assert labels.shape == (400, 16, 16) and torch.equal(images[:, 0] == 255, labels == 1)
    assert (labels == 1).flatten(1).any(1).float().mean() == pytest.approx(rare_share, abs=0.06)
    assert (labels != VOID).flatten(1).any(1).all()
    places = Counter(tuple(torch.nonzero(crop == 1)[0].tolist()) for crop in labels if (crop == 1).any())
    assert not rare_share or len(places) > 30


def test_labels_and_features_of_other_resolutions_move_with_the_image():
    ramp = torch.arange(96.0).expand(8, 1, 64, 96)  # each value is its own column, in the labels' pixels
    images, features = (torch.nn.functional.avg_pool2d(ramp, step) for step in (2, 8))
    transforms = torch.tensor(draw_transforms(8, Recipe(scale=(1.2, 1.5)), np.random.default_rng(0)))
    batch = Augment(CPU.where, 1, loss_stride=4)(Batch(images, ramp[:, 0].short(), features=features), transforms)
    inner = (..., slice(1, -1), slice(1, -1))
    pooled = torch.nn.functional.avg_pool2d(batch.images, 4)
    assert batch.labels.shape == (8, 8, 12)
    torch.testing.assert_close(batch.labels[:, None].float()[inner], pooled[inner], atol=0.51, rtol=0)
    torch.testing.assert_close(batch.features[inner], pooled[inner], atol=0.01, rtol=0)


def frozen_run(folder, most_bytes):
    torch.manual_seed(0)
    model = build(BUILT_IN["dinov2_frozen"].spec, 3, (28, 42), Sources())
    run, encoded = training_of(model, Recipe(epochs=2, batch_size=3, loss_stride=2)), []
    model.network.encoder.patch_embed.register_forward_hook(lambda _, inputs, __: encoded.append(len(inputs[0])))
    images = np.stack([scene(seed, (28, 42)) for seed in range(8)])
    arrays, cache = Decoded(images, (images[..., 0] // 86).astype(np.int16)), Shelf(folder / "shelf", most_bytes)
    train, val = (Feed(arrays, rows, CPU, features=FeatureCache(model, cache, CPU)) for rows in (range(6), (6, 7)))
    return run, [epoch.train_loss for epoch in run.fit(train, val)], sum(encoded)


def test_features_are_computed_once_and_the_caches_bound_changes_no_result(tmp_path):
    run, losses, encoded = frozen_run(tmp_path / "roomy", 1e9)
    _, bounded_losses, bounded_encoded = frozen_run(tmp_path / "small", 15_000)
    assert encoded == 8 and 8 < bounded_encoded < 16 and 0 < bytes_under(tmp_path / "small") <= 15_000
    assert bounded_losses == pytest.approx(losses, rel=1e-3)
    resume.save(run, tmp_path / "state")
    assert (tmp_path / "state").stat().st_size < 10e6  # the encoder alone has 66 MB


def test_new_images_are_encoded_in_full_batches_and_keep_their_own_features(tmp_path):
    model, encoded = build(BUILT_IN["dinov2_frozen"].spec, 3, (28, 42), Sources()), []
    model.network.encoder.patch_embed.register_forward_hook(lambda _, inputs, __: encoded.append(len(inputs[0])))
    images = np.stack([scene(seed, (28, 42)) for seed in range(7)])
    cache = FeatureCache(model, Shelf(tmp_path / "shelf", 1e9), CPU)
    feed = Feed(Decoded(images, images[..., 0]), range(6, 0, -1), CPU, features=cache)
    batches = list(feed.batches([Draw(np.array(each)) for each in ([0, 1, 2], [3, 0, 1], [2, 4, 0], [1, 3, 5])]))
    assert encoded == [3, 3]
    for batch in batches:
        torch.testing.assert_close(batch.features, model.encode(batch.images), atol=0.02, rtol=0.01)


def test_a_shelf_makes_room_from_older_shelves_only_and_survives_damage(tmp_path):
    Shelf(tmp_path / "old", 9000).put("a", np.zeros(800))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("x" * 9000)
    shelf = Shelf(tmp_path / "new", 9000)
    shelf.put("a", np.arange(800))
    assert shelf.get("a").tolist() == list(range(800))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine", "new"]
    (tmp_path / "new/a.npy").write_bytes((tmp_path / "new/a.npy").read_bytes()[:-8])
    assert shelf.get("a") is None
