"""Semantic segmentation as a `Task`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import VOID, Colour, Encoding, ModelCard, Recipe, padding_for
from bench.data.cache import Decoded
from bench.data.dataset import Dataset, Sample
from bench.data.held_out import HeldOut
from bench.data.images.geometry import Shape, crops, padded, resize_labels
from bench.data.images.pixels import read_pixels
from bench.data.reading import LabelReader
from bench.tasks.base import Arrays, Baseline, Evidence, Metric
from bench.tasks.semantic import by_image, choices, evidence, foreground, metrics, painting
from bench.tasks.semantic.class_reader import ClassReader
from bench.tasks.semantic.doubts import doubted_labels
from bench.tasks.semantic.into_a_model import reader_for
from bench.tasks.semantic.labels import interpret
from bench.tasks.semantic.mask_folders import Predictions, read_predictions, score_folders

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
    has_objects = False

    read_labels = staticmethod(interpret)
    shown = staticmethod(foreground.shown)
    may_select_by = staticmethod(choices.may_select_by)
    may_compare_by = staticmethod(choices.may_compare_by)
    reader_for = staticmethod(reader_for)
    score_folders = staticmethod(score_folders)
    scores = staticmethod(evidence.scores)
    summary = staticmethod(evidence.summary)
    image_scores = staticmethod(by_image.image_scores)
    doubted_labels = staticmethod(doubted_labels)
    paint = staticmethod(painting.paint)
    mistakes = staticmethod(painting.mistakes)

    def working_view(self, dataset: Dataset) -> Dataset:
        return dataset

    def object_sizes(self, dataset: Dataset, size: Shape) -> None:
        return None

    def truth(self, reader: LabelReader, sample: Sample) -> NDArray:
        return reader.read(sample.pair, sample.shape)

    def encode(self, dataset: Dataset, sample: Sample) -> Decoded:
        pixels, _ = read_pixels(sample.pair.image, dataset.seen, dataset.bands)
        shape = pixels.shape[0], pixels.shape[1]
        labels = resize_labels(self.truth(dataset.reader, sample), shape)
        images, masks = [], []
        for crop in crops(shape, dataset.size):
            images.append(padded(pixels[crop], dataset.size, padding_for(dataset.bands)))
            masks.append(padded(labels[crop].copy(), dataset.size, VOID))
            labels[crop] = VOID  # where crops overlap, a pixel counts in the first alone
        return Decoded(np.ascontiguousarray(images), np.ascontiguousarray(masks))

    def learner(self, card: ModelCard, recipe: Recipe, device: Device) -> Learner:
        from bench.tasks.semantic.learner import SemanticLearner

        return SemanticLearner(card, recipe, device)

    def read_outside(self, folder: Path, held_out: HeldOut) -> Predictions:
        pairs, shapes = [sample.pair for sample in held_out.samples], [sample.shape for sample in held_out.samples]
        assert isinstance(held_out.reader, ClassReader)
        return read_predictions(folder, pairs, shapes, held_out.reader)

    def evidence(self, held_out: HeldOut, predictions: Iterable[NDArray]) -> Evidence:
        return evidence.gather(held_out, predictions)

    def image_means(self, test: Arrays, encoding: Encoding) -> dict[str, float]:
        means = by_image.means(test, encoding)
        return {title: means[metric.key] for metric, title in by_image.TITLES.items() if metric.key in means}

    def image_class_means(self, test: Arrays, encoding: Encoding) -> Arrays:
        scores = by_image.image_scores(test, encoding)
        return {
            by_image.TITLES[m]: by_image.class_means(scores[c], test["groups"]) for c, m in by_image.COLUMNS.items()
        }

    def baseline(self, commonest: int, encoding: Encoding) -> Baseline:
        name = encoding.names[commonest]
        return Baseline(name, f"always predicting “{name}”", (self.selects, self.compares), f"Always “{name}”")

    def constant_scores(self, amounts: NDArray, predicted: int, encoding: Encoding) -> dict[str, float]:
        matrix = np.zeros((len(amounts), len(amounts)), np.int64)
        matrix[:, predicted] = amounts
        return metrics.scores(matrix, foreground.background_of(encoding))

    def resample(self, test: Arrays, encoding: Encoding, groups: Sequence[int], metric: Metric) -> NDArray:
        if column := next((column for column, own in by_image.COLUMNS.items() if own == metric), None):
            return by_image.resampled(by_image.image_scores(test, encoding)[column], np.array(groups), encoding)
        hits, union = evidence.overlap_by_group(test, encoding, groups)
        if metric.key in (metrics.DICE.key, metrics.FOREGROUND_DICE.key):
            hits, union = 2 * hits, union + hits
        if metric.key in (metrics.FOREGROUND_IOU.key, metrics.FOREGROUND_DICE.key):
            background = foreground.background_of(encoding)
            hits[:, background] = union[:, background] = 0  # a class without pixels is left out of the mean
        return metrics.leave_one_out(hits, union)

    def class_scores(self, test: Arrays, encoding: Encoding) -> NDArray:
        return metrics.class_iou(evidence.total_confusion(test, encoding))

    def amounts(self, test: Arrays, encoding: Encoding) -> NDArray:
        return evidence.total_confusion(test, encoding).sum(1)

    def confusion(self, test: Arrays, encoding: Encoding) -> NDArray:
        return evidence.total_confusion(test, encoding)[:, :-1]

    def legend(self, pictures: list[NDArray], encoding: Encoding) -> dict[str, Colour]:
        seen = np.bincount(np.concatenate([picture[picture != VOID] for picture in pictures]), minlength=1)
        commonest_first = [encoding.classes[label] for label in np.argsort(-seen, kind="stable") if seen[label]]
        return {label.name: label.colour for label in commonest_first}

    def overlay(self, pixels: NDArray, labels: NDArray, encoding: Encoding) -> NDArray:
        return painting.overlay(pixels, resize_labels(labels, (pixels.shape[0], pixels.shape[1])), encoding)
