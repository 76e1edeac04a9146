"""The loop, on the CPU and on a GPU where there is one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import stripes
from toys import Toy

from bench import device, metrics
from bench.errors import InputError
from bench.models.build import Segmenter
from bench.spec import VOID, ModelSpec, Recipe, RunSpec
from bench.train import resume
from bench.train.augment import Augment, draw_transforms
from bench.train.feed import Feed
from bench.train.loop import Diverged, Training

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
CPU = device.Device(torch.device("cpu"), torch.float32)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu), pytest.param("cuda-float16", marks=needs_gpu)])
def where(request):
    chosen = device.select(request.param.partition("-")[0])
    return replace(chosen, dtype=torch.float16) if "float16" in request.param else chosen


def training(where, network=None, classes=3, **recipe):
    torch.manual_seed(0)
    spec = RunSpec(name="toy", model=ModelSpec(architecture="toy"), recipe=Recipe(**{"lr": 0.02} | recipe), data="")
    return Training(spec, Segmenter(network or Toy(classes), 1), classes, where)


def arrays(count=12):
    labels = np.kron(np.random.default_rng(0).integers(3, size=(count, 4, 4)), np.ones((8, 8))).astype(np.int16)
    return (255 * np.eye(3)[labels]).astype(np.uint8), labels


def test_it_learns(where):
    epochs = list(training(where, epochs=12, batch_size=4).fit(Feed(*arrays(), where), range(8), range(8, 12)))
    assert [epoch.epoch for epoch in epochs] == list(range(1, 13))
    assert epochs[-1].val_miou > 0.9 and epochs[-1].train_loss < epochs[0].train_loss / 2


def test_five_images_in_batches_of_four_are_all_scored(where):
    run, feed = training(where, epochs=1, batch_size=4), Feed(*arrays(5), where)
    assert len(list(run.fit(feed, range(5), range(5)))) == 1
    assert run.validate(feed, np.arange(5))[1].sum() == 5 * 32 * 32


@pytest.mark.parametrize("batch_size", [1, 2])
def test_validation_scores_are_over_the_whole_split(batch_size):
    truth, predicted = np.array([[0, 0, 1, 1], [0, 0, 0, 0]]), np.array([[0, 0, 1, 1], [0, 0, 0, 1]])
    read_off_the_image = torch.nn.Conv2d(3, 2, 1, bias=False)
    read_off_the_image.weight.data = torch.eye(2, 3)[..., None, None]
    feed = Feed((255 * np.eye(3)[predicted[:, None]]).astype(np.uint8), truth[:, None].astype(np.int16), CPU)
    scores = metrics.scores(training(CPU, read_off_the_image, 2, batch_size=batch_size).validate(feed, np.arange(2))[1])
    assert (scores["miou"], scores["dice"]) == pytest.approx((0.75, 0.8545), abs=1e-4)


def test_running_statistics_start_from_the_data_and_end_at_the_layers_own_momentum():
    run, (images, labels) = training(CPU, torch.nn.BatchNorm2d(3)), next(Feed(*arrays(), CPU).batches([np.arange(4)]))
    run.step(images, labels)
    inputs = ((images - run.model.mean) / run.model.std).double()
    # One thread adds a channel's values one by one in float32, and each addition may round by half an epsilon.
    rounding = inputs[:, 0].numel() * torch.finfo(torch.float32).eps / 2 * inputs.abs().mean().item()
    torch.testing.assert_close(run.model.network.running_mean.double(), inputs.mean((0, 2, 3)), atol=rounding, rtol=0)
    run.position.steps = 100
    run.step(images, labels)
    assert run.model.network.momentum == 0.1


def test_a_void_batch_leaves_the_epoch_finite(where):
    images, labels = arrays(3)
    labels[0] = VOID
    (epoch,) = training(where, epochs=1, batch_size=1).fit(Feed(images, labels, where), range(3), range(3))
    assert np.isfinite([epoch.train_loss, epoch.val_loss, epoch.val_dice]).all()


def test_a_nan_loss_ends_the_run_in_that_epoch(where):
    run = training(where, Toy(3, fault="nan"), batch_size=2)
    with pytest.raises(Diverged, match="epoch 1"):
        next(run.fit(Feed(*arrays(), where), range(12), range(12)))
    assert run.position.steps == (6 if where.is_cuda else 2)


def test_a_plateau_halves_the_rate_and_then_stops_the_run():
    frozen = training(CPU, torch.nn.Conv2d(3, 3, 1), lr=1e-12)
    frozen.plateau.eps = 0
    epochs = list(frozen.fit(Feed(*arrays(2), CPU), range(2), range(2)))
    assert [round(epoch.lr / 1e-12, 3) for epoch in epochs] == [1] * 7 + [0.5] * 6 + [0.25] * 3


def test_the_best_weights_are_kept_not_the_last():
    run, (images, labels) = training(CPU, epochs=8, batch_size=4), arrays()
    labels[8:] = (labels[8:] + 1) % 3  # the better it learns, the worse it validates
    feed = Feed(images, labels, CPU)
    dice = [epoch.val_dice for epoch in run.fit(feed, range(8), range(8, 12))]
    run.scored_model.load_state_dict(run.best_weights)
    assert metrics.scores(run.validate(feed, np.arange(8, 12))[1])["dice"] == max(dice) > dice[-1]


@pytest.mark.parametrize("stop_at", [1, 6, 11])
def test_a_resumed_run_equals_an_uninterrupted_one(where, stop_at, tmp_path):
    feed, file = Feed(*arrays(), where), tmp_path / "state"
    recipe = {"epochs": 7, "batch_size": 3, "plateau_patience": 0, "lr": 0.3}
    whole = training(where, **recipe)

    def save_once(_):
        if whole.position.steps == stop_at:
            resume.save(whole, file)

    expected = [replace(epoch, seconds=0) for epoch in whole.fit(feed, range(8), range(8, 12), save_once)]
    second = training(where, **recipe)
    resume.restore(second, file)
    rest = [replace(epoch, seconds=0) for epoch in second.fit(feed, range(8), range(8, 12))]
    assert len(rest) == 7 - (stop_at - 1) // 3
    if where.is_cuda:  # its kernels are not deterministic
        assert rest[0].train_loss == pytest.approx(expected[-len(rest)].train_loss, rel=0.05)
    else:
        assert rest == expected[-len(rest) :]
        torch.testing.assert_close(second.best_weights, whole.best_weights, rtol=0, atol=0)


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:], lambda b: b""])
def test_damaged_state_is_noticed(damage, tmp_path):
    resume.save(training(CPU), file := tmp_path / "state")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        resume.restore(training(CPU), file)


def test_augmentation_keeps_labels_on_their_pixels_and_pads_with_void(where):
    labels = torch.tensor(np.stack([stripes([0, 10, 0, 10], (32, 48), np.int16)] * 16), device=where.where)
    transforms = draw_transforms(16, Recipe(scale=(0.5, 1.3), flip="both"), np.random.default_rng(0))
    images = (25.0 * labels)[:, None].repeat(1, 3, 1, 1)
    images, moved = Augment(where.where)(images, labels, torch.tensor(transforms, device=where.where))
    assert moved.unique().tolist() == [VOID, 0, 10]
    assert ((images[:, 0] > 125) == (moved == 10))[moved != VOID].float().mean() > 0.999
    assert set(np.sign(transforms[:, 1, 0])) == {-1, 1}


@needs_gpu
def test_a_dataset_too_large_for_the_gpu_streams_the_same_batches():
    resident, streamed = (Feed(*arrays(), device.select("cuda")) for _ in range(2))
    streamed.resident = []
    rows = [np.array([3, 1]), np.array([7])]
    torch.testing.assert_close(list(resident.batches(rows)), list(streamed.batches(rows)))


@needs_gpu
def test_a_step_does_not_wait_for_the_gpu():
    gpu = device.select("cuda")
    run, batch = training(gpu), next(Feed(*arrays(), gpu).batches([np.arange(4)]))
    transforms = torch.tensor(draw_transforms(4, Recipe(), np.random.default_rng(0)), device=gpu.where)
    run.step(*batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        run.step(*run.augment(*batch, transforms))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert run.position.steps == 2
