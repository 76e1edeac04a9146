"""Join the objects of overlapping tiles, so that none is cut or doubled at a seam."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bench.data.images.geometry import Shape
from bench.data.masks.patches import Box, union
from bench.tasks.objects.matching import boxes_of, meeting
from bench.tasks.objects.scene import Object, best_first

SAME_OBJECT = 0.5  # IoU, within the part that two tiles share
MOSTLY_COVERED = 0.7


class Tile(NamedTuple):
    """All in the whole image's pixels."""

    window: Box
    core: Box  # the part that is nearer to its middle than to another tile's
    objects: list[Object]


class _Seen(NamedTuple):
    found: Object
    is_cut: bool
    is_in_core: bool


def stitch(tiles: list[Tile], shape: Shape, margin: float) -> list[Object]:
    """An object within `margin` pixels of a seam may go on beyond it."""
    seen = [_as_seen(found, tile, shape, margin) for tile in tiles for found in tile.objects]
    if not seen:
        return []
    first_of = [0, *accumulate(len(tile.objects) for tile in tiles)]
    windows = [tile.window for tile in tiles]
    links = [
        (first_of[one] + own, first_of[other] + theirs)
        for one, other in meeting(windows, windows)
        if one < other
        for own, theirs in _same_objects(tiles[one], tiles[other])
    ]
    graph = coo_array((np.ones(len(links)), np.array(links, int).reshape(-1, 2).T), shape=(len(seen), len(seen)))
    groups = defaultdict(list)
    for group, each in zip(connected_components(graph, directed=False)[1].tolist(), seen):
        groups[group].append(each)
    # What only one tile sees counts if that tile is the one with the best view of it.
    joined = [_joined(views) for views in groups.values() if len(views) > 1 or views[0].is_in_core]
    return _without_leftovers(joined)


def _as_seen(found: Object, tile: Tile, shape: Shape, margin: float) -> _Seen:
    box, window, core = found.patch.box, tile.window, tile.core
    at_seams = (own != whole and abs(side - own) <= margin for side, own, whole in zip(box, window, (0, 0, *shape)))
    y, x = (box.top + box.bottom) / 2, (box.left + box.right) / 2
    return _Seen(found, any(at_seams), core.top <= y < core.bottom and core.left <= x < core.right)


def _same_objects(one: Tile, other: Tile) -> Iterator[tuple[int, int]]:
    """Each object is paired once at most, and the surest go first."""
    shared, pairs = one.window.meet(other.window), []
    for own, theirs in meeting(boxes_of(one.objects), boxes_of(other.objects)):
        mine, yours = one.objects[own], other.objects[theirs]
        first, second = mine.patch.cut_to(shared), yours.patch.cut_to(shared)
        both = first.shared(second)
        if (iou := both / max(1, first.area + second.area - both)) > SAME_OBJECT:
            pairs.append((iou * (mine.score + yours.score), own, theirs))
    own_taken, theirs_taken = set(), set()
    for _, own, theirs in sorted(pairs, reverse=True):
        if own not in own_taken and theirs not in theirs_taken:
            own_taken.add(own)
            theirs_taken.add(theirs)
            yield own, theirs


def _joined(views: list[_Seen]) -> _Seen:
    """The best view of the whole object, or else its pieces together."""
    if whole := [view for view in views if not view.is_cut]:
        return max(whole, key=lambda view: (view.is_in_core, view.found.score))
    largest = max(views, key=lambda view: view.found.patch.area)
    return largest._replace(found=replace(largest.found, patch=union(view.found.patch for view in views)))


def _without_leftovers(joined: list[_Seen]) -> list[Object]:
    """A cut piece that found no partner is dropped if a surer or a whole object covers it."""
    objects, dropped = [view.found for view in joined], set()
    pieces = [at for at, view in enumerate(joined) if view.is_cut]
    for piece, other in meeting(boxes_of([objects[at] for at in pieces]), boxes_of(objects)):
        at, rival = pieces[piece], objects[other]
        is_larger_and_no_less_sure = rival.patch.area > objects[at].patch.area and 2 * rival.score > objects[at].score
        if (
            is_larger_and_no_less_sure
            and objects[at].patch.shared(rival.patch) > MOSTLY_COVERED * objects[at].patch.area
        ):
            dropped.add(at)
    return best_first([found for at, found in enumerate(objects) if at not in dropped])
