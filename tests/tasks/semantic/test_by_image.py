"""Scores of single images, against MONAI, torchmetrics and worked examples."""

import importlib
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from support import card_for, save_tiff, stripes

from bench.core.spec import VOID, DataSpec, ModelSpec
from bench.data.images.pixel_size import Ruler
from bench.tasks.semantic import by_image, distances, evidence, ranking
from bench.tasks.semantic.doubts import doubted_labels
from bench.tasks.semantic.painting import MISSED, mistakes, paint
from bench.tasks.semantic.validation import ValidationTally

BINARY, THREE = (card_for(ModelSpec(architecture="none"), classes).encoding for classes in (2, 3))


def blobs(seed, classes=3, shape=(40, 56), noise=0):
    fields = np.random.default_rng(seed).normal(size=(classes, *shape))
    fields += noise * np.random.default_rng([seed, 1]).normal(size=fields.shape)
    return gaussian_filter(fields, (0, 3, 3)).argmax(0).astype(np.int16)


def counted(pairs, encoding=THREE, groups=None):
    ruler = Ruler([(1, 1)] * len(pairs), "pixels", 2)
    test = evidence.as_arrays([evidence.count(*pair, encoding, ruler, at) for at, pair in enumerate(pairs)], ruler)
    return test | {"groups": np.array(groups or range(len(pairs)))}


@pytest.fixture(scope="module")
def monai():
    # Its networks, which it imports along with its metrics, use a decorator that torch has removed.
    with mock.patch("torch.jit.interface", lambda kind: kind, create=True):
        return importlib.import_module("monai.metrics")


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(st.integers(0, 10**6), st.sampled_from([(1, 1), (0.5, 1.75)]), st.sampled_from([0.9, 2.1]))
def test_distances_agree_with_monai(monai, seed, pixel_size, tolerance):
    truth, predicted = blobs(seed), blobs(seed, noise=0.8)
    pair = [torch.eye(3)[labels.astype(int)].permute(2, 0, 1)[None] for labels in (predicted, truth)]
    hd95 = monai.compute_hausdorff_distance(*pair, include_background=True, percentile=95, spacing=pixel_size)
    nsd = monai.compute_surface_dice(*pair, [tolerance] * 3, include_background=True, spacing=pixel_size)
    found = np.array(distances.outline_distances(truth, predicted, pixel_size, tolerance))
    np.testing.assert_allclose(found, np.column_stack([range(3), hd95[0], nsd[0]]), atol=1e-4)


def test_a_long_outline_is_sampled_with_little_error(monkeypatch):
    pair = blobs(0, shape=(400, 400)), blobs(0, shape=(400, 400), noise=0.8)
    monkeypatch.setattr(distances, "MOST_POINTS_MEASURED", 10**9)
    exact = distances.outline_distances(*pair, (1, 1), 2)
    monkeypatch.setattr(distances, "MOST_POINTS_MEASURED", 3000)
    sampled = distances.outline_distances(*pair, (1, 1), 2)
    assert sampled != exact
    np.testing.assert_allclose(sampled, exact, rtol=0.06)


@given(st.integers(0, 10**6), st.sampled_from([0.3, 4.0]))
def test_the_areas_agree_with_torchmetrics(seed, sharpness):
    from torchmetrics.functional.classification import binary_auroc, binary_average_precision

    rng = np.random.default_rng(seed)
    truth = rng.choice([0, 1, VOID], 5000, p=[0.8, 0.1, 0.1])
    log_odds = sharpness * (rng.normal(size=5000) + 1.5 * (truth == 1) - 1)
    given = torch.tensor(log_odds).sigmoid(), torch.tensor(truth)
    expected = [float(area(*given, ignore_index=VOID)) for area in (binary_average_precision, binary_auroc)]
    assert ranking.areas(ranking.histogram(truth, ranking.bins_of(log_odds), 1)) == pytest.approx(expected, abs=4e-3)


def test_what_empty_masks_score():
    empty, half = np.zeros((30, 40), np.int16), stripes([0, 1], (30, 40), np.int16)
    scores = by_image.image_scores(counted([(empty, empty), (half, empty), (empty, half)], BINARY), BINARY)
    found = np.array([scores[column][:, 1] for column in ("dice", "precision", "recall", "hd95", "nsd")]).T
    np.testing.assert_array_equal(found, [[np.nan] * 5, [0, np.nan, 0, 50, 0], [0, 0, np.nan, 50, 0]])


