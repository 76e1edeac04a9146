"""The training loss. Void pixels count in no term, and a batch that is all void gives zero."""

from torch import Tensor

from bench.core.spec import VOID, Recipe
from bench.train.kernels import SoftmaxSummary

DICE_SMOOTHING = 1.0


def segmentation_loss(scores: Tensor, labels: Tensor, recipe: Recipe) -> Tensor:
    """`scores` are [batch, classes, height, width] and `labels` [batch, height, width]."""
    valid = (labels != VOID).flatten(1).float()
    target = labels.flatten(1).clamp(min=0).long().contiguous()
    log_true, predicted = SoftmaxSummary.apply(scores, target, valid)
    rows = target.view(-1, labels.shape[-1])
    present = sum_by_class(valid, rows, len(predicted))
    weights = _pixel_weights(present, target, valid, recipe.class_weight_power)
    total = weights.sum().clamp(min=1)
    if recipe.loss == "cross_entropy":
        return -(log_true * weights).sum() / total
    true = log_true.exp()
    # The floor keeps the gradient finite at certainty when γ is below 1.
    focal = -((1 - true).clamp(min=1e-12) ** recipe.focal_gamma * log_true * weights).sum() / total
    hits = sum_by_class(true * valid, rows, len(predicted))
    dice = (2 * hits + DICE_SMOOTHING) / (predicted + present + DICE_SMOOTHING)
    return 0.5 * focal + 0.5 * (1 - dice.mean())


def sum_by_class(values: Tensor, rows: Tensor, classes: int) -> Tensor:
    """`rows` has the class of each value, by row of pixels. Unlike bincount, this does not make the host wait.

    Each row is summed on its own first. One running sum in float32 would round away much of a large image, and a
    GPU's threads would queue for it.
    """
    return values.new_zeros(len(rows), classes).scatter_add(1, rows, values.reshape_as(rows)).sum(0)


def _pixel_weights(present: Tensor, target: Tensor, valid: Tensor, power: float) -> Tensor:
    """Each pixel counts by its class's share of the batch, to the power of minus `power`."""
    if not power:
        return valid
    by_class = (present.sum() / present.clamp(min=1)) ** power
    return by_class[target] * valid
