"""From a bottom-up model's maps to objects: find each object's core, and let the other pixels vote for one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from bench.core.spec import LOWEST_SCORE
from bench.data.masks.patches import Patch, patches_by_value
from bench.tasks.objects.sighting import SoftObject

LIKELY = 0.5
FRINGE = 0.1  # pixels down to this probability join an object, so that its outline can be enlarged smoothly
MOST_SPREAD = 0.8  # pixels between the centres that neighbours within a core vote for
SAME_CENTRE, REACH = 0.5, 2.0  # in sides of a core
LEAST_REACH = 2  # pixels


class Maps(NamedTuple):
    """Of one image."""

    things: NDArray  # [things, height, width] probabilities
    edge: NDArray
    offsets: NDArray  # [2, height, width]: pixels down and across to the centre
    certainty: NDArray


def group(maps: Maps, labels: list[int]) -> list[SoftObject]:
    """`labels` has the class of each of the maps' things."""
    is_thing = maps.things.sum(0)
    objects = (_described(patch, is_thing, maps, labels) for _, patch in patches_by_value(_ids(is_thing, maps)))
    return [found for found in objects if found.score >= LOWEST_SCORE]


def _ids(is_thing: NDArray, maps: Maps) -> NDArray:
    votes = maps.offsets + np.indices(is_thing.shape, np.float32)
    slopes = [np.gradient(own, axis=axis) if own.shape[axis] > 1 else 0 * own for axis, own in enumerate(votes)]
    spread = np.hypot(*slopes)
    cores, count = ndimage.label((is_thing > LIKELY) & (maps.edge < LIKELY) & (spread < MOST_SPREAD))
    if not count:
        return cores
    in_core = cores > 0
    core_of_pixel = cores[in_core] - 1
    areas = np.bincount(core_of_pixel)
    centres = KDTree(np.column_stack([np.bincount(core_of_pixel, axis[in_core]) / areas for axis in votes]))
    id_of_core = _joined(centres, SAME_CENTRE * np.sqrt(areas)) + 1
    ids, rest = np.insert(id_of_core, 0, 0)[cores], (is_thing > FRINGE) & ~in_core
    distances, nearest = centres.query(votes[:, rest].T)
    ids[rest] = id_of_core[nearest] * (distances <= LEAST_REACH + REACH * np.sqrt(areas)[nearest])
    return ids


def _joined(centres: KDTree, radii: NDArray) -> NDArray:
    """A number for each core. Those that vote for one place share it, like the pieces of a half-hidden object."""
    near = centres.query_ball_point(centres.data, radii)
    links = np.repeat(np.arange(centres.n), list(map(len, near))), np.concatenate(near)
    graph = coo_array((np.ones(len(links[0])), links), shape=(centres.n, centres.n))
    return connected_components(graph, directed=False)[1]


def _described(patch: Patch, is_thing: NDArray, maps: Maps, labels: list[int]) -> SoftObject:
    window = patch.box.window
    shares = is_thing[window] * patch.inside
    likely = shares > LIKELY
    by_class = maps.things[:, *window][:, likely].mean(1)
    score = float(by_class.max() * maps.certainty[window][likely].mean())
    return SoftObject(labels[by_class.argmax()], score, patch.box, shares)
