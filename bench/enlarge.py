"""Turn scores at the working size into labels at an image's own size."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from bench.data.images import Shape

SCORES_PER_PART = 1 << 22


@dataclass(frozen=True)
class Axis:
    """Where each output pixel lies among the scores: after `before`, by `share` of the way to `after`."""

    before: NDArray
    after: NDArray
    share: NDArray

    @classmethod
    def of(cls, source: int, target: int) -> "Axis":
        position = ((np.arange(target) + 0.5) * source / target - 0.5).clip(0, source - 1)
        before = position.astype(np.int32)
        return cls(before, np.minimum(before + 1, source - 1), (position - before).astype(np.float32))

    def part(self, pixels: slice) -> "Axis":
        """Counted from the first score that these pixels need."""
        first = self.before[pixels.start]
        return Axis(self.before[pixels] - first, self.after[pixels] - first, self.share[pixels])


def enlarged_labels(bands: Iterable[Tensor], source: Shape, target: Shape) -> NDArray:
    """The best class of bilinearly resized scores, which come as consecutive bands of [classes, rows, columns]."""
    down, across = Axis.of(source[0], target[0]), Axis.of(source[1], target[1])
    labels = np.empty(target, np.int16)
    written, received, previous = 0, 0, None
    for band in bands:
        received += band.shape[1]
        band = band if previous is None else torch.cat([previous, band], dim=1)
        first, ready = received - band.shape[1], int(np.searchsorted(down.after, received))
        step = max(1, SCORES_PER_PART // (len(band) * target[1]))
        for start in range(written, ready, step):
            rows = slice(start, min(ready, start + step))
            scores = band[:, down.before[start] - first : down.after[rows.stop - 1] + 1 - first]
            labels[rows] = _labels(scores.permute(1, 2, 0).contiguous(), down.part(rows), across)
        written, previous = ready, band[:, -1:].clone()
    return labels


def _labels(scores: Tensor, down: Axis, across: Axis) -> NDArray:
    """A class that is best at all four corners of a cell is best throughout it, so only other cells are resized."""
    best = np.pad(_best_class(scores), (0, 1), mode="edge")
    corner = best[:-1, :-1]
    agreed = (corner == best[1:, :-1]) & (corner == best[:-1, 1:]) & (corner == best[1:, 1:])
    labels = np.where(agreed, corner, -1).take(across.before, axis=1)[down.before]
    contested = np.flatnonzero(labels < 0)
    if len(contested):
        ys, xs = np.divmod(contested, labels.shape[1])
        rows = [(down.before[ys], 1 - down.share[ys]), (down.after[ys], down.share[ys])]
        columns = [(across.before[xs], 1 - across.share[xs]), (across.after[xs], across.share[xs])]
        corners, weights = (
            torch.from_numpy(np.stack(values, axis=1)).to(scores.device)
            for values in zip(*((y * scores.shape[1] + x, tall * wide) for y, tall in rows for x, wide in columns))
        )
        # One pass that gathers, weighs and sums the corners.
        mixed = F.embedding_bag(corners, scores.flatten(0, 1), per_sample_weights=weights, mode="sum")
        labels.put(contested, _best_class(mixed))
    return labels


def _best_class(scores: Tensor) -> NDArray:
    """argmax over the last axis. On a CPU, numpy's is vectorised and torch's is not."""
    return (scores.argmax(-1).cpu().numpy() if scores.is_cuda else scores.numpy().argmax(-1)).astype(np.int16)
