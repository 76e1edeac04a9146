"""Which images an epoch takes. It depends on the recipe, the seed and the epoch's number alone."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import Recipe

GROWTH = 1.2  # so an image is drawn about six times for each time that a new one must be decoded or encoded


class Order(NamedTuple):
    positions: NDArray
    in_use: int  # the images from this position on have not joined yet


def order_of_epoch(images: int, recipe: Recipe, run: tuple[int, int], epoch: int, rng: np.random.Generator) -> Order:
    """`run` is the seed and fold. Epochs of a set length are cut from one endless series of shuffled passes."""
    if not recipe.epoch_images and not recipe.first_images:
        return Order(rng.permutation(images), images)
    length = recipe.epoch_images or images
    to_skip, parts, missing = epoch * length, [], length
    for number, in_use in enumerate(_passes(images, recipe.first_images or images)):
        if to_skip < in_use:
            parts.append(np.random.default_rng([*run, number, 1]).permutation(in_use)[to_skip:][:missing])
            if not (missing := missing - len(parts[-1])):
                break
        to_skip = max(0, to_skip - in_use)
    return Order(np.concatenate(parts), in_use)


def _passes(images: int, first: int) -> Iterator[int]:
    in_use = min(first, images)
    while True:
        yield in_use
        in_use = min(images, math.ceil(in_use * GROWTH))
