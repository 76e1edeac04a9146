"""The training loss. Void pixels count in no term, and a batch that is all void gives zero."""

from typing import Any

import torch
from torch import Tensor

from bench.spec import VOID, Recipe

DICE_SMOOTHING = 1.0


def segmentation_loss(scores: Tensor, labels: Tensor, recipe: Recipe) -> Tensor:
    """`scores` are [batch, classes, height, width] and `labels` [batch, height, width]."""
    with_dice = recipe.loss == "focal_dice"
    valid = (labels != VOID).flatten(1).float()
    target = labels.flatten(1).clamp(min=0).long()
    log_true, predicted = _SoftmaxSummary.apply(scores, target, valid)
    pixels = valid.sum().clamp(min=1)
    if not with_dice:
        return -(log_true * valid).sum() / pixels
    true = log_true.exp()
    # The floor keeps the gradient finite at certainty when γ is below 1.
    focal = -((1 - true).clamp(min=1e-12) ** recipe.focal_gamma * log_true * valid).sum() / pixels
    per_image = predicted.new_zeros(len(target), len(predicted))
    hits = per_image.scatter_add(1, target, true * valid).sum(0)
    present = per_image.scatter_add(1, target, valid).sum(0)
    dice = (2 * hits + DICE_SMOOTHING) / (predicted + present + DICE_SMOOTHING)
    return 0.5 * focal + 0.5 * (1 - dice.mean())


class _SoftmaxSummary(torch.autograd.Function):
    """All that the losses need of the softmax: each pixel's log-probability of its class, and each class's total.

    Left to autograd, these take a dozen passes over every class of every pixel; written out, they take few.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, target: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        shares = scores.to(torch.float32, memory_format=torch.contiguous_format, copy=True).flatten(2)
        shares -= shares.amax(1, keepdim=True)
        log_true = shares.gather(1, target[:, None])[:, 0]
        total = shares.exp_().sum(1)
        shares *= (valid / total)[:, None]  # [batch, classes, pixels], zero where void
        ctx.save_for_backward(shares, target)
        ctx.shape, ctx.dtype = scores.shape, scores.dtype
        return log_true - total.log(), shares.sum((0, 2))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        shares, target = ctx.saved_tensors
        by_pixel, by_class = gradients
        expected = by_class @ shares + by_pixel
        result = (by_class[:, None] - expected[:, None]).mul_(shares)
        result.scatter_add_(1, target[:, None], by_pixel[:, None])
        return result.view(ctx.shape).to(ctx.dtype, memory_format=torch.channels_last), None, None
