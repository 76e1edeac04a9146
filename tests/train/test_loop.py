"""The loop, on the CPU and on a GPU where there is one."""

import itertools
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import SEMANTIC, stripes
from toys import Toy
from trainings import CPU, arrays, feeds, training_of

from bench.core.errors import InputError
from bench.core.spec import VOID, Limit, Recipe
from bench.tasks.semantic.augment import Augment, draw_transforms
from bench.tasks.semantic.learner import SemanticLearner
from bench.train import device, resume
from bench.train.feed import Batch, Draw
from bench.train.learner import Validation
from bench.train.loop import Diverged
from bench.train.optimizer import ParameterGroup

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu), pytest.param("cuda-float16", marks=needs_gpu)])
def where(request):
    chosen = device.select(request.param.partition("-")[0])
    return replace(chosen, dtype=torch.float16) if "float16" in request.param else chosen


def training(where, network=None, classes=3, learner=SEMANTIC.learner, **recipe):
    torch.manual_seed(0)
    return training_of(network or Toy(classes), Recipe(**{"lr": 0.02} | recipe), where, classes, learner)


class TwoRates(SemanticLearner):
    def parameter_groups(self, model):
        *early, weight, bias = model.parameters()
        return [ParameterGroup(early), ParameterGroup([weight, bias], lr_factor=0.1)]


def jaccard_score(truth, predicted):
    return np.mean(
        [((truth == c) & (predicted == c)).sum() / ((truth == c) | (predicted == c)).sum() for c in range(3)]
    )


def test_it_learns(where):
    epochs = list(training(where, epochs=12, batch_size=4).fit(*feeds(arrays(), range(8), range(8, 12), where=where)))
    assert [epoch.epoch for epoch in epochs] == list(range(1, 13))
    assert epochs[-1].metrics["miou"] > 0.9 and epochs[-1].train_loss < epochs[0].train_loss / 2


def test_five_images_in_batches_of_four_are_all_scored(where):
    images, labels = arrays(5)
    labels[4] = 0  # the last image alone is mislabelled
    (feed,) = feeds((images, labels), range(5), where=where)
    run = training(where, torch.nn.BatchNorm2d(3), epochs=1, batch_size=4, lr=1e-9)
    (epoch,) = run.fit(feed, feed)
    assert epoch.metrics["miou"] == pytest.approx(jaccard_score(labels.ravel(), images.argmax(-1).ravel()))


@pytest.mark.parametrize("batch_size", [1, 2])
def test_validation_scores_are_over_the_whole_split(batch_size):
    truth, predicted = np.array([[0, 0, 1, 1], [0, 0, 0, 0]]), np.array([[0, 0, 1, 1], [0, 0, 0, 1]])
    read_off_the_image = torch.nn.Conv2d(3, 2, 1, bias=False)
    read_off_the_image.weight.data = torch.eye(2, 3)[..., None, None]
    (feed,) = feeds([(255 * np.eye(3)[predicted[:, None]]).astype(np.uint8), truth[:, None].astype(np.int16)], range(2))
    scores = training(CPU, read_off_the_image, 2, batch_size=batch_size).validate(feed).metrics
    assert (scores["miou"], scores["dice"]) == pytest.approx((0.75, 0.8545), abs=1e-4)


def test_running_statistics_start_from_the_data_and_end_at_the_layers_own_momentum():
    run, batch = training(CPU, torch.nn.BatchNorm2d(3)), next(feeds(arrays(), range(4))[0].in_order(4))
    run.step(batch)
    inputs = ((batch.images - run.model.mean) / run.model.std).double()
    # One thread adds a channel's values one by one in float32, and each addition may round by half an epsilon.
    rounding = inputs[:, 0].numel() * torch.finfo(torch.float32).eps / 2 * inputs.abs().mean().item()
    torch.testing.assert_close(run.model.network.running_mean.double(), inputs.mean((0, 2, 3)), atol=rounding, rtol=0)
    run.position.steps = 100
    run.step(batch)
    assert run.model.network.momentum == 0.1


def test_a_void_batch_leaves_the_epoch_finite(where):
    images, labels = arrays(3)
    labels[0] = VOID
    (epoch,) = training(where, epochs=1, batch_size=1).fit(*feeds((images, labels), range(3), range(3), where=where))
    assert np.isfinite([epoch.train_loss, epoch.val_loss, epoch.score]).all()


def test_a_nan_loss_ends_the_run_in_that_epoch(where):
    run = training(where, Toy(3, fault="nan"), batch_size=2)
    with pytest.raises(Diverged, match="epoch 1"):
        next(run.fit(*feeds(arrays(), range(12), range(12), where=where)))
    assert run.position.steps == (6 if where.is_cuda else 2)


@pytest.mark.parametrize(("overflows", "goes_on"), [({3}, True), ({1, 2, 3, 5, 6}, True), (range(2, 99), False)])
def test_a_float16_overflow_is_skipped_unless_it_persists(overflows, goes_on):
    where, steps = replace(device.select(), dtype=torch.float16), itertools.count(1)
    run = training(where, epochs=3, batch_size=2)
    if where.is_cpu:  # its own optimizer never meets a scaler
        run.stepper.optimizer = torch.optim.AdamW(run.model.parameters(), 0.02)
    run.model.network[0].register_forward_hook(lambda _, __, out: out * 1e6 if next(steps) in overflows else out)
    epochs = run.fit(*feeds(arrays(), range(12), range(8, 12), where=where))
    if goes_on:
        first, *_, last = epochs
        assert np.isfinite(first.train_loss) and last.val_loss < first.val_loss
    else:
        with pytest.raises(Diverged, match="epoch 1"):
            next(epochs)


