"""Turn scores at the working size into labels at an image's own size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from bench.data.images.geometry import Shape

SCORES_PER_PART = 1 << 22
CONTESTED = -1


@dataclass(frozen=True)
class Neighbour:
    """For each of some output pixels, a row or column of the scores and its weight."""

    index: NDArray
    weight: NDArray


@dataclass(frozen=True)
class Axis:
    """Where each output pixel lies among the scores: after `before`, by `share` of the way to `after`."""

    before: NDArray
    after: NDArray
    share: NDArray

    @classmethod
    def of(cls, source: int, target: int) -> Axis:
        position = ((np.arange(target) + 0.5) * source / target - 0.5).clip(0, source - 1)
        before = position.astype(np.int32)
        return cls(before, np.minimum(before + 1, source - 1), (position - before).astype(np.float32))

    def part(self, pixels: slice) -> Axis:
        """Counted from the first score that these pixels need."""
        first = self.before[pixels.start]
        return Axis(self.before[pixels] - first, self.after[pixels] - first, self.share[pixels])

    def neighbours(self, pixels: NDArray) -> list[Neighbour]:
        share = self.share[pixels]
        return [Neighbour(self.before[pixels], 1 - share), Neighbour(self.after[pixels], share)]


class Part(NamedTuple):
    """Some rows of an image, at its own size."""

    rows: slice
    labels: NDArray
    probabilities: NDArray | None  # [classes, rows, columns]


def enlarged_labels(bands: Iterable[Tensor], source: Shape, target: Shape) -> NDArray:
    return joined_labels(enlarged(bands, source, target), target)


def joined_labels(parts: Iterable[Part], shape: Shape) -> NDArray:
    labels = np.empty(shape, np.int16)
    for part in parts:
        labels[part.rows] = part.labels
    return labels


def enlarged(
    bands: Iterable[Tensor], source: Shape, target: Shape, shift: Tensor | None = None, with_probabilities: bool = False
) -> Iterator[Part]:
    """The best class of bilinearly resized scores, which come as consecutive bands of [classes, rows, columns].

    `shift` is added to each class's score for choosing the best, but not for the probabilities.
    """
    down, across = Axis.of(source[0], target[0]), Axis.of(source[1], target[1])
    rows_written, rows_received, last_row = 0, 0, None
    for band in bands:
        rows_received += band.shape[1]
        if last_row is not None:  # output rows may lie between two bands
            band = torch.cat([last_row, band], dim=1)
        band_top = rows_received - band.shape[1]
        rows_ready = int(np.searchsorted(down.after, rows_received))
        rows_per_part = max(1, SCORES_PER_PART // (len(band) * target[1]))
        for start in range(rows_written, rows_ready, rows_per_part):
            rows = slice(start, min(rows_ready, start + rows_per_part))
            top, bottom = down.before[rows.start] - band_top, down.after[rows.stop - 1] - band_top
            scores = band[:, top : bottom + 1].permute(1, 2, 0).contiguous()
            labels = _labels(scores if shift is None else scores + shift, down.part(rows), across)
            yield Part(rows, labels, _probabilities(scores, down.part(rows), across) if with_probabilities else None)
        rows_written, last_row = rows_ready, band[:, -1:].clone()


def _probabilities(scores: Tensor, down: Axis, across: Axis) -> NDArray:
    resized = scores.permute(2, 0, 1)
    for dim, axis in ((2, across), (1, down)):
        before, after, share = (
            torch.from_numpy(each).to(scores.device) for each in (axis.before, axis.after, axis.share)
        )
        resized = resized.contiguous()
        resized = resized.index_select(dim, before).lerp_(
            resized.index_select(dim, after), share[:, None] if dim == 1 else share
        )
    return resized.softmax(0).cpu().numpy()


def _labels(scores: Tensor, down: Axis, across: Axis) -> NDArray:
    """A class that is best at all four corners of a cell is best throughout it, so only other cells are resized."""
    labels = _agreed_classes(scores).take(across.before, axis=1)[down.before]
    contested = np.flatnonzero(labels == CONTESTED)
    if len(contested):
        ys, xs = np.divmod(contested, labels.shape[1])
        labels.put(contested, _best_class(_interpolated(scores, down.neighbours(ys), across.neighbours(xs))))
    return labels


def _agreed_classes(scores: Tensor) -> NDArray:
    """For the cell below and to the right of each score, the class that is best at all its corners."""
    best = np.pad(_best_class(scores), (0, 1), mode="edge")
    corner = best[:-1, :-1]
    agreed = (corner == best[1:, :-1]) & (corner == best[:-1, 1:]) & (corner == best[1:, 1:])
    return np.where(agreed, corner, CONTESTED)


def _interpolated(scores: Tensor, rows: list[Neighbour], columns: list[Neighbour]) -> Tensor:
    """[pixels, classes], from scores of [rows, columns, classes]."""
    corners = np.stack([row.index * scores.shape[1] + column.index for row in rows for column in columns], axis=1)
    weights = np.stack([row.weight * column.weight for row in rows for column in columns], axis=1)
    # One pass that gathers, weighs and sums the corners.
    return F.embedding_bag(
        torch.from_numpy(corners).to(scores.device),
        scores.flatten(0, 1),
        per_sample_weights=torch.from_numpy(weights).to(scores.device),
        mode="sum",
    )


def _best_class(scores: Tensor) -> NDArray:
    """argmax over the last axis. On a CPU, numpy's is vectorised and torch's is not."""
    return (scores.numpy().argmax(-1) if scores.is_cpu else scores.argmax(-1).cpu().numpy()).astype(np.int16)
