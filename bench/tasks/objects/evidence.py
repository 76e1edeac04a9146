"""Judge predicted scenes against the true ones, keeping all that any score needs of each image."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import Encoding
from bench.core.threads import in_threads
from bench.data.dataset import Sample
from bench.data.held_out import HeldOut
from bench.data.images.pixels import read_picture
from bench.tasks.base import Arrays, Evidence, Metric, as_json
from bench.tasks.objects import painting, quality
from bench.tasks.objects.precision import AP, Matches
from bench.tasks.objects.reader import ObjectReader
from bench.tasks.objects.scene import Scene
from bench.tasks.pictures import WORST, Picture, Pictures

QUALITY = "quality"


class Judged(NamedTuple):
    """One image."""

    matches: Matches
    quality: NDArray | None  # for the panoptic task


def judge(truth: Scene, predicted: Scene, encoding: Encoding, is_panoptic: bool) -> Judged:
    matches = Matches.of(truth, predicted, len(encoding.classes))
    return Judged(matches, quality.counts(truth, predicted, encoding) if is_panoptic else None)


def as_arrays(by_image: list[Judged]) -> Arrays:
    arrays = dict(vars(Matches.joined([judged.matches for judged in by_image])))
    if counts := [judged.quality for judged in by_image if judged.quality is not None]:
        arrays[QUALITY] = np.stack(counts)
    return arrays


def scores(test: Arrays, encoding: Encoding) -> dict[str, float]:
    of_segments = quality.scores(test[QUALITY].sum(0), encoding) if QUALITY in test else {}
    return of_segments | Matches.stored_in(test).scores()


def summary(test: Arrays, encoding: Encoding) -> dict[str, Any]:
    key, scored = (quality.PQ.key, range(len(encoding.classes))) if QUALITY in test else (AP.key, encoding.things)
    by_class = class_scores(test)
    return {
        **{name: as_json(score) for name, score in scores(test, encoding).items()},
        f"class_{key}": {encoding.names[label]: as_json(by_class[label]) for label in scored},
    }


def class_scores(test: Arrays) -> NDArray:
    if QUALITY in test:
        return quality.by_class(test[QUALITY].sum(0))[0]
    matches = Matches.stored_in(test)
    return matches.by_class(matches.by_mask).mean(1)


def gather(held_out: HeldOut, predictions: Iterable[Scene], compares: Metric) -> Evidence:
    reader = held_out.reader
    assert isinstance(reader, ObjectReader)

    def compare(item: tuple[Sample, Scene]) -> tuple[Judged, Scene, Scene]:
        sample, predicted = item
        truth = reader.scene(sample.pair, sample.shape)
        return judge(truth, predicted, reader.encoding, compares == quality.PQ), predicted, truth

    by_image, worst, shown = [], dict[int, float](), {}
    for image, (judged, *scenes) in enumerate(in_threads(compare, zip(held_out.samples, predictions), ahead=2)):
        by_image.append(judged)
        worst[image] = np.nan_to_num(scores(as_arrays([judged]), reader.encoding)[compares.key], nan=1)
        worst = dict(sorted(worst.items(), key=lambda item: item[1])[:WORST])
        if image in worst or image in held_out.examples:
            shown[image] = painting.side_by_side(*scenes)
    pictures = {
        image: Picture(read_picture(held_out.images[image], painting.PICTURE_SIZE, held_out.bands), *shown[image])
        for image in (*held_out.examples, *worst)
    }
    return Evidence(as_arrays(by_image), Pictures(pictures, held_out.examples, worst).to_arrays(compares))
