"""Every score, from integer pixel counts over a whole split. Rows are truth and columns are prediction."""

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import VOID
from bench.tasks.base import Metric

BOUNDARY_SHARE_OF_DIAGONAL = 0.02

DICE = Metric("dice", "Dice")
MIOU = Metric("miou", "mIoU")
PIXEL_ACCURACY = Metric("pixel_accuracy", "Pixel accuracy")
BOUNDARY_IOU = Metric("boundary_iou", "Boundary IoU", "Boundary IoU looks only at pixels near an outline.")
FOREGROUND_DICE = Metric("foreground_dice", "foreground Dice")
FOREGROUND_IOU = Metric("foreground_iou", "foreground IoU")
SELECTS, COMPARES = DICE, MIOU
MAIN = (DICE, MIOU)
FOREGROUND = (FOREGROUND_DICE, FOREGROUND_IOU)


def confusion(truth: NDArray, predicted: NDArray, classes: int) -> NDArray:
    """[classes, classes + 1]. The last column counts pixels predicted as no class, as another tool's masks may be."""
    width = classes + 1
    counts = np.zeros(width * width, np.int64)
    truth, predicted = truth.ravel(), predicted.ravel()
    for start in range(0, len(truth), 1 << 22):  # bounds the temporary arrays on huge images
        rows, columns = truth[start : start + (1 << 22)], predicted[start : start + (1 << 22)]
        cells = np.where(rows == VOID, classes, rows).astype(np.intp) * width
        cells += np.where(columns == VOID, classes, columns)
        counts += np.bincount(cells, minlength=len(counts))
    return counts.reshape(width, width)[:classes]


def overlap(matrix: NDArray) -> tuple[NDArray, NDArray]:
    """Intersection and union of each class."""
    hits = matrix.diagonal()
    return hits, matrix.sum(1) + matrix.sum(0)[: len(matrix)] - hits


def ratio(part: NDArray, whole: NDArray) -> NDArray:
    """NaN where there is nothing to count, as for a class in neither truth nor prediction."""
    return np.divide(part, whole, out=np.full(np.shape(whole), np.nan), where=whole > 0)


def mean_ratio(part: NDArray, whole: NDArray) -> NDArray:
    """The mean over the last axis, the classes, leaving out absent ones."""
    return ratio(np.nansum(ratio(part, whole), -1), np.asarray((whole > 0).sum(-1)))


def class_iou(matrix: NDArray) -> NDArray:
    return ratio(*overlap(matrix))


def scores(matrix: NDArray, background: int | None = None) -> dict[str, float]:
    hits, union = overlap(matrix)
    found = {
        MIOU.key: float(mean_ratio(hits, union)),
        DICE.key: float(mean_ratio(2 * hits, union + hits)),
        PIXEL_ACCURACY.key: float(ratio(hits.sum(), np.asarray(matrix.sum()))),
    }
    if background is not None:
        hits, union = np.delete(hits, background), np.delete(union, background)
        found[FOREGROUND_IOU.key] = float(mean_ratio(hits, union))
        found[FOREGROUND_DICE.key] = float(mean_ratio(2 * hits, union + hits))
    return found


def scores_with_boundary(matrix: NDArray, boundary: NDArray, background: int | None) -> dict[str, float]:
    """`boundary` is a sum of `boundary_overlap`s."""
    return scores(matrix, background) | {BOUNDARY_IOU.key: float(mean_ratio(*boundary))}


def leave_one_out(hits: NDArray, union: NDArray) -> NDArray:
    """From [groups, classes] counts: the mIoU of all groups, followed by the mIoU without each."""
    whole = mean_ratio(hits.sum(0), union.sum(0))
    return np.append(whole, np.nan_to_num(mean_ratio(hits.sum(0) - hits, union.sum(0) - union), nan=float(whole)))


def boundary_overlap(truth: NDArray, predicted: NDArray, classes: int) -> NDArray:
    """[2, classes]: intersection and union of the bands just inside each class's outline."""
    reach = max(1, round(BOUNDARY_SHARE_OF_DIAGONAL * float(np.hypot(*truth.shape))))
    labelled = truth != VOID
    predicted = np.where(labelled, predicted, VOID)
    true_band = _near_outline(truth, reach) & labelled
    predicted_band = _near_outline(predicted, reach) & (predicted != VOID)
    hits, in_truth, in_prediction = (
        np.bincount(labels, minlength=classes)
        for labels in (
            truth[true_band & predicted_band & (truth == predicted)],
            truth[true_band],
            predicted[predicted_band],
        )
    )
    return np.stack([hits, in_truth + in_prediction - hits])


def _near_outline(labels: NDArray, reach: int) -> NDArray:
    """Whether another label, or the image's edge, lies within `reach` pixels."""
    # A window holds two labels exactly when one of its 2×2 blocks does.
    corner = labels[:-1, :-1]
    mixed = (corner != labels[1:, :-1]) | (corner != labels[:-1, 1:]) | (corner != labels[1:, 1:])
    near = np.pad(mixed, reach, constant_values=True)
    covered = 1
    while covered < 2 * reach:  # doubling the window takes log(reach) passes
        step = min(covered, 2 * reach - covered)
        near = near[step:] | near[:-step]
        near = near[:, step:] | near[:, :-step]
        covered += step
    return near
