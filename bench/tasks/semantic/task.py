"""Semantic segmentation as a `Task`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import VOID, Encoding, ModelCard, Recipe, padding_for
from bench.data.cache import Decoded
from bench.data.dataset import Dataset, Sample
from bench.data.held_out import HeldOut
from bench.data.images.geometry import crops, padded, resize_labels
from bench.data.images.pixels import read_pixels
from bench.tasks.base import Arrays, Evidence, Metric
from bench.tasks.semantic import evidence, foreground, metrics, painting
from bench.tasks.semantic.class_reader import ClassReader
from bench.tasks.semantic.labels import interpret
from bench.tasks.semantic.mask_folders import Predictions, read_predictions

if TYPE_CHECKING:
    from bench.train.device import Device
    from bench.train.learner import Learner


class Semantic:
    selects = metrics.SELECTS
    compares = metrics.COMPARES
    by_class = Metric("iou", "IoU")
    main_metrics = metrics.MAIN
    test_metrics: tuple[Metric, ...] = (metrics.PIXEL_ACCURACY, metrics.BOUNDARY_IOU)
    shown_beside_costs: tuple[Metric, ...] = (metrics.BOUNDARY_IOU,)

    read_labels = staticmethod(interpret)
    shown = staticmethod(foreground.shown)

    def encode(self, dataset: Dataset, sample: Sample) -> Decoded:
        pixels, _ = read_pixels(sample.pair.image, dataset.seen, dataset.bands)
        shape = pixels.shape[0], pixels.shape[1]
        labels = resize_labels(dataset.reader.read(sample.pair, sample.shape), shape)
        images, masks = [], []
        for crop in crops(shape, dataset.size):
            images.append(padded(pixels[crop], dataset.size, padding_for(dataset.bands)))
            masks.append(padded(labels[crop].copy(), dataset.size, VOID))
            labels[crop] = VOID  # where crops overlap, a pixel counts in the first alone
        return Decoded(np.ascontiguousarray(images), np.ascontiguousarray(masks))

    def learner(self, card: ModelCard, recipe: Recipe, device: "Device") -> "Learner":
        from bench.tasks.semantic.learner import SemanticLearner

        return SemanticLearner(card, recipe, device)

    def read_outside(self, folder: Path, held_out: HeldOut) -> Predictions:
        pairs, shapes = [sample.pair for sample in held_out.samples], [sample.shape for sample in held_out.samples]
        assert isinstance(held_out.reader, ClassReader)
        return read_predictions(folder, pairs, shapes, held_out.reader)

    def evidence(self, held_out: HeldOut, predictions: Iterable[NDArray]) -> Evidence:
        return evidence.gather(held_out, predictions)

    def scores(self, test: Arrays, encoding: Encoding) -> dict[str, float]:
        matrix = evidence.total_confusion(test, encoding)
        return metrics.scores_with_boundary(matrix, test["boundary"], foreground.background_of(encoding))

    def constant_scores(self, amounts: NDArray, predicted: int, encoding: Encoding) -> dict[str, float]:
        matrix = np.zeros((len(amounts), len(amounts)), np.int64)
        matrix[:, predicted] = amounts
        return metrics.scores(matrix, foreground.background_of(encoding))

    def resample(self, test: Arrays, encoding: Encoding, groups: Sequence[int], metric: Metric) -> NDArray:
        hits, union = evidence.overlap_by_group(test, encoding, groups)
        if metric.key == metrics.FOREGROUND_IOU.key:
            background = foreground.background_of(encoding)
            hits[:, background] = union[:, background] = 0  # a class without pixels is left out of the mean
        return metrics.leave_one_out(hits, union)

    def class_scores(self, test: Arrays, encoding: Encoding) -> NDArray:
        return metrics.class_iou(evidence.total_confusion(test, encoding))

    def confusion(self, test: Arrays, encoding: Encoding) -> NDArray:
        return evidence.total_confusion(test, encoding)[:, :-1]

    def paint(self, labels: NDArray, encoding: Encoding) -> NDArray:
        return painting.colour_table(encoding)[labels]

    def overlay(self, pixels: NDArray, labels: NDArray, encoding: Encoding) -> NDArray:
        return painting.overlay(pixels, labels, encoding)
