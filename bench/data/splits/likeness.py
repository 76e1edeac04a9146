"""Find the images that look alike, by the correlation of their thumbnails, without comparing all pairs."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from bench.core.threads import usable_cores
from bench.data.images.facts import THUMBNAIL_SIDE, ImageFacts

NEIGHBOURS, TURNED_NEIGHBOURS = 8, 2
BLOCK = 4096
COARSE_SIDE = 4
# Correlation ignores contrast, but a faint picture is no view of a strong one that merely has the same outline.
LEAST_CONTRAST_RATIO = 0.7
AT_ANY_CONTRAST = 0.95  # as a brightened or darkened copy has
Link = tuple[int, int]
Turn = Callable[[NDArray], NDArray]  # of [images, rows, columns]
# The quarter turn the other way is the same link, seen from its other end.
TURNS: tuple[Turn, ...] = (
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
        self.unit = small.reshape(-1, THUMBNAIL_SIDE**2).astype(np.float32)
        if average is not None:
            self.unit -= average
        self.unit -= self.unit.mean(1, keepdims=True)
        self.contrast = np.linalg.norm(self.unit, axis=1)
        self.unit /= np.maximum(self.contrast, 1e-6)[:, None]
        cell = THUMBNAIL_SIDE // COARSE_SIDE
        # Block sums scaled like this never overstate a distance, so a radius excludes no true match.
        blocks = self.unit.reshape(-1, COARSE_SIDE, cell, COARSE_SIDE, cell)
        self.coarse = np.einsum("nyixj->nyx", blocks).reshape(-1, COARSE_SIDE**2) / cell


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
    thumbnails = b"".join(images[i].thumbnail for i in distinct.tolist())
    small = np.frombuffer(thumbnails, np.uint8).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    average = np.median(small, axis=0).ravel().astype(np.float32) if less_average else None
    upright = _Thumbnails(small, average)
    # A blank image is at one distance from all others, which would make the tree try every one.
    shown = np.flatnonzero(upright.contrast > 1e-6)
    tree = KDTree(upright.coarse[shown])

    def coarse(turn: Turn, rows: NDArray) -> NDArray:
        if average is not None:  # which does not turn with the image
            return _Thumbnails(turn(small[rows]), average).coarse
        return turn(upright.coarse[rows].reshape(-1, COARSE_SIDE, COARSE_SIDE)).reshape(len(rows), -1)

    def matches(turn: Turn | None, count: int, level: float) -> Iterable[tuple[Link, float]]:
        for start in range(0, len(shown), BLOCK):
            asked = shown[start : start + BLOCK]
            points, radius = coarse(turn, asked) if turn else upright.coarse[asked], np.sqrt(2 * (1 - level))
            for nearest in tree.query(points, count + 1, eps=1, distance_upper_bound=radius, workers=usable_cores())[
                1
            ].T:
                is_found = nearest < len(shown)
                first, second = asked[is_found], shown[nearest[is_found]]
                turned, rows = (_Thumbnails(turn(small[first]), average), slice(None)) if turn else (upright, first)
                similarity = np.einsum("ij,ij->i", turned.unit[rows], upright.unit[second])
                fainter, stronger = np.sort([turned.contrast[rows], upright.contrast[second]], axis=0)
                close = (fainter > LEAST_CONTRAST_RATIO * stronger) | (similarity >= AT_ANY_CONTRAST)
                close &= (similarity >= level) & (first != second)
                ends = distinct[first[close]].tolist(), distinct[second[close]].tolist()
                yield from zip(zip(*ends), similarity[close].tolist())

    links = dict(matches(None, NEIGHBOURS, least))
    for turn in TURNS:
        for link, similarity in matches(turn, TURNED_NEIGHBOURS, least_if_turned):
            links[link] = max(similarity, links.get(link, 0))
    return links
