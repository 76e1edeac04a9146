"""Score predicted labels against a dataset's masks at their original size, keeping each image's counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench import metrics
from bench.data.check import telling_samples
from bench.data.dataset import Dataset, Sample
from bench.data.images import fitted, in_threads, read_fitted, resize_labels
from bench.data.labels import LabelReader
from bench.data.masks import colour_table
from bench.spec import Encoding

PICTURE_SIZE = (128, 192)
EXAMPLES = 4
WORST = 3
Arrays = dict[str, NDArray]


@dataclass(frozen=True)
class HeldOut:
    """The test split, with all that a worker needs to score it."""

    samples: list[Sample]
    reader: LabelReader
    white: int | None
    examples: list[int]  # the images that every model's prediction is shown for

    @classmethod
    def of(cls, dataset: Dataset) -> "HeldOut":
        indices = dataset.indices("test")
        examples = telling_samples(dataset.pixels[indices], EXAMPLES)
        return cls([dataset.samples[i] for i in indices], dataset.reader, dataset.white, examples)

    @property
    def images(self) -> list[Path]:
        return [sample.pair.image for sample in self.samples]

    def score(self, predictions: Iterable[NDArray]) -> dict[str, Arrays]:
        """The arrays that the store keeps of a run: 'test' and 'pictures'."""
        classes = len(self.reader.encoding.classes)

        def count(item: tuple[Sample, NDArray]) -> tuple[NDArray, NDArray, NDArray]:
            sample, predicted = item
            truth = self.reader.read(sample.pair.label, sample.shape)
            small = np.stack([resize_labels(x, fitted(sample.shape, PICTURE_SIZE)) for x in (predicted, truth)])
            return (
                metrics.confusion(truth, predicted, classes),
                metrics.boundary_overlap(truth, predicted, classes),
                small,
            )

        cells, boundary = [], np.zeros((2, classes), np.int64)
        errors: dict[int, float] = {}
        shown: dict[int, NDArray] = {}
        for image, (matrix, outline, small) in enumerate(in_threads(count, zip(self.samples, predictions), ahead=2)):
            rows, columns = matrix.nonzero()
            cells.append(np.column_stack([np.full(len(rows), image), rows, columns, matrix[rows, columns]]))
            boundary += outline
            shown[image], errors[image] = small, np.nan_to_num(metrics.scores(matrix)["miou"], nan=1)
            errors = dict(sorted(errors.items(), key=lambda item: item[1])[:WORST])
            shown = {i: labels for i, labels in shown.items() if i in errors or i in self.examples}
        pictures = {"examples": np.array(self.examples), "worst": np.array(list(errors))}
        pictures["worst_miou"] = np.array(list(errors.values()))
        for image, labels in shown.items():
            pictures |= picture(image, read_fitted(self.images[image], PICTURE_SIZE, self.white)[0], *labels)
        return {"test": {"cells": np.concatenate(cells), "boundary": boundary}, "pictures": pictures}


def picture(number: int, pixels: NDArray, predicted: NDArray, truth: NDArray) -> Arrays:
    return {f"image{number}": pixels, f"labels{number}": np.stack([predicted, truth]).astype(np.int16)}


def total_confusion(cells: NDArray, classes: int) -> NDArray:
    """`cells` has a row of image, truth, prediction and count for each filled cell of each image's matrix."""
    flat = np.bincount(cells[:, 1] * (classes + 1) + cells[:, 2], cells[:, 3], classes * (classes + 1))
    return flat.reshape(classes, classes + 1).astype(np.int64)


def overlap_by_group(cells: NDArray, groups: Sequence[int], classes: int) -> tuple[NDArray, NDArray]:
    """Intersection and union, each [groups, classes], where `groups` gives each image's group."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    image, truth, predicted, count = cells.T

    def totals(labels: NDArray, weights: NDArray) -> NDArray:
        flat = np.bincount(group_of[image] * (classes + 1) + labels, weights, len(distinct) * (classes + 1))
        return flat.reshape(len(distinct), classes + 1)[:, :classes]

    hits = totals(truth, count * (truth == predicted))
    return hits, totals(truth, count) + totals(predicted, count) - hits


def picture_row(pictures: Arrays, number: int, encoding: Encoding) -> NDArray:
    """Image, prediction and truth, side by side."""
    predicted, truth = colour_table(encoding)[pictures[f"labels{number}"]]
    gap = np.full((len(truth), 2, 3), 255, np.uint8)
    return np.hstack([pictures[f"image{number}"], gap, predicted, gap, truth])
