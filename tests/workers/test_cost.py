from support import card_for
from torch import nn
from trainings import CPU

from bench.core.spec import ModelSpec, Recipe
from bench.models.build import Segmenter
from bench.workers.inside import cost


def test_the_operations_counted_are_the_architectures():
    model = Segmenter(nn.Sequential(nn.Conv2d(3, 4096, 7, padding=3)), 1)
    card = card_for(ModelSpec(architecture="none")).model_copy(update={"size": (16, 16)})
    assert cost.measure(model, card, Recipe(batch_size=1), CPU).flops == 2 * 3 * 4096 * 7 * 7 * 16 * 16
