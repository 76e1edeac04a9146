"""Count predicted labels against the test masks at their original size, keeping each image's counts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import Encoding
from bench.core.threads import in_threads
from bench.data.dataset import Sample
from bench.data.held_out import HeldOut
from bench.data.images.geometry import fitted, resize_labels
from bench.data.images.pixels import read_picture
from bench.tasks.base import Arrays, Evidence
from bench.tasks.pictures import PICTURE_SIZE, WORST, Picture, Pictures
from bench.tasks.semantic import metrics


class _Counted(NamedTuple):
    confusion: NDArray
    boundary: NDArray
    small_labels: list[NDArray]  # the prediction and the truth, for a picture


def gather(held_out: HeldOut, predictions: Iterable[NDArray]) -> Evidence:
    """In `test`, "cells" has a row of image, truth, prediction and count for each filled cell of an image's matrix."""
    classes = len(held_out.reader.encoding.classes)

    def count(item: tuple[Sample, NDArray]) -> _Counted:
        sample, predicted = item
        truth = held_out.reader.read(sample.pair, sample.shape)
        return _Counted(
            metrics.confusion(truth, predicted, classes),
            metrics.boundary_overlap(truth, predicted, classes),
            [resize_labels(labels, fitted(sample.shape, PICTURE_SIZE)) for labels in (predicted, truth)],
        )

    cells, boundary = [], np.zeros((2, classes), np.int64)
    worst: dict[int, float] = {}
    shown: dict[int, list[NDArray]] = {}
    for image, counted in enumerate(in_threads(count, zip(held_out.samples, predictions), ahead=2)):
        rows, columns = counted.confusion.nonzero()
        cells.append(np.column_stack([np.full(len(rows), image), rows, columns, counted.confusion[rows, columns]]))
        boundary += counted.boundary
        worst[image] = np.nan_to_num(metrics.scores(counted.confusion)[metrics.COMPARES.key], nan=1)
        worst = dict(sorted(worst.items(), key=lambda item: item[1])[:WORST])
        shown[image] = counted.small_labels
        shown = {kept: labels for kept, labels in shown.items() if kept in worst or kept in held_out.examples}
    by_image = {
        image: Picture(read_picture(held_out.images[image], PICTURE_SIZE, held_out.bands), *labels)
        for image, labels in shown.items()
    }
    pictures = Pictures(by_image, held_out.examples, worst)
    return Evidence({"cells": np.concatenate(cells), "boundary": boundary}, pictures.to_arrays(metrics.COMPARES))


def total_confusion(test: Arrays, encoding: Encoding) -> NDArray:
    classes = len(encoding.classes)
    _, truth, predicted, count = test["cells"].T
    flat = np.bincount(truth * (classes + 1) + predicted, count, classes * (classes + 1))
    return flat.reshape(classes, classes + 1).astype(np.int64)


def overlap_by_group(test: Arrays, encoding: Encoding, groups: Sequence[int]) -> tuple[NDArray, NDArray]:
    """Intersection and union, each [groups, classes], where `groups` gives each image's group."""
    classes = len(encoding.classes)
    distinct, group_of = np.unique(groups, return_inverse=True)
    image, truth, predicted, count = test["cells"].T

    def totals(labels: NDArray, weights: NDArray) -> NDArray:
        flat = np.bincount(group_of[image] * (classes + 1) + labels, weights, len(distinct) * (classes + 1))
        return flat.reshape(len(distinct), classes + 1)[:, :classes]

    hits = totals(truth, count * (truth == predicted))
    return hits, totals(truth, count) + totals(predicted, count) - hits
