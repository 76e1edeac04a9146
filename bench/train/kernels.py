"""Every hand-written replacement for a part of PyTorch. Results stay the same, up to rounding.

One stays only while it saves at least 5% of a real training step; `python -m benchmarks.kernels` measures that.
"""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.adamw import adamw

# Where matrix products start to win, measured on layers of 64 to 4096 channels.
FEWEST_WEIGHTS = 1 << 19
FEWEST_WEIGHTS_PER_INPUT_VALUE = 5


def adapt_to_cpu(model: nn.Module) -> None:
    """Subclasses are left alone, since they may compute something else."""
    for layer in model.modules():
        if type(layer) is nn.Conv2d and layer.weight.numel() >= FEWEST_WEIGHTS and _keeps_size(layer):
            layer.__class__ = MatrixConv


def _keeps_size(layer: nn.Conv2d) -> bool:
    margin = layer.kernel_size[0] // 2
    geometry = (layer.kernel_size, layer.padding, layer.stride)
    is_dense = layer.groups == 1 and layer.dilation == (1, 1) and layer.padding_mode == "zeros"
    return is_dense and geometry == ((2 * margin + 1,) * 2, (margin, margin), (1, 1))


class MatrixConv(nn.Conv2d):
    """Matrix products, for large weights on a small map.

    The library's kernels rearrange all the weights in every call, which takes longer than the arithmetic when each
    weight meets few pixels. Channels-last weights are matrices as they lie.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or x.dim() != 4 or self.weight.numel() < FEWEST_WEIGHTS_PER_INPUT_VALUE * x.numel():
            return super().forward(x)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        result = _ByKernelRows.apply(x.to(dtype), self.weight.to(dtype))
        return result if self.bias is None else result + self.bias.to(dtype)[:, None, None]


def _overlaps(height: int, side: int, per_row: int) -> Iterator[tuple[int, slice, slice]]:
    """Each kernel row that meets more than padding, with the output pixels that it adds to and those that it reads."""
    for row in range(side):
        shift = row - side // 2
        first, last = max(0, -shift), min(height, height - shift)
        if first < last:
            yield (
                row,
                slice(first * per_row, last * per_row),
                slice((first + shift) * per_row, (last + shift) * per_row),
            )


class _ByKernelRows(torch.autograd.Function):
    """One product for each row of the kernel. Pixels are ordered by row, image and column, so each is one slice."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        (batch, channels, height, width), side = x.shape, weight.shape[-1]
        padded = F.pad(x.permute(2, 0, 3, 1), (0, 0, side // 2, side // 2))
        strips = padded.unfold(2, side, 1).transpose(3, 4).reshape(-1, side * channels)
        rows = weight.permute(0, 2, 3, 1).flatten(2)
        result = x.new_zeros(len(strips), len(weight))
        for row, written, read in _overlaps(height, side, batch * width):
            result[written].addmm_(strips[read], rows[:, row].T)
        ctx.save_for_backward(strips, rows)
        # Always a copy: autograd forbids a later in-place ReLU on a view made here.
        return result.view(height, batch, width, -1).permute(1, 3, 0, 2).clone(memory_format=torch.channels_last)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        strips, rows = ctx.saved_tensors
        (batch, outputs, height, width), side = gradients[0].shape, rows.shape[1]
        by_result = gradients[0].permute(2, 0, 3, 1).reshape(-1, outputs)
        by_strips, by_rows = torch.zeros_like(strips), rows.new_empty(rows.shape)
        unused = max(0, side // 2 + 1 - height)
        by_rows[:, :unused] = by_rows[:, side - unused :] = 0
        for row, written, read in _overlaps(height, side, batch * width):
            by_strips[read].addmm_(by_result[written], rows[:, row])
            torch.mm(by_result[written].T, strips[read], out=by_rows[:, row])
        by_strips = by_strips.view(height, batch, width, side, -1)
        by_padded = strips.new_zeros(batch, height, width + side - 1, by_strips.shape[-1])
        for column in range(side):
            by_padded[:, :, column : column + width] += by_strips[:, :, :, column].transpose(0, 1)
        by_x = by_padded[:, :, side // 2 : side // 2 + width].contiguous()
        return by_x.permute(0, 3, 1, 2), by_rows.view(outputs, side, side, -1).permute(0, 3, 1, 2)


class ChannelsLastAdamW(torch.optim.AdamW):
    """The CPU kernel reorders each channels-last gradient and then ignores the copy. In memory order, none is made."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            for weight in weights:
                if not self.state[weight]:
                    moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
                    self.state[weight] = {"step": torch.zeros(()), **moments}
            states = [self.state[weight] for weight in weights]
            adamw(
                [_in_memory_order(weight) for weight in weights],
                [_in_memory_order(weight.grad) for weight in weights],
                [_in_memory_order(state["exp_avg"]) for state in states],
                [_in_memory_order(state["exp_avg_sq"]) for state in states],
                [],
                [state["step"] for state in states],
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                **{name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize", "fused")},
            )


def _in_memory_order(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor


class SoftmaxSummary(torch.autograd.Function):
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
