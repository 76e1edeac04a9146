import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torchmetrics.classification import MulticlassF1Score, MulticlassJaccardIndex

from bench.core.spec import VOID
from bench.tasks.semantic import metrics


def matrix(truth, predicted, classes):
    return metrics.confusion(np.array(truth), np.array(predicted), classes)


def test_a_class_in_neither_truth_nor_prediction_is_left_out():
    counts = matrix([[0, 1], [1, 0]], [[0, 1], [1, 0]], 3)
    assert metrics.scores(counts)["miou"] == 1
    assert np.isnan(metrics.class_iou(counts)).tolist() == [False, False, True]


def test_a_missed_class_counts_as_zero():
    assert metrics.scores(matrix([0, 0, 0, 1], [0, 0, 0, 0], 2))["miou"] == 0.375


def test_predicting_no_class_is_wrong():
    assert metrics.class_iou(matrix([0, 0, 1, VOID], [0, VOID, 1, 0], 2)).tolist() == [0.5, 1]


@given(st.integers(0, 10**6), st.integers(2, 9))
def test_scores_agree_with_torchmetrics(seed, classes):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.integers(-1, classes - 1, (3, 5, 4)), rng.integers(0, classes - seed % 2, (3, 5, 4))
    scores = metrics.scores(matrix(truth, predicted, classes))
    for name, reference in (("miou", MulticlassJaccardIndex), ("dice", MulticlassF1Score)):
        expected = reference(classes, ignore_index=VOID)(torch.tensor(predicted), torch.tensor(truth))
        assert scores[name] == pytest.approx(expected.item(), abs=1e-6)


@given(st.integers(0, 10**6), st.sampled_from([3, 9, 20]))
def test_boundary_iou_agrees_with_eroding_each_class(seed, cell):
    rng = np.random.default_rng(seed)
    truth, predicted = (np.kron(rng.integers(3, size=(6, 7)), np.ones((cell, cell), int)) for _ in range(2))
    predicted = np.roll(predicted, 2, axis=1)
    reach = max(1, round(0.02 * np.hypot(*truth.shape)))

    def band(mask):
        return mask & ~ndimage.binary_erosion(mask, np.ones((3, 3)), reach)

    bands = [(band(truth == c), band(predicted == c)) for c in range(3)]
    expected = [[(a & b).sum() for a, b in bands], [(a | b).sum() for a, b in bands]]
    assert metrics.boundary_overlap(truth, predicted, 3).tolist() == expected
