"""Instance and panoptic segmentation as `Task`s."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import VOID, DataSpec, Encoding, ModelCard, Recipe, padding_for
from bench.data.cache import Decoded
from bench.data.dataset import Dataset, Sample
from bench.data.held_out import HeldOut
from bench.data.images.geometry import crops, padded
from bench.data.images.pixels import read_pixels
from bench.data.reading import LabelReader
from bench.tasks.base import Arrays, Baseline, Evidence, Metric, Shown
from bench.tasks.objects import evidence, outside, painting, precision, quality, scoring, sizes
from bench.tasks.objects.planes import to_planes
from bench.tasks.objects.precision import AP, AP50, Matches
from bench.tasks.objects.reader import ObjectReader, read_objects, reader_for
from bench.tasks.objects.scene import Scene

if TYPE_CHECKING:
    from bench.train.device import Device
    from bench.train.learner import Learner

# AP is no sum over images, and is computed anew for each group that is left out. Beyond so many, groups are pooled.
MOST_GROUPS = 64
MARKS = "In a prediction, a red ring marks a false object, and a white ring one that was missed."


class Instance:
    selects = compares = by_class = AP
    main_metrics = (AP50, AP)
    test_metrics: tuple[Metric, ...] = (precision.AP75, precision.BOX_AP, precision.COUNT_ERROR)
    shown_beside_costs: tuple[Metric, ...] = ()
    has_objects = True

    read_labels = staticmethod(read_objects)
    object_sizes = staticmethod(sizes.object_sizes)
    working_view = staticmethod(sizes.sized_for_objects)
    scores = staticmethod(evidence.scores)
    summary = staticmethod(evidence.summary)
    reader_for = staticmethod(reader_for)
    paint = staticmethod(painting.paint)
    legend = staticmethod(painting.legend)
    overlay = staticmethod(painting.overlay)

    def shown(self, encoding: Encoding) -> Shown:
        note = "AP is COCO's mask AP, with no cap on the number of objects."
        return Shown(AP, self.main_metrics, (), (AP50,), note, self.test_metrics, tuple(encoding.stuff), MARKS)

    def may_select_by(self, encoding: Encoding) -> tuple[Metric, ...]:
        return self.main_metrics

    def may_compare_by(self, encoding: Encoding) -> tuple[Metric, ...]:
        return (self.compares,)

    def image_scores(self, test: Arrays, encoding: Encoding) -> dict[str, Any]:
        """AP and PQ mean little for one image."""
        return {}

    image_means = image_class_means = image_scores

    def doubted_labels(self, tests: Sequence[Arrays], encoding: Encoding) -> None:
        return None

    def mistakes(self, pixels: NDArray, predicted: NDArray, truth: NDArray, encoding: Encoding) -> NDArray:
        """They are marked in the prediction."""
        return pixels

    def truth(self, reader: LabelReader, sample: Sample) -> Scene:
        assert isinstance(reader, ObjectReader)
        return reader.scene(sample.pair, sample.shape)

    def encode(self, dataset: Dataset, sample: Sample) -> Decoded:
        pixels, _ = read_pixels(sample.pair.image, dataset.seen, dataset.bands)
        shape, (planes,) = (pixels.shape[0], pixels.shape[1]), dataset.reader.planes.per_pixel
        labels = to_planes(self.truth(dataset.reader, sample).resized(shape), layers=planes - 1)
        windows = crops(shape, dataset.size)
        images = [padded(pixels[window], dataset.size, padding_for(dataset.bands)) for window in windows]
        return Decoded(np.array(images), np.array([padded(labels[window], dataset.size, VOID) for window in windows]))

    def learner(self, card: ModelCard, recipe: Recipe, device: Device) -> Learner:
        from bench.tasks.objects.learner import ObjectLearner

        return ObjectLearner(card, recipe, device)

    def read_outside(self, folder: Path, held_out: HeldOut) -> outside.Predictions:
        assert isinstance(held_out.reader, ObjectReader)
        pairs, shapes = [sample.pair for sample in held_out.samples], [sample.shape for sample in held_out.samples]
        return outside.read_predictions(folder, pairs, shapes, held_out.reader, self.compares == quality.PQ).checked()

    def score_folders(self, predicted: Path, true: Path, spec: DataSpec) -> dict[str, Any]:
        return scoring.score_folders(predicted, true, spec, self.compares)

    def evidence(self, held_out: HeldOut, predictions: Iterable[Scene]) -> Evidence:
        return evidence.gather(held_out, predictions, self.compares)

    def baseline(self, commonest: int, encoding: Encoding) -> Baseline:
        first = self.main_metrics[0]
        return Baseline("no objects", "finding no object", (first, first), "No objects")

    def constant_scores(self, amounts: NDArray, predicted: int, encoding: Encoding) -> dict[str, float]:
        return dict.fromkeys((AP.key, AP50.key, quality.OF_THINGS[0].key), 0.0)

    def resample(self, test: Arrays, encoding: Encoding, groups: Sequence[int], metric: Metric) -> NDArray:
        numbers, whole = np.unique(groups, return_inverse=True)[1], self.scores(test, encoding)[metric.key]
        if metric == quality.PQ:
            without_each = quality.without_each(test[evidence.QUALITY], numbers)
        else:
            without_each = Matches.stored_in(test).without_each(numbers % MOST_GROUPS)
        return np.append(whole, np.nan_to_num(without_each, nan=whole))

    def class_scores(self, test: Arrays, encoding: Encoding) -> NDArray:
        return evidence.class_scores(test)

    def amounts(self, test: Arrays, encoding: Encoding) -> NDArray:
        if evidence.QUALITY in test:
            return test[evidence.QUALITY][..., [quality.HITS, quality.MISSED]].sum((0, 2))
        return Matches.stored_in(test).true.sum(0)

    def confusion(self, test: Arrays, encoding: Encoding) -> None:
        return None


class Panoptic(Instance):
    selects = compares = by_class = quality.PQ
    main_metrics = (quality.OF_THINGS[0], quality.PQ)
    test_metrics = (quality.SQ, quality.RQ, *quality.OF_THINGS[1:], *quality.OF_STUFF, AP, AP50, precision.COUNT_ERROR)

    def shown(self, encoding: Encoding) -> Shown:
        note = "PQ is panoptic quality, as the mean over the classes of things and stuff."
        return Shown(quality.PQ, self.main_metrics, (), self.main_metrics[:1], note, self.test_metrics, (), MARKS)
