"""Count predicted labels against the test masks at their original size, keeping each image's counts."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import Encoding
from bench.core.threads import in_threads, usable_cores
from bench.data.held_out import HeldOut
from bench.data.images.geometry import Shape, exceeds, fitted, resize_labels
from bench.data.images.pixel_size import Ruler
from bench.data.images.pixels import as_picture, read_pixels
from bench.tasks.base import Arrays, Evidence, as_json
from bench.tasks.pictures import LARGE_PICTURE_SIZE, PICTURE_SIZE, WORST, Picture, Pictures
from bench.tasks.semantic import by_image, metrics, ranking
from bench.tasks.semantic.distances import Distances, outline_distances
from bench.tasks.semantic.foreground import background_of
from bench.tasks.semantic.ranking import Ranked

IMAGES_AHEAD = min(usable_cores(), 8)
GRID = (32, 32)  # of points that are kept of every image, to tell where models agree


class Counted(NamedTuple):
    """One image."""

    cells: NDArray  # a row of truth, prediction and count for each filled cell of its confusion matrix
    boundary: NDArray
    distances: list[Distances]
    ranking: NDArray | None  # for a binary model
    grid: NDArray  # of the prediction and the truth


def count(truth: NDArray, prediction: NDArray | Ranked, encoding: Encoding, ruler: Ruler, image: int) -> Counted:
    predicted, bins = prediction if isinstance(prediction, Ranked) else (prediction, None)
    matrix = metrics.confusion(truth, predicted, len(encoding.classes))
    return Counted(
        np.column_stack([*matrix.nonzero(), matrix[matrix > 0]]),
        metrics.boundary_overlap(truth, predicted, len(encoding.classes)),
        outline_distances(truth, predicted, ruler.sides[image], ruler.tolerance),
        None if bins is None else ranking.histogram(truth, bins, 1 - (background_of(encoding) or 0)),
        np.stack([resize_labels(labels, GRID).ravel() for labels in (predicted, truth)]),
    )


def as_arrays(images: Iterable[Counted], ruler: Ruler) -> Arrays:
    """The rows of "cells" and "distances" begin with their image's number."""
    cells, distances, areas, grids = [], list[tuple](), [], []
    boundary = histogram = np.zeros((), np.int64)
    for image, counted in enumerate(images):
        cells.append(np.insert(counted.cells, 0, image, axis=1))
        distances += [(image, *row) for row in counted.distances]
        grids.append(counted.grid)
        boundary = boundary + counted.boundary
        if counted.ranking is not None:
            areas.append(ranking.areas(counted.ranking))
            histogram = histogram + counted.ranking
    return {
        "cells": np.concatenate(cells),
        "boundary": boundary,
        "distances": np.reshape(distances, (-1, 4)),
        "ruler": np.array(ruler.description),
        "grid": np.stack(grids, axis=1).astype(np.int16),
    } | ({"areas": np.array(areas), "ranking": histogram} if areas else {})


def gather(held_out: HeldOut, predictions: Iterable[NDArray | Ranked]) -> Evidence:
    encoding = held_out.reader.encoding
    worst: dict[int, float] = {}
    shown: dict[int, list[NDArray]] = {}

    def judge(item: tuple[int, NDArray | Ranked]) -> tuple[Counted, list[NDArray]]:
        image, prediction = item
        truth = held_out.reader.read(held_out.samples[image].pair, held_out.samples[image].shape)
        labels = prediction.labels if isinstance(prediction, Ranked) else prediction
        return count(truth, prediction, encoding, held_out.ruler, image), [labels, truth]

    def keeping_the_worst() -> Iterator[Counted]:
        for image, (counted, labels) in enumerate(in_threads(judge, enumerate(predictions), ahead=IMAGES_AHEAD)):
            matrix = total_confusion({"cells": np.insert(counted.cells, 0, 0, axis=1)}, encoding)
            worst[image] = np.nan_to_num(metrics.scores(matrix)[metrics.COMPARES.key], nan=1)
            if len(worst) > WORST:
                del worst[dropped := max(reversed(worst), key=worst.__getitem__)]
                if dropped not in held_out.examples:
                    shown.pop(dropped, None)
            if image in worst or image in held_out.examples:
                shown[image] = [resize_labels(each, _picture_shape(each.shape, LARGE_PICTURE_SIZE)) for each in labels]
            yield counted

    test, kept = as_arrays(keeping_the_worst(), held_out.ruler), {}
    for image, labels in shown.items():
        shape = _picture_shape(held_out.samples[image].shape, LARGE_PICTURE_SIZE if image in worst else PICTURE_SIZE)
        pixels = as_picture(read_pixels(held_out.images[image], partial(_always, shape), held_out.bands)[0])
        kept[image] = Picture(pixels, *(resize_labels(each, shape) for each in labels))
    pictures = Pictures(kept, held_out.examples, dict(sorted(worst.items(), key=lambda item: item[1])))
    return Evidence(test, pictures.to_arrays(metrics.COMPARES))


def _picture_shape(shape: Sequence[int], most: Shape) -> Shape:
    own = shape[0], shape[1]
    return fitted(own, most) if exceeds(own, most) else own


def _always(shape: Shape, _: Shape) -> Shape:
    return shape


def summary(test: Arrays, encoding: Encoding) -> dict[str, Any]:
    ious = metrics.class_iou(total_confusion(test, encoding))
    return {
        **{key: as_json(score) for key, score in scores(test, encoding).items()},
        "iou": {name: as_json(iou) for name, iou in zip(encoding.names, ious)},
        "distances": str(test["ruler"]),
    }


def scores(test: Arrays, encoding: Encoding) -> dict[str, float]:
    pooled = metrics.scores_with_boundary(total_confusion(test, encoding), test["boundary"], background_of(encoding))
    return pooled | by_image.means(test, encoding)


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
