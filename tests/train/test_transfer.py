"""Fine-tuning keeps what a model knew of each class, wherever that class now stands."""

import pytest
import torch
from trainings import built_in_card

from bench.core.spec import LabelClass
from bench.models.build import Sources
from bench.models.for_task import build_for
from bench.train.transfer import take_over


def with_classes(card, names, things=()):
    classes = tuple(LabelClass(name=name, code=code, colour=(0, 0, 0)) for code, name in enumerate(names))
    return card.model_copy(update={"encoding": card.encoding.model_copy(update={"classes": classes, "things": things})})


def transferred(name, task, names, things=()):
    old = built_in_card(name, task, (32, 32))
    new = with_classes(old, names, things)
    earlier, model = (build_for(card, Sources(), blank=True).eval() for card in (old, new))
    take_over(model, new, earlier, old, Sources())
    return earlier, model


@pytest.mark.parametrize("names", [["c2", "c0", "c1"], ["C1", "new", "c0", "c2"], ["c2", "c1"]])
@pytest.mark.parametrize("name", ["unet_small", "lean_mobilenet"])
def test_each_class_keeps_its_scores(name, names):
    (earlier, model), images = transferred(name, "semantic", names), 255 * torch.rand(1, 3, 32, 32)
    known = {at: int(each[1]) for at, each in enumerate(names) if each != "new"}
    torch.testing.assert_close(model(images)[:, list(known)], earlier(images)[:, list(known.values())])


def test_a_bottom_up_model_keeps_its_shared_outputs():
    earlier, model = transferred("unet_small", "instance", ["c0", "new", "c1", "c2"], things=(1, 2, 3))
    images = 255 * torch.rand(1, 3, 32, 32)
    torch.testing.assert_close(model(images)[:, [0, 2, 3, 4, 5, 6, 7]], earlier(images))


def test_mask_rcnn_keeps_each_things_scores_boxes_and_masks():
    earlier, model = transferred("mask_rcnn", "instance", ["c0", "c2", "new", "c1"], things=(1, 2, 3))
    old, new = earlier.state_dict(), model.state_dict()
    resized = {name: len(new[name]) // 4 for name in new if new[name].shape != old[name].shape}
    assert set(resized.values()) == {1, 4} and all(new[name].equal(old[name]) for name in new.keys() - resized.keys())
    for name, rows in resized.items():
        assert new[name].unflatten(0, (4, rows))[[0, 3, 1]].equal(old[name].unflatten(0, (3, rows)))
