import pytest
import torch
from support import card_for
from torch import nn
from trainings import training_of

from bench.core.spec import ModelSpec, Recipe
from bench.models.build import Sources, build
from bench.models.catalogue import BUILT_IN
from bench.tasks.semantic.rates import parameter_groups

RECIPE = Recipe(scoring_lr_factor=10, encoder_lr_factor=0.5)


@pytest.mark.parametrize(
    ("name", "faster", "slower"),
    [
        ("unet_small", {"score"}, set()),  # its first layers are 16 wide too
        ("resnet34_unet", {"segmentation_head"}, set()),
        ("resnet34_unet_pretrained", {"segmentation_head"}, {"encoder"}),
        ("fcn8s", {"skip_scores"}, {"trunk"}),
        ("bilinear_vgg", set(), {"trunk"}),
    ],
)
def test_the_scoring_layer_and_a_pretrained_encoder_are_found(name, faster, slower):
    spec = BUILT_IN[name].spec
    model = build(spec, 16, (32, 32), Sources(), blank=True)
    part_of = {parameter: path.split(".")[1] for path, parameter in model.named_parameters()}
    groups = {group.lr_factor: group.parameters for group in parameter_groups(model, card_for(spec, 16), RECIPE)}
    assert [{part_of[parameter] for parameter in groups.get(factor, [])} for factor in (10, 0.5)] == [faster, slower]
    assert sum(map(len, groups.values())) == len(part_of) and next(iter(groups)) == 1


def test_a_model_without_such_parts_has_one_rate():
    card = card_for(ModelSpec(architecture="mine:make", pretrained=True))
    assert [group.lr_factor for group in parameter_groups(nn.BatchNorm2d(3), card, RECIPE)] == [1]


def test_a_step_moves_each_layer_by_its_own_rate():
    """With a steady gradient, AdamW moves a weight by exactly its rate."""
    network = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Conv2d(4, 3, 1))
    run = training_of(network, RECIPE.changed({"lr": 0.01, "weight_decay": 0}))
    run.learner.loss = lambda model, batch: sum(parameter.sum() for parameter in model.parameters())
    before = torch.stack([layer.bias[0] for layer in network]).detach()
    run.step(run.learner.made_up_batch((16, 16)))
    moved = before - torch.stack([layer.bias[0] for layer in network])
    assert moved.tolist() == pytest.approx([0.01, 0.1], rel=1e-3)
