"""Running out of memory, by injected errors."""

import pytest
import torch
from torch import nn
from toys import Toy
from trainings import CPU, arrays, built_in_training, feeds, training_of

from bench.core.spec import Recipe
from bench.train import room


def limited(network, fits):
    def refuse(_, inputs):
        if not fits(inputs[0]):
            raise torch.OutOfMemoryError("injected")

    network.register_forward_pre_hook(refuse)
    return network


def test_the_data_is_streamed_before_any_batch_is_split():
    def losses(must_stream):
        torch.manual_seed(0)
        train, val = feeds(arrays(), range(8), range(8, 12))
        train.resident = [train._upload(array) for array in train.source]
        network = limited(Toy(3), lambda _: not (must_stream and train.resident and run.position.steps == 3))
        run = training_of(network, Recipe(epochs=3, batch_size=4))
        found = [epoch.train_loss for epoch in run.fit(train, val)]
        assert bool(train.resident) != must_stream and not run.room.is_split
        return found

    assert losses(must_stream=True) == losses(must_stream=False)


@pytest.mark.parametrize(("most", "at_once"), [(6, 4), (3, 2), (1, 1)])
def test_a_split_batch_adds_up_to_the_whole_ones_gradient(most, at_once):
    def trained(fits):
        torch.manual_seed(0)
        # Without batch norm, class weights and Dice, which all look at the whole batch, the sum is exact.
        recipe = Recipe(epochs=2, batch_size=7, loss="cross_entropy", class_weight_power=0, scale=(1, 1), lr=0.05)
        run = training_of(limited(nn.Conv2d(3, 3, 3, padding=1), fits), recipe)
        return run, [epoch.train_loss for epoch in run.fit(*feeds(arrays(), range(7), range(5, 12)))]

    (whole, expected), (split, losses) = trained(lambda _: True), trained(lambda x: len(x) <= most)
    assert split.room.images_at_once == at_once and split.position.steps == 2
    assert losses == pytest.approx(expected, rel=1e-4)
    torch.testing.assert_close(split.model.state_dict(), whole.model.state_dict(), atol=1e-4, rtol=0)


def test_it_gives_up_when_one_image_is_too_much():
    run = training_of(limited(Toy(3), lambda _: False), Recipe())
    with pytest.raises(torch.OutOfMemoryError):
        next(run.fit(*feeds(arrays(), range(8), range(8, 12))))


def test_main_memory_is_not_outgrown(monkeypatch):
    def at_once(megabytes):
        monkeypatch.setattr(room, "main_memory", lambda: megabytes * 1e6)
        run = built_in_training("unet_small", "semantic", CPU, Recipe(batch_size=8), (64, 64))
        run.room.run(lambda: run.step(run.learner.made_up_batch((64, 64))))
        return run.room.images_at_once

    assert at_once(2000) == 8 > at_once(110) >= 1