def test_a_plateau_halves_the_rate_and_then_stops_the_run():
    frozen = training(CPU, torch.nn.Conv2d(3, 3, 1), lr=1e-12)
    frozen.plateau.eps = 0
    epochs = list(frozen.fit(*feeds(arrays(2), range(2), range(2))))
    assert [round(epoch.lr / 1e-12, 3) for epoch in epochs] == [1] * 7 + [0.5] * 6 + [0.25] * 3


def test_the_best_weights_are_kept_not_the_last():
    run, (images, labels) = training(CPU, epochs=8, batch_size=4), arrays()
    labels[8:] = (labels[8:] + 1) % 3  # the better it learns, the worse it validates
    train, val = feeds((images, labels), range(8), range(8, 12))
    dice = [epoch.score for epoch in run.fit(train, val)]
    run.scored_model.load_state_dict(run.best_weights)
    assert run.validate(val).score == max(dice) > dice[-1]


@pytest.mark.parametrize("stop_at", [1, 6, 11])
def test_a_resumed_run_equals_an_uninterrupted_one(where, stop_at, tmp_path):
    data, file = feeds(arrays(), range(8), range(8, 12), where=where), tmp_path / "state"
    recipe = {"epochs": 7, "batch_size": 3, "plateau_patience": 0, "lr": 0.3}
    whole = training(where, **recipe)

    def save_once(_):
        if whole.position.steps == stop_at:
            resume.save(whole, file)

    expected = [replace(epoch, seconds=0) for epoch in whole.fit(*data, save_once)]
    second = training(where, **recipe)
    resume.restore(second, file)
    rest = [replace(epoch, seconds=0) for epoch in second.fit(*data)]
    assert len(rest) == 7 - (stop_at - 1) // 3
    if where.is_cuda:  # its kernels are not deterministic
        assert rest[0].train_loss == pytest.approx(expected[-len(rest)].train_loss, rel=0.05)
    else:
        assert rest == expected[-len(rest) :]
        torch.testing.assert_close(second.best_weights, whole.best_weights, rtol=0, atol=0)


@pytest.mark.parametrize("pauses", [[0], [1], [3], [2, 6, 7, 20], [21]], ids=str)
def test_a_paused_run_with_two_rates_goes_on_as_if_it_had_not_stopped(pauses, tmp_path):
    data, file = feeds(arrays(), range(8), range(8, 12)), tmp_path / "state"
    recipe = {"epochs": 7, "batch_size": 3, "plateau_patience": 0, "lr": 0.9, "learner": TwoRates}
    whole = training(CPU, **recipe)
    expected = [replace(epoch, seconds=0) for epoch in whole.fit(*data)]
    part, epochs = training(CPU, **recipe), []
    for steps in pauses:
        epochs += part.fit(*data, limit=Limit(steps=steps))
        assert (part.position.steps, len(epochs), part.finished) == (steps, steps // 3, steps == 21)
        resume.save(part, file)
        part = training(CPU, **recipe)
        resume.restore(part, file)
    assert [replace(epoch, seconds=0) for epoch in [*epochs, *part.fit(*data)]] == expected
    torch.testing.assert_close(part.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)
    first, second = (group["lr"] for group in part.optimizer.param_groups)
    assert first < 0.9 and second == pytest.approx(first / 10)  # the plateau lowered both


def test_a_deadline_pauses_a_run_within_a_step():
    run, deadline = training(CPU, Toy(3, pause=0.05), batch_size=1), time.time() + 0.3
    assert not list(run.fit(*feeds(arrays(), range(12), range(12)), limit=Limit(deadline=deadline)))
    assert time.time() >= deadline and run.position.steps <= 6 and not run.finished


def test_the_loop_follows_whatever_score_a_learner_gives():
    scores = iter([-3.0, -1.0, -2.0, -2.5])

    class Other(SemanticLearner):
        def validate(self, model, batches):
            return Validation(score := next(scores), {"made up": score})

    run = training(CPU, learner=Other, patience=2)
    epochs = list(run.fit(*feeds(arrays(), range(8), range(8, 12))))
    assert (len(epochs), run.position.best_epoch) == (4, 2)
    assert (epochs[1].metrics, epochs[1].val_loss) == ({"made up": -1}, None)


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
    images, moved, *_ = Augment(where.where)(Batch(images, labels), torch.tensor(transforms, device=where.where))
    assert moved.unique().tolist() == [VOID, 0, 10]
    assert ((images[:, 0] > 125) == (moved == 10))[moved != VOID].float().mean() > 0.999
    assert set(np.sign(transforms[:, 1, 0])) == {-1, 1}


@needs_gpu
def test_a_dataset_too_large_for_the_gpu_streams_the_same_batches():
    resident, streamed = feeds(arrays(), range(2, 12), range(2, 12), where=device.select("cuda"))
    streamed.resident = []
    rows = [Draw(np.array([3, 1])), Draw(np.array([7]))]
    torch.testing.assert_close(list(resident.batches(rows)), list(streamed.batches(rows)))


@needs_gpu
def test_a_step_does_not_wait_for_the_gpu():
    gpu = device.select("cuda")
    run, batch = training(gpu), next(feeds(arrays(), range(4), where=gpu)[0].in_order(4))
    transforms = torch.tensor(draw_transforms(4, Recipe(), np.random.default_rng(0)), device=gpu.where)
    run.step(batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        run.step(batch, transforms)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert run.position.steps == 2
