"""How a race sizes its candidates, and how a budget cuts a study, on made-up timings."""

import itertools
import math
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import read, write_pairs

from bench.core.spec import Study
from bench.study.budget.cuts import Scope
from bench.study.budget.estimates import Handling, Speed
from bench.study.race.priors import BY_ARCHITECTURE
from bench.study.race.shaping import Shaper, Terms
from bench.study.race.view import Detail, race_view
from bench.workers.jobs import Pace, Timing

LEAN = Speed(Timing(0.1, 10**7, False, [Pace(64**2, 0.03, 0), Pace(128**2, 0.08, 0)]), 4)


def mask(shape, thickness):
    return np.broadcast_to(np.arange(shape[1]) % (shape[1] // 3) < thickness, shape).astype(np.uint8)


@pytest.fixture(scope="module")
def details(tmp_path_factory):
    datasets = {
        width: read(write_pairs(tmp_path_factory.mktemp("data"), [mask((64, 480), width)] * 8)) for width in (1, 80)
    }
    return {width: Detail(dataset) for width, dataset in datasets.items()}


def shaper(seconds, detail, test_images=40):
    terms = Terms(
        seconds, 550, (360, 480), 1.0, 100, 20, 0.004, False, Handling(1, 0.005 * test_images, test_images), detail
    )
    return Shaper(terms, LEAN, BY_ARCHITECTURE["lean"])


def test_thin_lines_get_crops_at_full_scale_and_wide_areas_whole_images(details):
    [thin], [wide] = (shaper(150, details[width]).layouts(may_try_both=True) for width in (1, 80))
    assert thin.size == (360, 480) and max(thin.crop) < 360
    assert wide.crop is None and 128 <= max(wide.size) < 480


def test_crops_hold_a_large_object_or_give_way_to_whole_images(details):
    def layout(large_object):
        plain = shaper(150, details[1])
        return replace(plain, terms=replace(plain.terms, large_object=large_object)).layouts(may_try_both=False)[0]

    small, medium = layout(30), layout(140)
    assert small.size == (360, 480) and small.crop == medium.crop
    assert max(medium.size) < 480 and 1.5 * 140 * max(medium.size) / 480 <= max(medium.crop)
    assert layout(400).crop is None


def test_more_time_gives_more_pixels_and_then_larger_batches(details):
    shapers = [shaper(seconds, details[80]) for seconds in (30, 120, 300, 100_000)]
    layouts = [each.layouts(False)[0] for each in shapers]
    pixels = [math.prod(layout.trained) for layout in layouts]
    assert pixels == sorted(set(pixels)) and layouts[-1].size == (360, 480)
    assert [each.recipe(layout)["batch_size"] for each, layout in zip(shapers, layouts)] == [4, 4, 4, 8]


@given(st.integers(1, 20_000))
def test_the_least_time_that_a_refusal_names_is_enough(details, test_images):
    refused = shaper(2, details[80], test_images)
    assert not refused.layouts(False)
    assert shaper(refused.least_seconds(), details[80], test_images).layouts(False)


@pytest.mark.parametrize(("thickness", "size", "is_tiled"), [(1, (64, 512), True), (500, (22, 1024), False)])
def test_a_large_image_is_tiled_only_if_its_labels_need_that(tmp_path, thickness, size, is_tiled):
    view = race_view(read(write_pairs(tmp_path, [mask((64, 3000), thickness)] * 8)))
    assert (view.size, view.spec.crop) == (size, is_tiled)


def test_cuts_only_ever_lower_a_study_and_keep_a_stated_size():
    full = Scope.of(Study(models="unet", recipe={"epochs": 20}), (360, 480), 1000, 50)
    for larger, smaller in itertools.pairwise(full.and_smaller(may_shrink=True)):
        assert all(after <= before for before, after in zip(astuple(larger), astuple(smaller)))
    assert (smaller.seeds, smaller.epochs, smaller.trials, smaller.size((360, 480))) == (1, 1, 0, (48, 64))
    assert {scope.long_side for scope in full.and_smaller(may_shrink=False)} == {480}
