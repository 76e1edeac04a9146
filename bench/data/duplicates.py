"""Group the images that must not be split apart: copies, near-copies and the user's own groups."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from bench.data.survey import THUMBNAIL_SIDE, Facts
from bench.errors import InputError

NEIGHBOURS = 8
BLOCK = 4096
COARSE_SIDE = 4
Link = tuple[int, int]


def equal_sets(keys: Iterable[Hashable]) -> list[list[int]]:
    """The positions of each key that repeats."""
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        if key is not None:
            positions[key].append(position)
    return [found for found in positions.values() if len(found) > 1]


def links_within(sets: Iterable[list[int]]) -> list[Link]:
    return [(members[0], other) for members in sets for other in members[1:]]


def near_links(facts: Sequence[Facts], similarity: float) -> list[Link]:
    """Pairs of different images whose thumbnails correlate by at least `similarity`."""
    if similarity >= 1:
        return []
    distinct = np.array(sorted({f.image_hash: i for i, f in enumerate(facts)}.items()))[:, 1].astype(int)
    small = np.frombuffer(b"".join(facts[i].thumbnail for i in distinct), np.uint8).reshape(len(distinct), -1)
    unit = small.astype(np.float32)
    unit -= unit.mean(1, keepdims=True)
    contrast = np.linalg.norm(unit, axis=1)
    unit /= np.maximum(contrast, 1e-6)[:, None]
    links = []
    for first, second in _candidates(unit, similarity):
        close = np.einsum("ij,ij->i", unit[first], unit[second]) >= similarity
        # Correlation ignores contrast, but a faint picture is no copy of a strong one with the same outline.
        close &= np.minimum(contrast[first], contrast[second]) > 0.7 * np.maximum(contrast[first], contrast[second])
        links += zip(distinct[first[close]].tolist(), distinct[second[close]].tolist())
    return links


def _candidates(unit: NDArray, similarity: float) -> Iterable[tuple[NDArray, NDArray]]:
    """Each image's nearest few by a coarse summary, which a tree finds without comparing all pairs."""
    from scipy.spatial import KDTree

    cell = THUMBNAIL_SIDE // COARSE_SIDE
    # Block sums scaled like this never overstate a distance, so the radius excludes no true match.
    coarse = unit.reshape(-1, COARSE_SIDE, cell, COARSE_SIDE, cell).sum((2, 4)).reshape(len(unit), -1) / cell
    radius = np.sqrt(2 * (1 - similarity))
    _, neighbours = KDTree(coarse).query(coarse, NEIGHBOURS + 1, distance_upper_bound=radius, eps=1)
    first, column = np.nonzero((neighbours < len(unit)) & (neighbours != np.arange(len(unit))[:, None]))
    second = neighbours[first, column]
    for start in range(0, len(first), BLOCK):
        yield first[start : start + BLOCK], second[start : start + BLOCK]


def pattern_links(names: Sequence[str], pattern: str | None) -> list[Link]:
    if pattern is None:
        return []
    try:
        matches = [re.search(pattern, name) for name in names]
    except re.error as error:
        raise InputError(f"data.group is no valid regular expression: {error}.") from None
    for name, match in zip(names, matches):
        if not match:
            raise InputError(f"data.group = '{pattern}' does not match {name}. It must match every image's path.")
    return links_within(equal_sets(match and (match.groups() or match[0]) for match in matches))


def components(count: int, links: Iterable[Link]) -> list[int]:
    """A group number for each item, equal for items that a chain of links joins."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = np.array(list(links), int).reshape(-1, 2).T
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1].tolist()
