"""A scene as planes of pixels, so that cropping, flipping and resizing move its objects along with the image.

The first plane has each pixel's class. The others have the objects on it, from the smallest, each as its number times
`MAX_CLASSES` plus its class. Crowds are void.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import MAX_CLASSES, VOID
from bench.data.masks.patches import patches_by_value, union
from bench.tasks.objects.scene import Object, Scene


def to_planes(scene: Scene, layers: int) -> NDArray:
    assert scene.classes is not None
    planes = np.full((*scene.shape, 1 + layers), VOID, np.int32)
    planes[..., 0] = scene.classes
    for crowd in (found for found in scene.candidates if found.is_crowd):
        crowd.patch.paint(planes[..., 0], VOID)
    for number, found in enumerate(sorted(scene.objects, key=lambda found: -found.patch.area)):
        window, inside = planes[found.patch.box.window], found.patch.inside
        window[inside, 2:] = window[inside, 1:-1]
        window[inside, :2] = found.label, number * MAX_CLASSES + found.label
    return planes


def from_planes(planes: NDArray) -> Scene:
    pieces = defaultdict(list)
    for layer in range(1, planes.shape[2]):
        for code, patch in patches_by_value(planes[..., layer] - VOID):
            pieces[code + VOID].append(patch)
    objects = [Object(code % MAX_CLASSES, union(own)) for code, own in sorted(pieces.items())]
    return Scene((planes.shape[0], planes.shape[1]), objects, planes[..., 0])
