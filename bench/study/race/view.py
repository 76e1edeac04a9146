"""The one working size that a race decodes at. Its candidates see smaller copies, and are validated on its labels."""

import math

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import MAX_CLASSES, VOID
from bench.core.threads import in_threads
from bench.data.dataset import Dataset
from bench.data.images.geometry import Shape
from bench.data.summary import telling_samples

MASKS_READ, PIXELS_READ = (3, 8), 5e7
POINTS_IN_A_MASK = 1 << 15
REGIONS = 2 * MAX_CLASSES  # classes and objects that are counted apart
ALWAYS_KEPT_SIDE, LARGEST_WHOLE_SIDE = 1024, 2048
NEARLY_ALL = 0.95
SCALES = 2 ** (-np.arange(15) / 2)  # from 1 to 1/128


class Detail:
    """How much of the training labels survives at a lower resolution, as their mean IoU with themselves."""

    def __init__(self, dataset: Dataset) -> None:
        training = dataset.indices("train")
        hits, union = np.zeros((2, len(SCALES), REGIONS))
        count = int(np.clip(PIXELS_READ / math.prod(dataset.typical_shape), *MASKS_READ))
        samples = [dataset.samples[training[at]] for at in telling_samples(dataset.pixels[training], count)]
        for labels in in_threads(lambda sample: dataset.reader.regions(sample.pair, sample.shape), samples, ahead=2):
            labels = np.where(labels == VOID, VOID, labels % REGIONS)
            points = np.random.default_rng(0).integers(labels.shape, size=(POINTS_IN_A_MASK, 2))
            truth = labels[tuple(points.T)]
            for level, scale in enumerate(SCALES):
                coarse = labels[tuple(_at_centres_of_cells(points, labels.shape, scale).T)]
                counts = (truth != VOID) & (coarse != VOID)
                agreed = np.bincount(truth[counts & (truth == coarse)], minlength=REGIONS)
                hits[level] += agreed
                union[level] += np.bincount(np.append(truth[counts], coarse[counts]), minlength=REGIONS) - agreed
        self.by_scale = np.minimum.accumulate((hits / union.clip(min=1)).sum(1) / (union > 0).sum(1).clip(min=1))

    def kept(self, scale: float) -> float:
        return float(np.interp(-math.log2(scale), -np.log2(SCALES), self.by_scale))

    def least_scale(self, kept: float) -> float:
        return float(SCALES[self.by_scale >= kept].min(initial=1))


def _at_centres_of_cells(points: NDArray, shape: Shape, scale: float) -> NDArray:
    """Of a grid that lies anywhere, so that no regular pattern falls in step with it."""
    offsets = np.random.default_rng(1).uniform(-0.5, 0.5, points.shape) / scale
    return np.rint(points + offsets).clip(0, np.subtract(shape, 1)).astype(int)


def race_view(dataset: Dataset) -> Dataset:
    """Whole images, unless their labels need more pixels than that allows. No budget changes it."""
    if dataset.spec.size or dataset.spec.crop:
        return dataset
    longest = max(dataset.typical_shape)
    scale = min(1, ALWAYS_KEPT_SIDE / longest)
    if scale < 1:
        scale = max(scale, Detail(dataset).least_scale(NEARLY_ALL))
    return dataset.at_scale(scale, LARGEST_WHOLE_SIDE)
