"""Scores of single images, and their means over images and then groups, as Metrics Reloaded recommends."""

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import Encoding
from bench.tasks.base import Arrays, Metric
from bench.tasks.semantic import metrics, ranking
from bench.tasks.semantic.foreground import background_of

DICE, IOU = Metric("image_dice", "Dice by image"), Metric("image_iou", "IoU by image")
PRECISION, RECALL = Metric("image_precision", "precision by image"), Metric("image_recall", "recall by image")
HD95, NSD = Metric("hd95", "HD95"), Metric("nsd", "surface Dice")
AVERAGE_PRECISION, ROC_AREA = Metric("pr_auc", "area under the PR curve"), Metric("roc_auc", "area under the ROC curve")
# By their columns in images.csv.
COLUMNS = {"dice": DICE, "iou": IOU, "precision": PRECISION, "recall": RECALL, "hd95": HD95, "nsd": NSD}
# In a table that holds nothing else.
TITLES = {DICE: "Dice", IOU: "IoU", PRECISION: "Precision", RECALL: "Recall", HD95: "HD95", NSD: "Surface Dice"}
TITLES |= {AVERAGE_PRECISION: "PR area", ROC_AREA: "ROC area"}


def image_scores(test: Arrays, encoding: Encoding) -> Arrays:
    """Each is [images, classes], and NaN where it is undefined. A run that lacks distances has only NaN for them."""
    hits, true, predicted = _counts(test, len(encoding.classes))
    found = {
        "dice": metrics.ratio(2 * hits, true + predicted),
        "iou": metrics.ratio(hits, true + predicted - hits),
        "precision": metrics.ratio(hits, predicted),
        "recall": metrics.ratio(hits, true),
        "hd95": np.full(hits.shape, np.nan),
        "nsd": np.full(hits.shape, np.nan),
    }
    if "distances" in test:
        image, label, hd95, nsd = test["distances"].T
        where = image.astype(int), label.astype(int)
        found["hd95"][where], found["nsd"][where] = hd95, nsd
    if "areas" in test:
        for metric, areas in zip((AVERAGE_PRECISION, ROC_AREA), test["areas"].T):
            found[metric.key] = np.full(hits.shape, np.nan)
            found[metric.key][:, 1 - (background_of(encoding) or 0)] = areas
    return found | {"true_pixels": true, "predicted_pixels": predicted}


def _counts(test: Arrays, classes: int) -> list[NDArray]:
    image, truth, predicted, count = test["cells"].T
    images = len(test["groups"])

    def totals(labels: NDArray, weights: NDArray) -> NDArray:
        flat = np.bincount(image * (classes + 1) + labels, weights, images * (classes + 1))
        return flat.reshape(images, classes + 1)[:, :classes].astype(np.int64)

    return [totals(truth, count * (truth == predicted)), totals(truth, count), totals(predicted, count)]


def group_means(scores: NDArray, groups: NDArray) -> NDArray:
    """[groups, classes] from [images, classes], so that a patient with many slices counts once."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    sums, counts = np.zeros((2, len(distinct), scores.shape[1]))
    np.add.at(sums, group_of, np.nan_to_num(scores))
    np.add.at(counts, group_of, ~np.isnan(scores))
    return metrics.ratio(sums, counts)


def class_means(scores: NDArray, groups: NDArray) -> NDArray:
    by_group = group_means(scores, groups)
    return metrics.ratio(np.nansum(by_group, 0), (~np.isnan(by_group)).sum(0))


def resampled(scores: NDArray, groups: NDArray, encoding: Encoding) -> NDArray:
    """The mean over all classes but a background: of all groups, and then without each."""
    by_group = group_means(scores, groups)
    if (background := background_of(encoding)) is not None:
        by_group[:, background] = np.nan
    return metrics.leave_one_out(np.nan_to_num(by_group), ~np.isnan(by_group) * 1.0)


def means(test: Arrays, encoding: Encoding) -> dict[str, float]:
    """And for a binary model, the areas under the curves of all pixels together."""
    scores = image_scores(test, encoding)
    found = {m.key: float(resampled(scores[column], test["groups"], encoding)[0]) for column, m in COLUMNS.items()}
    if "ranking" in test:
        found[AVERAGE_PRECISION.key], found[ROC_AREA.key] = ranking.areas(test["ranking"])
    return found
