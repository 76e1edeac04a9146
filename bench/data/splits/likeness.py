"""Find the images that look alike, by the correlation of their thumbnails, without comparing all pairs."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from bench.data.images.facts import THUMBNAIL_SIDE, ImageFacts

NEIGHBOURS, TURNED_NEIGHBOURS = 8, 2
BLOCK = 4096
COARSE_SIDE = 4
# Correlation ignores contrast, but a faint picture is no view of a strong one that merely has the same outline.
LEAST_CONTRAST_RATIO = 0.7
AT_ANY_CONTRAST = 0.95  # as a brightened or darkened copy has
Link = tuple[int, int]
# Of [images, rows, columns]. The quarter turn the other way is the same link, seen from its other end.
TURNS: tuple[Callable[[NDArray], NDArray], ...] = (
    lambda x: x[:, :, ::-1],
    lambda x: x[:, ::-1],
    lambda x: x[:, ::-1, ::-1],
    lambda x: x.swapaxes(1, 2),
    lambda x: x.swapaxes(1, 2)[:, ::-1],
    lambda x: x.swapaxes(1, 2)[:, ::-1, ::-1],
)


class _Thumbnails:
    """Each as a vector of length one, so that a dot product is a correlation."""

    def __init__(self, small: NDArray, average: NDArray | None) -> None:
        self.unit = small.reshape(len(small), -1).astype(np.float32)
        if average is not None:
            self.unit -= average
        self.unit -= self.unit.mean(1, keepdims=True)
        self.contrast = np.linalg.norm(self.unit, axis=1)
        self.unit /= np.maximum(self.contrast, 1e-6)[:, None]
        cell = THUMBNAIL_SIDE // COARSE_SIDE
        # Block sums scaled like this never overstate a distance, so a radius excludes no true match.
        blocks = self.unit.reshape(-1, COARSE_SIDE, cell, COARSE_SIDE, cell)
        self.coarse = np.einsum("nyixj->nyx", blocks).reshape(len(small), -1) / cell


def likeness_to_the_average(images: Sequence[ImageFacts]) -> float:
    """The correlation that a typical image has with it."""
    sample = b"".join(image.thumbnail for image in images[:: 1 + len(images) // BLOCK])
    unit = _Thumbnails(np.frombuffer(sample, np.uint8).reshape(-1, THUMBNAIL_SIDE**2), None).unit
    average = unit.mean(0)
    return float(np.median(unit @ average) / max(1e-6, float(np.linalg.norm(average))))


def near_links(
    images: Sequence[ImageFacts], least: float, least_if_turned: float, less_average: bool = False
) -> dict[Link, float]:
    """Pairs of different images that correlate by `least`, or flipped or turned by `least_if_turned`, with how much."""
    from scipy.spatial import KDTree

    if least >= 1:
        return {}
    distinct = np.array(list({image.hash: index for index, image in enumerate(images)}.values()))
    small = np.frombuffer(b"".join(images[i].thumbnail for i in distinct), np.uint8)
    small = small.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    average = np.median(small, axis=0).ravel().astype(np.float32) if less_average else None
    upright = _Thumbnails(small, average)
    # A blank image is at one distance from all others, which would make the tree try every one.
    shown = np.flatnonzero(upright.contrast > 1e-6)
    tree = KDTree(upright.coarse[shown])

    def matches(turn: Callable[[NDArray], NDArray], count: int, level: float) -> Iterable[tuple[Link, float]]:
        for start in range(0, len(shown), BLOCK):
            asked = shown[start : start + BLOCK]
            block = _Thumbnails(turn(small[asked]), average)
            nearest = tree.query(block.coarse, count + 1, distance_upper_bound=np.sqrt(2 * (1 - level)), eps=1)[1]
            for column in nearest.T:
                first = np.flatnonzero(column < len(shown))
                second = shown[column[first]]
                similarity = np.einsum("ij,ij->i", block.unit[first], upright.unit[second])
                fainter, stronger = np.sort([block.contrast[first], upright.contrast[second]], axis=0)
                close = (fainter > LEAST_CONTRAST_RATIO * stronger) | (similarity >= AT_ANY_CONTRAST)
                close &= (similarity >= level) & (asked[first] != second)
                ends = distinct[asked[first[close]]].tolist(), distinct[second[close]].tolist()
                yield from zip(zip(*ends), similarity[close].tolist())

    links = dict(matches(lambda x: x, NEIGHBOURS, least))
    for turn in TURNS:
        for link, similarity in matches(turn, TURNED_NEIGHBOURS, least_if_turned):
            links[link] = max(similarity, links.get(link, 0))
    return links
