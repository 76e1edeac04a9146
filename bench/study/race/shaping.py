"""The size, crops, batches and epochs with which one model makes the most of a race's time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from bench.data.images.geometry import Shape
from bench.study.budget.estimates import Handling, Speed
from bench.study.race.priors import Prior
from bench.study.race.view import Detail

LEADERS_SHARE = 0.8  # of the time, once the others have had their heats
EPOCH_SHARE = 0.04
USUAL_TEST_SHARE, MOST_TEST_SHARE, LONGEST_VALIDATION_SHARE = 0.35, 0.6, 0.025
MOST_VALIDATION_SHARE = 0.2  # of an epoch
FEWEST_STEPS, FEWEST_IN_AN_EPOCH, ENOUGH_IN_AN_EPOCH = 40, 8, 100
BATCH_SIZES = (4, 8, 16)
LARGEST_TRAINED_SIDE, SMALLEST_CROP_SIDE = 512, 96
MOST_PIXELS_IN_A_BATCH = 1 << 21
FIRST_IMAGES, DRAWS_FOR_EACH_IMAGE = 24, 6  # as `train.order` lets them join
CROP_FOR_AN_OBJECT = 1.5  # times a large one's side


class NeededDetail(NamedTuple):
    """Shares of the labels' detail."""

    enough: float  # for whole images to need no crops
    least: float  # for them to stand a chance


FOR_CLASSES = NeededDetail(0.97, 0.75)
FOR_OBJECTS = NeededDetail(0.99, 0.9)  # more, since AP asks for IoUs up to 0.95


class Layout(NamedTuple):
    size: Shape
    crop: Shape | None = None

    @property
    def trained(self) -> Shape:
        return self.crop or self.size


@dataclass(frozen=True)
class Terms:
    """What all candidates share."""

    seconds: float  # for training and the test
    wanted_steps: float  # below which more steps gain more than more pixels do
    canvas: Shape  # the working size
    scale: float  # of the images in it
    training_rows: int
    validation_rows: int
    decoding: float  # seconds for one row
    is_tiled: bool  # so that an image's rows are all decoded at once
    handling: Handling
    detail: Detail
    large_object: float = 0.0  # its side on the canvas, for a task that finds objects

    @property
    def needed_detail(self) -> NeededDetail:
        return FOR_OBJECTS if self.large_object else FOR_CLASSES


