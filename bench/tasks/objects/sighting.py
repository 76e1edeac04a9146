"""What a model makes of one input, before it is drawn on any grid of pixels."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from bench.core.spec import VOID, Encoding
from bench.data.images.geometry import Shape
from bench.data.masks.patches import Box, Patch
from bench.tasks.objects.scene import Object, Scene, best_first
from bench.tasks.semantic.enlarge import enlarged_labels


class SoftObject(NamedTuple):
    label: int
    score: float
    box: tuple[float, float, float, float]  # top, left, bottom and right, in the input's pixels
    shares: NDArray  # an even grid over the box, of the probability that the object is there


@dataclass(frozen=True)
class Sighting:
    objects: list[SoftObject]
    class_scores: Tensor | None  # [classes, height, width], for the panoptic task

    def drawn(self, seen: Shape, shape: Shape, encoding: Encoding) -> Scene:
        """`seen` is the input's part that is no padding, and `shape` what that is resized to."""
        factors = shape[0] / seen[0], shape[1] / seen[1]
        objects = [Object(soft.label, _patch(soft, factors, shape), soft.score) for soft in self.objects]
        visible = best_first([found for found in objects if found.patch.area])
        return Scene(shape, visible, self._stuff(seen, shape, encoding.stuff))

    def _stuff(self, seen: Shape, shape: Shape, stuff: list[int]) -> NDArray | None:
        if self.class_scores is None:
            return None
        if len(stuff) < 2:
            return np.full(shape, stuff[0] if stuff else VOID, np.int16)
        scores = self.class_scores[stuff, : seen[0], : seen[1]].float()
        return np.array(stuff, np.int16)[enlarged_labels([scores], seen, shape)]


def _patch(soft: SoftObject, factors: tuple[float, float], shape: Shape) -> Patch:
    top, left, bottom, right = (side * factors[number % 2] for number, side in enumerate(soft.box))
    # The pixels whose centres lie in the box.
    box = Box(*(math.ceil(side - 0.5) for side in (top, left, bottom, right))).meet(Box(0, 0, *shape))
    down = _bilinear(range(box.top, box.bottom), top, bottom, soft.shares.shape[0])
    across = _bilinear(range(box.left, box.right), left, right, soft.shares.shape[1])
    return Patch.of(down @ soft.shares @ across.T > 0.5, box.top, box.left)


def _bilinear(pixels: range, start: float, end: float, cells: int) -> NDArray:
    """[pixels, cells]: the weight in each pixel of each of the cells, which divide `start` to `end` between them."""
    places = (np.arange(pixels.start, pixels.stop) + 0.5 - start) * (cells / max(end - start, 1e-6)) - 0.5
    return np.maximum(0, 1 - np.abs(places.clip(0, cells - 1)[:, None] - np.arange(cells)), dtype=np.float32)
