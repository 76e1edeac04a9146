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


def test_attention_is_counted():
    class Attending(nn.Conv2d):
        def forward(self, x):
            tokens = super().forward(x).flatten(2).transpose(1, 2)[:, None].contiguous()
            return nn.functional.scaled_dot_product_attention(tokens, tokens, tokens).mT.reshape(len(x), 8, 16, 16)

    card = card_for(ModelSpec(architecture="none"), classes=8, size=(16, 16))
    flops = cost.measure(Segmenter(Attending(3, 8, 1), 1), card, Recipe(batch_size=1), CPU).flops
    assert flops == 2 * 3 * 8 * 256 + 2 * (2 * 256 * 256 * 8)
