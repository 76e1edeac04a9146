"""How the few stored pictures of a run are laid out as named arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import Encoding
from bench.tasks.base import Arrays, Metric, Task

PICTURE_SIZE, LARGE_PICTURE_SIZE = (128, 192), (480, 640)  # the second is for the worst images
WORST = 3  # images that each run keeps a picture of


class Picture(NamedTuple):
    pixels: NDArray
    predicted: NDArray
    truth: NDArray

    def side_by_side(self, task: Task, encoding: Encoding) -> NDArray:
        gap = np.full((len(self.pixels), 2, 3), 255, np.uint8)
        return np.hstack(
            [self.pixels, gap, task.paint(self.predicted, encoding), gap, task.paint(self.truth, encoding)]
        )


@dataclass(frozen=True)
class Pictures:
    by_image: dict[int, Picture]
    examples: list[int]  # the images that every entry is shown on
    worst: dict[int, float]  # this run's worst images, with their scores

    def to_arrays(self, metric: Metric) -> Arrays:
        arrays = {
            "examples": np.array(self.examples),
            "worst": np.array(list(self.worst), int),
            f"worst_{metric.key}": np.array(list(self.worst.values())),
        }
        for number, picture in self.by_image.items():
            arrays[f"image{number}"] = picture.pixels
            arrays[f"labels{number}"] = np.stack([picture.predicted, picture.truth]).astype(np.int16)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, metric: Metric) -> Pictures:
        examples = arrays["examples"].tolist()
        worst = dict(zip(arrays.get("worst", ()), arrays.get(f"worst_{metric.key}", ())))
        by_image = {
            number: Picture(arrays[f"image{number}"], *arrays[f"labels{number}"]) for number in [*examples, *worst]
        }
        return cls(by_image, examples, worst)
