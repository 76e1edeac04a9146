"""Group the images that must not be split apart: copies, near-copies and the user's own groups."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.spec import DataSpec
from bench.data.layouts.base import Pair
from bench.data.survey import THUMBNAIL_SIDE, Facts

NEAR_COPY = 0.98
SCENE_LEVELS = (0.8, 0.85, 0.9, 0.95)
FEWEST_ALIGNED = 6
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


@dataclass(frozen=True)
class Groups:
    """A group number for each image, at three strengths."""

    alike: list[int]  # copies and near-copies
    inseparable: list[int]  # also the user's groups: these may not span even the user's own splits
    scenes: list[int]  # also views of one scene: made splits and intervals keep these whole
    aligned: bool  # most images look alike, and were compared by how they differ from the average one


def find_groups(pairs: Sequence[Pair], facts: Sequence[Facts], spec: DataSpec) -> Groups:
    count, strict = len(pairs), spec.similarity or NEAR_COPY
    levels = () if spec.similarity else SCENE_LEVELS
    near = near_links(facts, min([strict, *levels]))
    hashes = [fact.image_hash for fact in facts]
    copies = links_within(equal_sets(hashes))
    stated = pattern_links([pair.name for pair in pairs], spec.group)
    stated += links_within(equal_sets(pair.origin for pair in pairs))

    def joined(level: float, more: list[Link]) -> list[int]:
        return components(count, copies + more + [link for link, similarity in near.items() if similarity >= level])

    alike = joined(strict, [])
    # With a fixed camera or a scanner, distinct images look like copies until what they all share is taken away.
    group_of_distinct = list(dict(zip(hashes, alike)).values())
    distinct, largest = len(group_of_distinct), int(np.bincount(group_of_distinct).max())
    aligned = not spec.similarity and distinct >= FEWEST_ALIGNED and largest > distinct / 2
    if aligned:
        near = near_links(facts, min(levels), less_average=True)
        alike = joined(strict, [])
    inseparable = joined(strict, stated)
    # Chains of similar frames can swallow a whole video, so take the loosest level that leaves room to split.
    room = max(min(spec.val_share, spec.test_share) * count, np.bincount(inseparable).max())
    loose = (joined(level, stated) for level in levels)
    scenes = next((groups for groups in loose if np.bincount(groups).max() <= room), inseparable)
    return Groups(alike, inseparable, scenes, aligned)


def near_links(facts: Sequence[Facts], least: float, less_average: bool = False) -> dict[Link, float]:
    """Pairs of different images whose thumbnails correlate by `least` or more, with that correlation."""
    if least >= 1:
        return {}
    distinct = np.array(list({fact.image_hash: index for index, fact in enumerate(facts)}.values()))
    small = np.frombuffer(b"".join(facts[i].thumbnail for i in distinct), np.uint8).reshape(len(distinct), -1)
    unit = small.astype(np.float32)
    if less_average:
        unit -= np.median(unit, axis=0)
    unit -= unit.mean(1, keepdims=True)
    contrast = np.linalg.norm(unit, axis=1)
    unit /= np.maximum(contrast, 1e-6)[:, None]
    links: dict[Link, float] = {}
    for first, second in _candidates(unit, least):
        similarity = np.einsum("ij,ij->i", unit[first], unit[second])
        # Correlation ignores contrast, but a faint picture is no copy of a strong one with the same outline.
        close = np.minimum(contrast[first], contrast[second]) > 0.7 * np.maximum(contrast[first], contrast[second])
        close &= similarity >= least
        links.update(
            zip(zip(distinct[first[close]].tolist(), distinct[second[close]].tolist()), similarity[close].tolist())
        )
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
