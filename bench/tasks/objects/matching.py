"""Match predicted objects to true ones by COCO's rules, but with no cap on their number."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from bench.data.masks.patches import Box, Patch
from bench.tasks.objects.scene import Object

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
HIT, FALSE, IGNORED = 1, 0, -1
BOXES_AT_ONCE = 512
Overlap = Callable[[Patch, Patch], tuple[int, int, int]]  # the shared area, and each one's own


def of_masks(first: Patch, second: Patch) -> tuple[int, int, int]:
    return first.shared(second), first.area, second.area


def of_boxes(first: Patch, second: Patch) -> tuple[int, int, int]:
    height, width = first.box.meet(second.box).shape
    return height * width, first.inside.size, second.inside.size


def meeting(first: Sequence[Box], second: Sequence[Box]) -> Iterator[tuple[int, int]]:
    """The positions of the pairs that overlap, in order."""
    others = np.array(second, np.int64).reshape(-1, 4).T
    for start in range(0, len(first), BOXES_AT_ONCE):
        top, left, bottom, right = np.array(first[start : start + BOXES_AT_ONCE]).T[..., None]
        rows, columns = ((top < others[2]) & (others[0] < bottom) & (left < others[3]) & (others[1] < right)).nonzero()
        yield from zip((rows + start).tolist(), columns.tolist())


def boxes_of(objects: Sequence[Object]) -> list[Box]:
    return [found.patch.box for found in objects]


def match(best_first: Sequence[Object], true: Sequence[Object], overlap: Overlap) -> tuple[NDArray, NDArray]:
    """Each prediction's outcome at each IoU threshold, and whether each true object was found at the first."""
    options: dict[int, list[tuple[float, int]]] = defaultdict(list)
    on_a_crowd = np.zeros(len(best_first))
    for at, other in meeting(boxes_of(best_first), boxes_of(true)):
        if best_first[at].label == true[other].label:
            shared, own_area, true_area = overlap(best_first[at].patch, true[other].patch)
            if true[other].is_crowd:
                on_a_crowd[at] = max(on_a_crowd[at], shared / own_area)
            elif (iou := shared / (own_area + true_area - shared)) >= IOU_THRESHOLDS[0]:
                options[at].append((iou, other))
    outcomes = np.where(on_a_crowd[:, None] >= IOU_THRESHOLDS, IGNORED, FALSE).astype(np.int8)
    taken = np.zeros((len(IOU_THRESHOLDS), len(true)), bool)
    for level, threshold in enumerate(IOU_THRESHOLDS.tolist()):
        for at, own in options.items():
            if free := [(iou, other) for iou, other in own if iou >= threshold and not taken[level, other]]:
                outcomes[at, level], taken[level, max(free)[1]] = HIT, True
    return outcomes, taken[0]
