"""Which of a model's parameters learn faster or slower than the recipe's rate."""

from torch import nn

from bench.core.spec import MASK_RCNN, ModelCard, Recipe
from bench.models.for_task import outputs_of
from bench.train.optimizer import ParameterGroup

# AdamW moves every weight by about the rate, so a layer's outputs move in proportion to its inputs. One with more
# than this, as VGG's has, is quick enough as it is.
MOST_INPUTS_OF_A_SLOW_LAYER = 1024
ENCODER_NAMES = ("encoder", "backbone", "trunk")


def parameter_groups(model: nn.Module, card: ModelCard, recipe: Recipe) -> list[ParameterGroup]:
    """One group for each distinct factor, starting with that of the recipe's own rate."""
    factors: dict[nn.Parameter, float] = {}
    if card.model.pretrained and (encoder := _encoder(model)) is not None:
        factors |= dict.fromkeys(encoder.parameters(), recipe.encoder_lr_factor)
    scoring = None if card.model.architecture == MASK_RCNN else _scoring_layer(model, outputs_of(card))
    if scoring is not None and scoring.weight[0].numel() <= MOST_INPUTS_OF_A_SLOW_LAYER:
        factors |= dict.fromkeys(scoring.parameters(), recipe.scoring_lr_factor)
    groups: dict[float, list[nn.Parameter]] = {1.0: []}
    for parameter in model.parameters():
        groups.setdefault(factors.get(parameter, 1.0), []).append(parameter)
    return [ParameterGroup(parameters, factor) for factor, parameters in groups.items()]


def _encoder(model: nn.Module) -> nn.Module | None:
    """The outermost part with such a name."""
    return next((part for path, part in model.named_modules() if path.rpartition(".")[2] in ENCODER_NAMES), None)


def _scoring_layer(model: nn.Module, classes: int) -> nn.Conv2d | nn.Linear | None:
    """The last layer with one output for each class. A hidden layer may be that wide by chance."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    return next((layer for layer in reversed(layers) if len(layer.weight) == classes), None)
