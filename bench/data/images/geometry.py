"""Shapes, and how an image is laid on the working size."""

import math

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, int]  # height, width
LEAST_SHARE_FILLED = 0.25


def fitted(shape: Shape, canvas: Shape) -> Shape:
    """The largest shape inside `canvas` with the aspect ratio of `shape`."""
    return scaled(shape, min(canvas[0] / shape[0], canvas[1] / shape[1]))


def scaled(shape: Shape, factor: float) -> Shape:
    return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor))


def as_seen(shape: Shape, canvas: Shape) -> Shape:
    """The shape that a model sees an image at: fitted, unless it is a panorama, which then takes several tiles."""
    fit, cover = sorted((canvas[0] / shape[0], canvas[1] / shape[1]))
    is_panorama = fit / cover < LEAST_SHARE_FILLED
    return scaled(shape, max(fit, min(cover, 1)) if is_panorama else fit)


def exceeds(shape: Shape, canvas: Shape) -> bool:
    return shape[0] > canvas[0] or shape[1] > canvas[1]


def padded(pixels: NDArray, canvas: Shape, fill: int | tuple[int, ...]) -> NDArray:
    if pixels.shape[:2] == canvas:
        return pixels
    result = np.empty((*canvas, *pixels.shape[2:]), pixels.dtype)
    result[:] = fill
    result[: pixels.shape[0], : pixels.shape[1]] = pixels
    return result


def resize_labels(labels: NDArray, shape: Shape) -> NDArray:
    """Nearest by pixel centres, which stays aligned with a bilinearly resized image."""
    rows, columns = (((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(shape, labels.shape))
    return labels[rows][:, columns]


def thinned(pixels: NDArray, most: int) -> NDArray:
    """An even grid of about `most` of the pixels at most."""
    step = math.ceil(math.sqrt(pixels.shape[0] * pixels.shape[1] / most))
    return pixels[::step, ::step]


def tile_starts(length: int, tile: int, stride: int) -> list[int]:
    """Starts of the tiles that cover `length`; the last lies flush with the end."""
    last = max(0, length - tile)
    return [*range(0, last, stride), last]


def crops(shape: Shape, size: Shape) -> list[tuple[slice, slice]]:
    """The fixed grid that covers an image."""
    tops, lefts = (tile_starts(length, tile, tile) for length, tile in zip(shape, size))
    return [(slice(top, top + size[0]), slice(left, left + size[1])) for top in tops for left in lefts]
