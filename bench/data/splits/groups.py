"""Group the images that must not be split apart: copies, images of one source and the user's own groups."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.spec import DataSpec
from bench.data.pairs import Pair
from bench.data.splits.likeness import Link, likeness_to_the_average, near_links
from bench.data.splits.sources import Sources, find_sources, originals, places_of
from bench.data.survey import Survey

NEAR_COPY = 0.98
TURNED_COPY = 0.995  # higher, since a left eye or hand is much like a flipped right one
SCENE_LEVELS = (0.8, 0.85, 0.9, 0.95)
FEWEST_ALIGNED, ALIGNED = 6, 0.95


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
    inseparable: list[int]  # also stacks and the user's groups: these may not span even the user's own splits
    scenes: list[int]  # also views of one scene, and images of one source: made splits and intervals keep these whole
    aligned: bool  # most images look alike, and were compared by how they differ from the average one
    sources: Sources | None = None  # those that names show, and that `scenes` keep whole
    parted_sources: Sources | None = None  # those that are too few to be kept whole


def find_groups(survey: Survey, has: NDArray, spec: DataSpec, by_sources: bool = True) -> Groups:
    """`has` is [pairs, classes]."""
    pairs, images = survey.pairs, [fact.image for fact in survey.facts]
    count, strict = len(pairs), spec.similarity or NEAR_COPY
    levels = () if spec.similarity else SCENE_LEVELS
    near = near_links(images, min([strict, *levels]), max(strict, TURNED_COPY))
    hashes = [image.hash for image in images]
    # Blank images, such as the end slices of scans, give nothing away, and would tie all their sources together.
    copies = links_within(equal_sets(image.hash if any(image.thumbnail) else None for image in images))

    def joined(level: float, more: list[Link]) -> list[int]:
        return components(count, copies + more + [link for link, similarity in near.items() if similarity >= level])

    alike = joined(strict, [])
    # With a fixed camera or a scanner, distinct images look like copies until what they all share is taken away.
    group_of_distinct = list(dict(zip(hashes, alike)).values())
    distinct, largest = len(group_of_distinct), int(np.bincount(group_of_distinct).max())
    most_are_alike = largest > distinct / 2 or (largest > 1 and likeness_to_the_average(images) >= ALIGNED)
    aligned = not spec.similarity and distinct >= FEWEST_ALIGNED and most_are_alike
    if aligned:
        near = near_links(images, min(levels), strict, less_average=True)
        alike = joined(strict, [])
    places = places_of(pairs)
    stated = _stated_links(pairs, spec) + links_within(equal_sets(originals(pairs, places) if spec.group else ()))
    inseparable = joined(strict, stated)
    is_left_to_names = by_sources and spec.group is True and not any(pair.group for pair in pairs)

    def groups_with(sources: Sources) -> list[int]:
        return joined(strict, stated + links_within(equal_sets(sources.keys)))

    sources, parted = find_sources(pairs, places, has, groups_with) if is_left_to_names else (None, None)
    stated += links_within(equal_sets(sources.keys if sources else ()))
    whole = joined(strict, stated) if sources else inseparable
    # Chains of similar frames can swallow a whole video, so take the loosest level that leaves room to split.
    room = max(min(spec.val_share, spec.test_share) * count, int(np.bincount(whole).max()))
    loose = (joined(level, stated) for level in levels)
    scenes = next((groups for groups in loose if np.bincount(groups).max() <= room), whole)
    return Groups(alike, inseparable, scenes, aligned, sources, parted)


def _stated_links(pairs: Sequence[Pair], spec: DataSpec) -> list[Link]:
    """By the user's table and pattern, and between the pages of a stack."""
    links = links_within(equal_sets(pair.group for pair in pairs))
    if isinstance(spec.group, str):
        links += pattern_links([pair.name for pair in pairs], spec.group)
    return links + links_within(equal_sets(pair.name for pair in pairs if spec.group))


def pattern_links(names: Sequence[str], pattern: str) -> list[Link]:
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
