"""What the training objects say about the size to work at, and about a model's anchors."""

import math

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.spec import ObjectSizes
from bench.data.dataset import Dataset
from bench.data.images.geometry import Shape

SMALL, LARGE = 0.1, 0.98  # quantiles
LEAST_SMALL_SIDE = 10  # pixels that small objects should keep
LARGEST_WHOLE_SIDE = 1024


def _sides_and_counts(dataset: Dataset) -> tuple[NDArray, NDArray]:
    """At the working size: each training object's side, and for each image, the objects in one input."""
    assert dataset.census is not None
    sides, counts = [], []
    for index in dataset.indices("train"):
        shape, areas = dataset.samples[index].shape, dataset.census[index][:, 1]
        seen = math.prod(dataset.seen(shape))
        sides.append(np.sqrt(areas * seen / math.prod(shape)))
        counts.append(len(areas) * min(1, math.prod(dataset.size) / seen))
    if not any(counts):
        raise InputError("The training images hold no object, so there is nothing to learn.")
    return np.concatenate(sides), np.array(counts)


def object_sizes(dataset: Dataset, size: Shape) -> ObjectSizes:
    """`size` is what the working size is resized to."""
    sides, counts = _sides_and_counts(dataset)
    small, usual, large = (np.quantile(sides, (SMALL, 0.5, LARGE)) * max(size) / max(dataset.size)).round(1).tolist()
    return ObjectSizes(small_side=small, usual_side=usual, large_side=large, usual_count=round(float(counts.mean()), 1))


def sized_for_objects(dataset: Dataset) -> Dataset:
    """Unless its size is stated, images are shrunk no further than their small objects allow."""
    small_side = object_sizes(dataset, dataset.size).small_side
    if (
        dataset.spec.size
        or dataset.spec.crop
        or dataset.size == dataset.typical_shape
        or small_side >= LEAST_SMALL_SIDE
    ):
        return dataset
    scale = max(dataset.size) / max(dataset.typical_shape) * LEAST_SMALL_SIDE / max(small_side, 0.1)
    return dataset.at_scale(min(1, scale), LARGEST_WHOLE_SIDE)
