"""Score a folder of predicted objects against labelled data."""

from pathlib import Path
from typing import Any

from bench.core.spec import DataSpec
from bench.core.threads import in_threads
from bench.data.images.geometry import Shape
from bench.data.pairs import Pair
from bench.tasks.base import Metric
from bench.tasks.objects import evidence, quality
from bench.tasks.objects.outside import read_predictions
from bench.tasks.objects.reader import read_objects
from bench.tasks.objects.scene import Scene
from bench.tasks.semantic.mask_folders import read_truth


def score_folders(predicted: Path, true: Path, spec: DataSpec, compares: Metric) -> dict[str, Any]:
    truth, is_panoptic = read_truth(true, spec, with_objects=True), compares == quality.PQ
    reader, notes = read_objects(truth.survey, spec, truth.table, truth.void, fewest_classes=1)
    pairs, shapes = truth.survey.pairs, [(fact.shape[0], fact.shape[1]) for fact in truth.survey.facts]
    predictions, encoding = read_predictions(predicted, pairs, shapes, reader, is_panoptic), reader.encoding

    def judge(item: tuple[Pair, Shape, Scene]) -> evidence.Judged:
        pair, shape, scene = item
        return evidence.judge(reader.scene(pair, shape), scene, encoding, is_panoptic)

    test = evidence.as_arrays(list(in_threads(judge, zip(pairs, shapes, predictions), ahead=2)))
    return evidence.summary(test, encoding) | {
        "images": len(pairs),
        "notes": notes + truth.left_out + predictions.notes,
    }