@dataclass(frozen=True)
class Shaper:
    terms: Terms
    speed: Speed
    prior: Prior
    stated_size: Shape | None = None
    stated_crop: Shape | None = None

    def layouts(self, may_try_both: bool) -> list[Layout]:
        """Whole images, crops of larger ones, or both, for the race to tell. None, if the time is too short."""
        whole = self._best([Layout(size, self.stated_crop) for size in self._sizes() if self._may_train_whole(size)])
        if self.speed.timing.has_frozen_encoder or self.stated_crop or (whole and self._is_detailed(whole)):
            return [whole] if whole else []
        crops = self._crops(whole)
        if may_try_both and whole and crops and self._kept(whole) >= self.terms.needed_detail.least:
            return [whole, crops]
        return [layout] if (layout := crops or whole) else []

    def _sizes(self) -> list[Shape]:
        """From the largest."""
        if self.stated_size:
            return [self.stated_size]
        prior, canvas = self.prior, self.terms.canvas
        longest = min(prior.most_long_side, max(round(prior.enlarged_by * max(canvas)), prior.enlarged_to))
        sides = range(
            longest // prior.side_multiple * prior.side_multiple, prior.least_long_side - 1, -prior.side_multiple
        )
        return [_with_long_side(canvas, side) for side in dict.fromkeys([longest, *sides])]

    def _may_train_whole(self, size: Shape) -> bool:
        is_exempt = self.speed.timing.has_frozen_encoder or bool(self.stated_crop)
        return is_exempt or math.prod(size) <= LARGEST_TRAINED_SIDE**2

    def _kept(self, layout: Layout) -> float:
        return self.terms.detail.kept(self.terms.scale * max(layout.size) / max(self.terms.canvas))

    def _is_detailed(self, layout: Layout) -> bool:
        return self._kept(layout) >= self.terms.needed_detail.enough

    def _crops_hold_objects(self, size: Shape) -> bool:
        needed = CROP_FOR_AN_OBJECT * self.terms.large_object * max(size) / max(self.terms.canvas)
        crops = self._best(list(_crops_of(size)))
        return needed <= (max(crops.trained) if crops else 0)

    def _crops(self, whole: Layout | None) -> Layout | None:
        """At the least size that keeps the detail, or else the largest whose test and validation there is time for."""
        larger = [size for size in self._sizes() if not whole or max(size) > 1.3 * max(whole.size)]
        affordable = [Layout(size) for size in larger if self._can_score(size) and max(size) <= max(self.terms.canvas)]
        affordable = [layout for layout in affordable if self._crops_hold_objects(layout.size)]
        detailed = [layout for layout in affordable if self._is_detailed(layout)]
        if whole and not affordable:
            return None
        size = detailed[-1].size if detailed else affordable[0].size if affordable else larger[-1]
        return self._best(list(_crops_of(size)))

    def _can_score(self, size: Shape) -> bool:
        validation = self.terms.validation_rows * self.speed.validation(size)
        is_quick = validation <= LONGEST_VALIDATION_SHARE * self.terms.seconds
        return is_quick and self.test_seconds(size) <= USUAL_TEST_SHARE * self.terms.seconds

    def _best(self, from_largest: list[Layout]) -> Layout | None:
        longest_test = MOST_TEST_SHARE * self.terms.seconds
        from_largest = [layout for layout in from_largest if self.test_seconds(layout.size) <= longest_test]
        enough = (layout for layout in from_largest if self.steps(layout) >= self.terms.wanted_steps)
        at_least = (layout for layout in from_largest[-1:] if self.steps(layout) >= FEWEST_STEPS)
        return next(enough, None) or next(at_least, None)

    def test_seconds(self, size: Shape) -> float:
        return self.terms.handling.test(self.speed, size)

    def head_start(self, size: Shape) -> float:
        """The seconds that a frozen encoder takes over a first heat's images, which would leave it hardly a step."""
        return min(self.terms.training_rows, 2 * FIRST_IMAGES) * self.speed.features(size)

    def _new_image_seconds(self, size: Shape) -> float:
        return self.terms.decoding + self.speed.features(size)

    def steps(self, layout: Layout, batch_size: int = BATCH_SIZES[0]) -> float:
        """That it would get as the leader."""
        terms, new_image = self.terms, self._new_image_seconds(layout.size)
        seconds = LEADERS_SHARE * (terms.seconds - self.test_seconds(layout.size)) - 2 * self.speed.timing.start
        seconds -= new_image * (terms.validation_rows + min(FIRST_IMAGES, terms.training_rows))
        step = self.speed.step(layout.trained, batch_size) / (1 - MOST_VALIDATION_SHARE / 2)
        while_images_join = seconds / (step + new_image * batch_size / DRAWS_FOR_EACH_IMAGE)
        once_all_have = (seconds - new_image * max(0, terms.training_rows - FIRST_IMAGES)) / step
        return max(while_images_join, once_all_have)

    def least_seconds(self) -> float:
        """Of the terms' seconds, for `layouts` to find one."""
        size = self._sizes()[-1]
        images = self.terms.validation_rows + min(self.terms.training_rows, 2 * FIRST_IMAGES)
        work = 2 * FEWEST_STEPS * self.speed.step(size, BATCH_SIZES[0]) + images * self._new_image_seconds(size)
        test = self.test_seconds(size)
        return max(test + (work + 2 * self.speed.timing.start) / LEADERS_SHARE, 1.01 * test / MOST_TEST_SHARE)

    def recipe(self, layout: Layout) -> dict[str, Any]:
        """Changes to the default recipe."""
        terms, batch_size = self.terms, self._batch_size(layout)
        step = self.speed.step(layout.trained, batch_size)
        one_pass = terms.training_rows * math.prod(layout.size) / math.prod(layout.trained) / batch_size
        steps = min(
            EPOCH_SHARE * terms.seconds / step, self.steps(layout, batch_size) / 16, max(one_pass, ENOUGH_IN_AN_EPOCH)
        )
        validation = terms.validation_rows * self.speed.validation(layout.size)
        steps = max(steps, FEWEST_IN_AN_EPOCH, validation / MOST_VALIDATION_SHARE / step)
        # Where a new image costs more than a step on it, images join gradually, and are used several times.
        new_images_are_dear = self._new_image_seconds(layout.size) > step / batch_size or terms.is_tiled
        return self.prior.recipe | {
            "batch_size": batch_size,
            "crop_size": layout.crop,
            "epoch_images": batch_size * round(steps),
            "first_images": FIRST_IMAGES if new_images_are_dear else None,
        }

    def _batch_size(self, layout: Layout) -> int:
        """Larger only where there are steps to spare, as on a GPU."""
        fitting = [size for size in BATCH_SIZES[1:] if size * math.prod(layout.trained) <= MOST_PIXELS_IN_A_BATCH]
        spare = [size for size in fitting if self.steps(layout, size) >= size * self.terms.wanted_steps / 2]
        return max(spare, default=BATCH_SIZES[0])


def _with_long_side(canvas: Shape, side: int) -> Shape:
    height, width = (max(16, round(length * side / max(canvas))) for length in canvas)
    return height, width


def _crops_of(size: Shape) -> Iterator[Layout]:
    """From the largest."""
    for side in range(LARGEST_TRAINED_SIDE, SMALLEST_CROP_SIDE - 1, -32):
        if side < max(size):
            yield Layout(size, (min(side, size[0]), min(side, size[1])))