def test_a_group_counts_once_however_many_images_it_has():
    half, quarter = (stripes(values, dtype=np.int16) for values in ([0, 0, 1, 1], [0, 0, 0, 1]))
    test = counted([(half, half)] * 3 + [(half, quarter)], BINARY, groups=[0, 0, 0, 1])
    assert by_image.means(test, BINARY)["image_dice"] == pytest.approx((1 + 2 / 3) / 2)
    dice = by_image.image_scores(test, BINARY)["dice"]
    assert by_image.resampled(dice, test["groups"], BINARY)[1:] == pytest.approx([2 / 3, 1])


@pytest.mark.parametrize(
    ("options", "sides", "unit"),
    [
        ({"imagej": True, "resolution": (2, 4), "metadata": {"unit": "um"}}, (0.25, 0.5), "µm"),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.6}}, (0.6, 0.3), "µm"),
        ({"resolution": (72, 72), "resolutionunit": "INCH"}, (1, 1), "pixels"),
    ],
)
def test_the_pixel_size_comes_from_files_that_mean_it(options, sides, unit, tmp_path):
    save_tiff(file := tmp_path / "a.tif", stripes([0, 9]), **options)
    save_tiff(plain := tmp_path / "b.tif", stripes([0, 9]))
    assert Ruler.of([file], DataSpec()) == Ruler([sides], unit, 2 * max(sides))
    assert Ruler.of([file, plain], DataSpec()).unit == "pixels"
    assert Ruler.of([file], DataSpec(pixel_size="2x3", pixel_unit="mm", tolerance=1)) == Ruler([(2, 3)], "mm", 1)


def test_only_a_label_that_all_models_dispute_is_doubted():
    right = [blobs(seed) for seed in range(8)]
    labels = [np.where(right[3] == 2, 0, right[3]) if at == 3 else each for at, each in enumerate(right)]
    first, second = (
        counted([(label, blobs(at, noise=noise)) for at, label in enumerate(labels)]) for noise in (0, 0.2)
    )
    assert [(d.image, d.labelled, d.predicted) for d in doubted_labels([first, second], THREE)] == [(3, 0, 2)]
    assert doubted_labels([first, counted(list(zip(labels, labels)))], THREE) == []
    assert doubted_labels([first], THREE) is None


def test_pictures_tell_void_from_a_black_background_and_mark_errors():
    black = BINARY.model_copy(update={"classes": [c.model_copy(update={"colour": (0, 0, 0)}) for c in BINARY.classes]})
    truth = stripes([0, 1, VOID, VOID], dtype=np.int16)
    assert paint(truth, black)[truth == VOID].min() > 100
    marked = mistakes(np.zeros((*truth.shape, 3), np.uint8), 0 * truth, truth, BINARY)
    assert (marked[truth == 1] == np.multiply(MISSED, 0.75).astype(int)).all() and not marked[truth != 1].any()


@pytest.mark.parametrize("names", [("background", "cell"), ("cell", "background")])
def test_the_fitted_threshold_is_the_best_of_all(names):
    rng, foreground = np.random.default_rng(0), names.index("cell")
    card = card_for(ModelSpec(architecture="none"), 2, has_threshold=True)
    classes = [label.model_copy(update={"name": name}) for label, name in zip(card.encoding.classes, names)]
    tally = ValidationTally(card.model_copy(update={"encoding": BINARY.model_copy(update={"classes": classes})}), False)
    is_cell = rng.random((2, 40, 40)) < 0.2
    log_odds = rng.normal(size=is_cell.shape) + 3 * is_cell - 4
    scores = torch.zeros(2, 2, 40, 40)
    scores[:, foreground] = torch.tensor(log_odds)
    tally.add(scores, torch.tensor(is_cell == foreground).short())
    found, threshold = tally.result()

    def dice(cut):
        return 2 * (is_cell & (log_odds >= cut)).sum() / (is_cell.sum() + (log_odds >= cut).sum())

    assert found["foreground_dice"] == pytest.approx(dice(np.log(threshold / (1 - threshold))), abs=1e-3)
    assert found["foreground_dice"] == pytest.approx(max(map(dice, log_odds.ravel())), abs=3e-3) and dice(0) < 0.4
