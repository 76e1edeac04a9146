"""AP against pycocotools, and PQ against torchmetrics."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scenes import ENCODING, SHAPE, STUFF, THINGS, random_pair, whole
from torchmetrics.detection import PanopticQuality

from bench.core.spec import VOID
from bench.data.masks.patches import Patch
from bench.tasks import TASKS
from bench.tasks.objects import evidence
from bench.tasks.objects.scene import Object, Scene


def judged(pairs, is_panoptic=False):
    return evidence.as_arrays([evidence.judge(*pair, ENCODING, is_panoptic) for pair in pairs])


def as_coco(scenes):
    coco, annotations = COCO(), []
    for image, scene in enumerate(scenes):
        for found in scene.candidates:
            runs = rle.encode(np.asfortranarray(whole(found), np.uint8))
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image, "category_id": found.label, "score": found.score}
                | {"segmentation": runs, "bbox": rle.toBbox(runs), "area": rle.area(runs), "iscrowd": found.is_crowd}
            )
    images = [{"id": image, "height": SHAPE[0], "width": SHAPE[1]} for image in range(len(scenes))]
    coco.dataset = {"images": images, "annotations": annotations, "categories": [{"id": label} for label in THINGS]}
    coco.createIndex()
    return coco


def by_pycocotools(pairs, kind):
    """Precision by [IoU threshold, recall, class], and the summary."""
    evaluation = COCOeval(*map(as_coco, zip(*pairs)), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.eval["precision"][..., 0, -1], evaluation.stats


def without_void(truth, predicted):
    """pycocotools knows no void, so it is given what is left of the predictions that lie mostly elsewhere."""
    rests = [(found, whole(found) & (truth.classes != VOID)) for found in predicted.candidates]
    kept = [replace(found, patch=Patch.of(rest)) for found, rest in rests if rest.sum() >= found.patch.area / 2]
    return truth, replace(predicted, candidates=kept)


@pytest.mark.parametrize("seed", range(20))
def test_ap_equals_pycocotools(seed):
    rng = np.random.default_rng(seed)
    pairs = [random_pair(rng, void=seed % 2 == 1) for _ in range(3 + seed)]
    test, plain = judged(pairs), [without_void(*pair) for pair in pairs]
    scores, (precision, of_masks) = evidence.scores(test, ENCODING), by_pycocotools(plain, "segm")
    expected = [*of_masks[:3], by_pycocotools(plain, "bbox")[1][0]]
    assert 0 < of_masks[0] < 1
    assert [scores[key] for key in ("ap", "ap50", "ap75", "box_ap")] == pytest.approx(expected, abs=1e-9)
    by_class = np.where(precision[0, 0] < 0, np.nan, precision.mean((0, 1)))
    np.testing.assert_allclose(evidence.class_scores(test)[list(THINGS)], by_class, atol=1e-9)


def as_torchmetrics(scene):
    """Each pixel's class and object. A class that it does not know is void to it."""
    ids, labels = scene.ids, np.array([0, *(found.label for found in scene.objects)])
    classes = np.where(ids > 0, labels[ids], np.where(np.isin(scene.classes, STUFF), scene.classes, 99))
    return torch.tensor(np.stack([classes, ids], -1))[None]


@pytest.mark.parametrize("seed", range(20))
def test_pq_equals_torchmetrics(seed):
    rng = np.random.default_rng(seed)
    pairs = [random_pair(rng, void=seed % 2 == 1) for _ in range(3 + seed)]
    pairs = [(truth, predicted.merged()) for truth, predicted in pairs]
    scores = evidence.scores(test := judged(pairs, is_panoptic=True), ENCODING)
    reference, by_class = (
        PanopticQuality(THINGS, STUFF, return_sq_and_rq=True, return_per_class=each) for each in (False, True)
    )
    for metric in (reference, by_class):
        for truth, predicted in pairs:
            metric.update(as_torchmetrics(predicted), as_torchmetrics(truth))
    assert [scores["pq"], scores["sq"], scores["rq"]] == pytest.approx(reference.compute().tolist(), abs=1e-6)
    things_first = np.nan_to_num(evidence.class_scores(test))[[*THINGS, *STUFF]]
    np.testing.assert_allclose(things_first, by_class.compute()[:, 0], atol=1e-6)
    if seed > 5:  # with so many images, all classes occur
        for part, rows in (("things", by_class.compute()[:3]), ("stuff", by_class.compute()[3:])):
            own = [scores[f"{key}_{part}"] for key in ("pq", "sq", "rq")]
            assert own == pytest.approx(rows.mean(0).tolist(), abs=1e-6)


def dots(count, **more):
    return [Object(2, Patch.of(np.ones((1, 1), bool), *divmod(at, SHAPE[1])), **more) for at in range(count)]


def test_no_cap_on_detections_lowers_a_crowded_image():
    scene = Scene(SHAPE, dots(700), np.zeros(SHAPE, np.int16))
    assert evidence.scores(judged([(scene, scene)]), ENCODING)["ap"] == 1


def test_the_count_leaves_out_faint_objects_and_those_on_crowds():
    crowd = Object(2, Patch.of(np.ones((1, 3), bool), 0, 7), is_crowd=True)
    truth = Scene(SHAPE, [*dots(4), crowd], np.zeros(SHAPE, np.int16))
    pairs = [(truth, Scene(SHAPE, dots(10, score=score), threshold=0.5)) for score in (0.9, 0.4)]
    assert evidence.scores(judged(pairs), ENCODING)["count_error"] == (3 + 4) / 2


def test_the_threshold_parts_the_hits_from_the_false():
    scores = (0.9, 0.8, 0.7, 0.3, 0.2)
    predicted = Scene(SHAPE, [replace(found, score=score) for found, score in zip(dots(5), scores)])
    matches = evidence.judge(Scene(SHAPE, dots(3), np.zeros(SHAPE, np.int16)), predicted, ENCODING, False).matches
    assert matches.best_threshold() == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["instance", "panoptic"])
def test_leaving_a_group_out_equals_scoring_the_rest(name):
    rng, task, groups = np.random.default_rng(0), TASKS[name], [7, 7, 3, 9, 3, 1, 1, 1]
    pairs = [(truth, predicted.merged()) for truth, predicted in (random_pair(rng) for _ in groups)]
    subsets = [[pair for pair, own in zip(pairs, groups) if own != group] for group in (None, 1, 3, 7, 9)]
    expected = [task.scores(judged(subset, name == "panoptic"), ENCODING)[task.compares.key] for subset in subsets]
    resampled = task.resample(judged(pairs, name == "panoptic"), ENCODING, groups, task.compares)
    np.testing.assert_allclose(resampled, expected)
