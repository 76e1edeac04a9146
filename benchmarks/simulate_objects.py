"""Check the intervals of AP and PQ against simulated studies whose truth is known.

    python -m benchmarks.simulate_objects [--studies 200]

Images hold very different numbers of objects. A simulated run outlines each with an IoU that depends on the model, the
seed, the image and the object, gives it a score that partly follows that IoU, and adds false objects.
"""

import argparse
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from bench.core.spec import Encoding, TaskName
from bench.report.uncertainty import Scores
from bench.tasks import TASKS
from bench.tasks.base import Arrays
from bench.tasks.objects.evidence import QUALITY
from bench.tasks.objects.matching import IOU_THRESHOLDS
from bench.tasks.objects.precision import Matches
from benchmarks.simulate_verdicts import MODELS, SKILLS, print_table, tally

SEEDS, SEED_NOISE = 3, 0.01
ENDLESS_OBJECTS = 400_000
FALSE_SHARE, THRESHOLD = 0.25, 0.5


@dataclass(frozen=True)
class Scenario:
    title: str
    task: TaskName
    images: int
    objects: int  # in a typical image
    class_shares: tuple[float, ...] = (1.0,)

    @property
    def encoding(self) -> Encoding:
        classes = [{"name": str(label), "code": label, "colour": (0, 0, 0)} for label in range(len(self.class_shares))]
        return Encoding.model_validate({"kind": "grey", "classes": classes, "things": range(len(classes))})


RARE = (0.7, 0.25, 0.05)
SCENARIOS = (
    Scenario("AP, 40 images of about 20 objects", "instance", 40, 20),
    Scenario("AP, 20 images of about 5, with a rare class", "instance", 20, 5, RARE),
    Scenario("AP, 300 images of about 3", "instance", 300, 3),
    Scenario("PQ, 40 images of about 20 objects", "panoptic", 40, 20),
    Scenario("PQ, 20 images of about 5, with a rare class", "panoptic", 20, 5, RARE),
)


class Split:
    def __init__(self, rng: np.random.Generator, scenario: Scenario, images: int) -> None:
        self.rng, self.scenario, self.shape = rng, scenario, (images, len(scenario.class_shares))
        self.image = np.repeat(np.arange(images), rng.poisson(scenario.objects * rng.lognormal(0, 0.7, images)))
        self.label = rng.choice(self.shape[1], len(self.image), p=scenario.class_shares)
        self.ease = 1.2 - 0.2 * self.label + self.by_image(0.4) + rng.normal(0, 0.6, len(self.image))

    def by_image(self, spread: float) -> NDArray:
        return self.rng.normal(0, spread, self.shape[0])[self.image]

    def evidence(self, skill: float | NDArray) -> Arrays:
        """Of one run. `skill` is in log-odds of the IoU."""
        rng, count = self.rng, len(self.image)
        odds, is_doubled = self.ease + skill + self.by_image(0.1) + rng.normal(0, 0.3, count), rng.random(count)
        rows = np.append(np.arange(count), np.flatnonzero(is_doubled < FALSE_SHARE))
        iou = np.append(expit(odds), np.zeros(len(rows) - count))
        score = expit(4 * iou - 1.5 + rng.normal(0, 1, len(rows)))
        hits, counts = (iou[:, None] >= IOU_THRESHOLDS).astype(np.int8), score >= THRESHOLD

        def totals(values: NDArray) -> NDArray:
            cells = np.ravel_multi_index((self.image[rows], self.label[rows]), self.shape)
            return np.bincount(cells, values, np.prod(self.shape)).reshape(self.shape)

        true, found = totals(iou > 0), counts & (iou > 0.5)
        arrays = dict(vars(Matches(self.image[rows], self.label[rows], score, counts, hits, hits, true)))
        if self.scenario.task == "panoptic":
            parts = totals(iou * found), totals(found), totals(counts & ~found), true - totals(found)
            arrays[QUALITY] = np.stack(parts, -1)
        return arrays

    def resampled(self, skill: float | NDArray, groups: NDArray) -> NDArray:
        task = TASKS[self.scenario.task]
        return task.resample(self.evidence(skill), self.scenario.encoding, groups.tolist(), task.compares)

    def score(self, skill: float | NDArray) -> float:
        task = TASKS[self.scenario.task]
        return task.scores(self.evidence(skill), self.scenario.encoding)[task.compares.key]


@cache
def _response(scenario: Scenario) -> NDArray:
    """The score on endless images at each of `SKILLS`."""
    images = ENDLESS_OBJECTS // scenario.objects
    return np.array([Split(np.random.default_rng(0), scenario, images).score(skill) for skill in SKILLS])


def simulate(scenario: Scenario, gap: float, studies: int, seed: int = 0) -> pd.Series:
    rng, response, tallies = np.random.default_rng(seed), _response(scenario), []
    truth = np.interp(0, SKILLS, response) + gap * (np.arange(MODELS) == 0)
    for _ in range(studies):
        skills = np.interp(truth[:, None] + rng.normal(0, SEED_NOISE, (MODELS, SEEDS)), response, SKILLS)
        test, val = (Split(rng, scenario, scenario.images) for _ in range(2))
        models, groups = [], np.arange(scenario.images)
        for by_seed in skills:
            liking = test.by_image(0.15)  # the model's, for each image
            models.append(Scores({(at, 0): test.resampled(skill + liking, groups) for at, skill in enumerate(by_seed)}))
        tallies.append(tally(models, int(np.argmax([sum(map(val.score, by_seed)) for by_seed in skills])), truth))
    return pd.DataFrame(tallies).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    print_table(SCENARIOS, simulate, parser.parse_args().studies)


if __name__ == "__main__":
    main()
