"""How far each class's predicted outline lies from its true one, in one image."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import VOID

PERCENTILE = 95
MOST_POINTS_MEASURED = 10_000  # of an outline, spread evenly; a noisy prediction is outline all over


class Distances(NamedTuple):
    label: int
    hd95: float
    nsd: float


def outline_distances(
    truth: NDArray, predicted: NDArray, pixel_size: tuple[float, float], tolerance: float
) -> list[Distances]:
    """For each class that either has. One that the other lacks scores the worst there is: the diagonal, and 0."""
    true, found = _outlines(truth), _outlines(np.where(truth == VOID, VOID, predicted))
    rows = []
    for label in sorted(true.keys() | found.keys()):
        if label not in true or label not in found:
            rows.append(Distances(label, float(np.hypot(*np.multiply(truth.shape, pixel_size))), 0.0))
            continue
        outlines = true[label] * pixel_size, found[label] * pixel_size
        both_ways = _to_the_nearest(*outlines), _to_the_nearest(*outlines[::-1])
        # The margin is for rounding, where the tolerance is a whole number of pixels.
        shares_within = [np.mean(distances <= tolerance * (1 + 1e-9)) for distances in both_ways]
        nsd = np.average(shares_within, weights=list(map(len, outlines)))
        rows.append(Distances(label, max(float(np.percentile(each, PERCENTILE)) for each in both_ways), float(nsd)))
    return rows


def _outlines(labels: NDArray) -> dict[int, NDArray]:
    """By class, the row and column of each pixel that has another label, or the image's edge, on one of its sides."""
    is_edge = np.ones(labels.shape, bool)
    inner = labels[1:-1, 1:-1]
    is_edge[1:-1, 1:-1] = (
        (inner != labels[:-2, 1:-1])
        | (inner != labels[2:, 1:-1])
        | (inner != labels[1:-1, :-2])
        | (inner != labels[1:-1, 2:])
    )
    places = np.flatnonzero(is_edge)
    places = places[np.argsort(labels.ravel()[places], kind="stable")]
    classes, starts = np.unique(labels.ravel()[places], return_index=True)
    points = np.split(np.column_stack(np.divmod(places, labels.shape[1])), starts[1:])
    return {label: own for label, own in zip(classes.tolist(), points) if label != VOID}


def _to_the_nearest(points: NDArray, others: NDArray) -> NDArray:
    from scipy.spatial import KDTree

    if len(points) > MOST_POINTS_MEASURED:
        points = points[np.linspace(0, len(points) - 1, MOST_POINTS_MEASURED).astype(int)]
    return KDTree(others, leafsize=32, balanced_tree=False).query(points)[0]
