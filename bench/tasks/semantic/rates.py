"""Which of a model's parameters learn faster or slower than the recipe's rate."""

from torch import nn

from bench.core.spec import ModelCard, Recipe
from bench.train.optimizer import ParameterGroup

# AdamW moves every weight by about the rate, so a layer's outputs move in proportion to its inputs. One with more
# than this, as VGG's has, is quick enough as it is.
MOST_INPUTS_OF_A_SLOW_LAYER = 1024
ENCODER_NAMES = ("encoder", "backbone", "trunk")


def parameter_groups(model: nn.Module, card: ModelCard, recipe: Recipe) -> list[ParameterGroup]:
    """The recipe's own rate, the encoder's and the scoring layer's. A part without a factor stays in the first."""
    encoder = _encoder(model) if card.model.pretrained else None
    scoring = _scoring_layer(model, len(card.encoding.classes))
    is_slow = scoring is not None and scoring.weight[0].numel() <= MOST_INPUTS_OF_A_SLOW_LAYER
    faster = list(scoring.parameters()) if scoring and is_slow and recipe.scoring_lr_factor != 1 else []
    slower = _except(encoder, faster) if encoder is not None and recipe.encoder_lr_factor != 1 else []
    others = ParameterGroup(slower, recipe.encoder_lr_factor), ParameterGroup(faster, recipe.scoring_lr_factor, True)
    return [ParameterGroup(_except(model, slower + faster)), *(group for group in others if group.parameters)]


def _except(module: nn.Module, parameters: list[nn.Parameter]) -> list[nn.Parameter]:
    taken = set(parameters)
    return [parameter for parameter in module.parameters() if parameter not in taken]


def _encoder(model: nn.Module) -> nn.Module | None:
    """The outermost part with such a name."""
    return next((part for path, part in model.named_modules() if path.rpartition(".")[2] in ENCODER_NAMES), None)


def _scoring_layer(model: nn.Module, classes: int) -> nn.Conv2d | nn.Linear | None:
    """The last layer with one output for each class. A hidden layer may be that wide by chance."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    return next((layer for layer in reversed(layers) if len(layer.weight) == classes), None)
