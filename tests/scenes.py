"""Random scenes of objects, and small datasets of them."""

import numpy as np
from support import save

from bench.core.spec import VOID, Encoding, LabelClass
from bench.data.masks.patches import Patch
from bench.tasks.objects.scene import Object, Scene

SHAPE = (40, 56)
STUFF, THINGS = (0, 1), (2, 3, 4)
ENCODING = Encoding(
    kind="grey", classes=[LabelClass(name=f"c{n}", code=n, colour=(40 * n, 0, 0)) for n in range(5)], things=THINGS
)


def ellipse(y, x, high, wide, shape=SHAPE):
    ys, xs = np.ogrid[: shape[0], : shape[1]]
    return ((ys - y) / high) ** 2 + ((xs - x) / wide) ** 2 <= 1


def whole(found, shape=SHAPE):
    """An object's mask on the whole image."""
    mask = np.zeros(shape, bool)
    found.patch.paint(mask, True)
    return mask


def random_pair(rng, most=8, void=False):
    """A truth with overlapping objects and crowds, and a prediction that is near it. Either may be empty."""
    true, predicted = [], []
    for _ in range(rng.integers(most + 1) * (rng.random() < 0.85)):
        place, label = np.append(rng.uniform((0, 0), SHAPE), rng.uniform(2, 9, 2)), int(rng.choice(THINGS))
        if rng.random() < 0.85:
            true.append(Object(label, Patch.of(ellipse(*place)), is_crowd=bool(rng.random() < 0.15)))
        for _ in range(rng.choice(3, p=(0.15, 0.65, 0.2))):
            guess = label if rng.random() < 0.9 else int(rng.choice(THINGS))
            score = round(rng.random(), 2)  # with ties
            predicted.append(Object(guess, Patch.of(ellipse(*place + rng.normal(0, 0.5, 4))), score))
    horizon = rng.integers(SHAPE[0])
    classes, guessed = (np.indices(SHAPE)[0] > row for row in (horizon, horizon + rng.normal(0, 6)))
    classes = classes.astype(np.int16)
    for found in true:
        found.patch.paint(classes, found.label)
    hole = ellipse(*rng.uniform((0, 0), SHAPE), 10, 14) & void
    classes[hole] = VOID
    true = [Object(own.label, Patch.of(whole(own) & ~hole), is_crowd=own.is_crowd) for own in true]
    true, predicted = ([own for own in objects if own.patch.area] for objects in (true, predicted))
    return Scene(SHAPE, true, classes), Scene(SHAPE, predicted, guessed.astype(np.int16))


def discs(seed, shape=(48, 64), count=6):
    """An image of shaded discs, some of which touch, and a mask of their ids."""
    rng, ids, light = np.random.default_rng(seed), np.zeros(shape, np.uint16), np.zeros(shape)
    ys, xs = np.indices(shape)
    for _ in range(count):
        (y, x), radius = rng.uniform((3, 3), np.subtract(shape, 3)), rng.uniform(4, 6)
        window = np.s_[max(0, int(y) - 7) : int(y) + 8, max(0, int(x) - 7) : int(x) + 8]
        height = 1 - np.hypot(ys[window] - y, xs[window] - x) / radius
        if (ids[window][height > 0] > 0).mean() < 0.15:
            ids[window][height > 0], light[window][height > 0] = ids.max() + 1, 110 + 140 * height[height > 0]
    return (light[..., None] + rng.normal(20, 5, (*shape, 3))).clip(0, 255).astype(np.uint8), ids


def write_discs(root, splits):
    seeds = iter(range(10_000))
    for split, count in splits.items():
        for number in range(count):
            image, ids = discs(next(seeds), count=(5 + number % 3) * (number != 1))  # one image of each split is empty
            save(root / f"{split}/images/{number}.png", image)
            save(root / f"{split}/masks/{number}.png", ids)
    return root
