"""The training loss. Void pixels count in no term, and a batch that is all void gives zero."""

from torch import Tensor

from bench.core.spec import VOID, Recipe
from bench.train.kernels import SoftmaxSummary

DICE_SMOOTHING = 1.0


def segmentation_loss(scores: Tensor, labels: Tensor, recipe: Recipe) -> Tensor:
    """`scores` are [batch, classes, height, width] and `labels` [batch, height, width]."""
    valid = (labels != VOID).flatten(1).float()
    target = labels.flatten(1).clamp(min=0).long()
    log_true, predicted = SoftmaxSummary.apply(scores, target, valid)
    per_image = predicted.new_zeros(len(target), len(predicted))
    present = per_image.scatter_add(1, target, valid).sum(0)
    weights = _pixel_weights(present, target, valid, recipe.class_weight_power)
    total = weights.sum().clamp(min=1)
    if recipe.loss == "cross_entropy":
        return -(log_true * weights).sum() / total
    true = log_true.exp()
    # The floor keeps the gradient finite at certainty when γ is below 1.
    focal = -((1 - true).clamp(min=1e-12) ** recipe.focal_gamma * log_true * weights).sum() / total
    hits = per_image.scatter_add(1, target, true * valid).sum(0)
    dice = (2 * hits + DICE_SMOOTHING) / (predicted + present + DICE_SMOOTHING)
    return 0.5 * focal + 0.5 * (1 - dice.mean())


def _pixel_weights(present: Tensor, target: Tensor, valid: Tensor, power: float) -> Tensor:
    """Each pixel counts by its class's share of the batch, to the power of minus `power`."""
    if not power:
        return valid
    by_class = (present.sum() / present.clamp(min=1)) ** power
    return by_class[target] * valid
