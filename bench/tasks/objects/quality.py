"""Panoptic quality, from counts that add up over images. Crowds are void."""

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import VOID, Encoding
from bench.data.masks.raw import histogram
from bench.tasks.base import Metric
from bench.tasks.objects.precision import mean_of_known
from bench.tasks.objects.scene import Scene
from bench.tasks.semantic.metrics import ratio

IOU_SUM, HITS, FALSE, MISSED = range(4)

PQ = Metric("pq", "PQ")
SQ = Metric("sq", "SQ", "SQ is the mean IoU of the matched segments, and RQ their F1 score.")
RQ = Metric("rq", "RQ")
OF_THINGS = tuple(Metric(f"{metric.key}_things", f"{metric.title} of things") for metric in (PQ, SQ, RQ))
OF_STUFF = tuple(Metric(f"{metric.key}_stuff", f"{metric.title} of stuff") for metric in (PQ, SQ, RQ))


def counts(truth: Scene, predicted: Scene, encoding: Encoding) -> NDArray:
    """[classes, 4], for one image."""
    (true_map, true_labels), (own_map, own_labels) = truth.segments(encoding), predicted.segments(encoding)
    width = len(own_labels) + 1
    pairs, shared = histogram((true_map.astype(np.int64) - VOID) * width + (own_map - VOID))
    true, own = np.divmod(pairs, width)  # each counted from 1, after void
    true_areas = np.bincount(true, shared, len(true_labels) + 1)[1:]
    own_areas, on_void = (np.bincount(own, pixels, width)[1:] for pixels in (shared, shared * (true == 0)))
    both = (true > 0) & (own > 0)
    true, own, shared = true[both] - 1, own[both] - 1, shared[both]
    iou = shared / (true_areas[true] + own_areas[own] - on_void[own] - shared)
    hits = (iou > 0.5) & (true_labels[true] == own_labels[own])
    is_missed, is_false = true_areas > 0, (own_areas > 0) & (2 * on_void <= own_areas)
    is_missed[true[hits]] = is_false[own[hits]] = False

    def by_class(labels: NDArray, weights: NDArray | None = None) -> NDArray:
        return np.bincount(labels, weights, len(encoding.classes))

    matched = true_labels[true[hits]]
    columns = by_class(matched, iou[hits]), *map(by_class, (matched, own_labels[is_false], true_labels[is_missed]))
    return np.column_stack(columns).astype(float)


def by_class(totals: NDArray) -> NDArray:
    """Rows of PQ, SQ and RQ, with NaN for a class in neither truth nor prediction."""
    segments = totals[:, HITS] + (totals[:, FALSE] + totals[:, MISSED]) / 2
    segmentation = np.where(segments > 0, totals[:, IOU_SUM] / totals[:, HITS].clip(min=1), np.nan)
    return np.stack([ratio(totals[:, IOU_SUM], segments), segmentation, ratio(totals[:, HITS], segments)])


def scores(totals: NDArray, encoding: Encoding) -> dict[str, float]:
    table, found = by_class(totals), dict[str, float]()
    parts = {(PQ, SQ, RQ): table, OF_THINGS: table[:, list(encoding.things)], OF_STUFF: table[:, encoding.stuff]}
    for metrics, rows in parts.items():
        found |= {metric.key: mean_of_known(row) for metric, row in zip(metrics, rows)}
    return found


def without_each(by_image: NDArray, groups: NDArray) -> NDArray:
    """The PQ without each group in turn. `groups` numbers each image's from 0."""
    by_group = np.zeros((groups.max() + 1, *by_image.shape[1:]))
    np.add.at(by_group, groups, by_image)
    totals = by_group.sum(0)
    return np.array([mean_of_known(by_class(totals - own)[0]) for own in by_group])
