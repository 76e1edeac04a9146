"""Scenes as pictures. They are stored as codes: a class, plus `MAX_CLASSES` times the way in which it is painted."""

import colorsys
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import MAX_CLASSES, VOID, Colour, Encoding
from bench.data.images.geometry import Shape, fitted, resize_labels
from bench.tasks.objects import matching
from bench.tasks.objects.scene import Object, Scene, best_first, painted

PICTURE_SIZE = (256, 384)
STUFF, NOTHING, CROWD, OUTLINE, FALSE, MISSED, FIRST_SHADE = range(7)
SHADES = 12
RED, WHITE, DARK, GREY = (255, 0, 0), (255, 255, 255), (45, 45, 52), (130, 130, 130)
STUFF_BRIGHTNESS = 0.55
MARK_WIDTH = 2


def side_by_side(predicted: Scene, truth: Scene) -> tuple[NDArray, NDArray]:
    """Their codes, with the prediction's mistakes marked in it."""
    assert truth.classes is not None
    found = best_first(predicted.outside(truth.classes == VOID).objects)
    outcomes, were_found = matching.match(found, truth.candidates, matching.of_masks)
    false = [each for each, outcome in zip(found, outcomes[:, 0]) if outcome == matching.FALSE]
    missed = [true for true, was_found in zip(truth.candidates, were_found) if not (was_found or true.is_crowd)]
    shape = fitted(truth.shape, PICTURE_SIZE)
    if predicted.classes is None:  # stuff is not judged, so it is not shown
        truth = replace(truth, classes=np.where(truth.classes == VOID, VOID, NOTHING * MAX_CLASSES))
    return codes(replace(predicted, candidates=found), shape, false, missed), codes(truth, shape)


def codes(scene: Scene, shape: Shape, false: Collection[Object] = (), missed: Collection[Object] = ()) -> NDArray:
    from scipy import ndimage

    def ids_of(objects: Collection[Object]) -> NDArray:
        return painted(shape, [found.patch.resized(scene.shape, shape) for found in objects])

    picture = np.full(shape, NOTHING * MAX_CLASSES, np.int16)
    if scene.classes is not None:
        picture[:] = resize_labels(scene.classes, shape)
    picture[ids_of([found for found in scene.candidates if found.is_crowd]) > 0] = CROWD * MAX_CLASSES
    objects = scene.objects
    ids = ids_of(objects)
    own = [(FIRST_SHADE + number % SHADES) * MAX_CLASSES + found.label for number, found in enumerate(objects)]
    picture[ids > 0] = np.array(own, np.int16)[ids[ids > 0] - 1]
    picture[(ids > 0) & (ndimage.maximum_filter(ids, 3) > ids)] = OUTLINE * MAX_CLASSES
    for way, marked in ((FALSE, ids_of(false)), (MISSED, ids_of(missed))):
        picture[ndimage.maximum_filter(marked, 2 * MARK_WIDTH + 1) > marked] = way * MAX_CLASSES
    return picture


def _colour(code: int, encoding: Encoding) -> Colour:
    way, label = divmod(code, MAX_CLASSES)
    if fixed := {VOID: (0, 0, 0), NOTHING: DARK, CROWD: GREY, OUTLINE: DARK, FALSE: RED, MISSED: WHITE}.get(way):
        return fixed
    own = np.array(encoding.classes[label].colour)
    if way == STUFF:
        mixed = DARK if len(encoding.stuff) == 1 else STUFF_BRIGHTNESS * own
    elif len(encoding.things) == 1:  # hues from yellow to violet, which leaves red for the mistakes
        mixed = 255 * np.array(colorsys.hsv_to_rgb(0.14 + 0.66 * (5 * way % SHADES) / SHADES, 0.6, 1))
    else:
        mixed = own + (255 - own) * 0.15 * (way % 3)
    red, green, blue = (round(level) for level in mixed)
    return red, green, blue


def paint(picture: NDArray, encoding: Encoding) -> NDArray:
    present, index = np.unique(picture, return_inverse=True)
    return np.array([_colour(code, encoding) for code in present.tolist()], np.uint8)[index.reshape(picture.shape)]


def legend(pictures: list[NDArray], encoding: Encoding) -> dict[str, Colour]:
    ways, labels = np.divmod(np.unique(np.concatenate([picture.ravel() for picture in pictures])), MAX_CLASSES)
    shown = {label: label for label in labels[ways == STUFF].tolist() if len(encoding.stuff) > 1}
    if len(encoding.things) > 1:
        shown |= {label: (FIRST_SHADE + 1) * MAX_CLASSES + label for label in labels[ways >= FIRST_SHADE].tolist()}
    named = {encoding.names[label]: _colour(code, encoding) for label, code in sorted(shown.items())}
    return {"false": RED, "missed": WHITE} | ({"crowd": GREY} if CROWD in ways else {}) | named


def overlay(pixels: NDArray, labels: Scene, encoding: Encoding) -> NDArray:
    picture = codes(labels, (pixels.shape[0], pixels.shape[1]))
    is_plain = picture == NOTHING * MAX_CLASSES
    if len(encoding.stuff) == 1:
        is_plain |= picture == encoding.stuff[0]
    return np.where(is_plain[..., None], pixels, pixels // 2 + paint(picture, encoding) // 2)
