"""Find the test images on which all models agree with each other, and not with the label."""

from collections.abc import Sequence

import numpy as np

from bench.core.spec import VOID, Encoding
from bench.tasks.base import Arrays, Doubt
from bench.tasks.semantic import evidence, metrics

TRUSTED_FROM_IOU = 0.5  # where models usually miss a class, their agreeing on it says nothing about a label
FEWEST_POINTS = 8
# The disputed points must be this share of the image, or of what the label or the models show on its main class.
SHARE_OF_THE_IMAGE, SHARE_OF_WHAT_IS_SHOWN = 0.1, 0.5


def doubted_labels(tests: Sequence[Arrays], encoding: Encoding) -> list[Doubt] | None:
    """The largest first. None if there are not two models to agree."""
    if len(tests := [test for test in tests if "grid" in test]) < 2:
        return None
    ious = [np.nan_to_num(metrics.class_iou(evidence.total_confusion(test, encoding))) for test in tests]
    is_trusted = np.append(np.max(ious, axis=0) >= TRUSTED_FROM_IOU, False)  # and void, which indexes the last
    predicted, truth = tests[0]["grid"]
    is_agreed = np.all([test["grid"][0] == predicted for test in tests], axis=0)
    is_disputed = is_agreed & (predicted != truth) & is_trusted[truth] & is_trusted[predicted]
    doubts = []
    for image in np.flatnonzero(is_disputed.sum(1) >= FEWEST_POINTS).tolist():
        labelled, disputed = truth[image] != VOID, is_disputed[image]
        main = np.bincount(truth[image, labelled]).argmax()
        shown = labelled & ((truth[image] != main) | (predicted[image] != main))
        if disputed.sum() >= min(SHARE_OF_THE_IMAGE * labelled.sum(), SHARE_OF_WHAT_IS_SHOWN * shown.sum()):
            pairs, counts = np.unique([truth[image, disputed], predicted[image, disputed]], axis=1, return_counts=True)
            was, says = pairs[:, counts.argmax()].tolist()
            doubts.append(Doubt(image, float(disputed.mean()), was, says))
    return sorted(doubts, key=lambda doubt: -doubt.share)
