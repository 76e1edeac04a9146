"""Check the report's intervals against simulated studies whose truth is known.

    python -m benchmarks.simulate_verdicts [--studies 2000]

A simulated model gets each class of each test image right with a probability that depends on the model, the seed,
the image, and on their combinations. The truth is the mean mIoU over all seeds on endless images. In the two-peaked
scenarios, each run also learns the rarest class or misses it wholly, by chance.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.report.uncertainty import Scores, differences, level
from bench.tasks.semantic.metrics import leave_one_out, mean_ratio
from benchmarks.measure import header, row

MODELS = 5
CLASS_SHARES = np.array([0.4, 0.25, 0.15, 0.1, 0.07, 0.03])
CLASS_EASE = np.array([2.0, 1.6, 1.2, 0.9, 0.5, 0.0])
GAP = 0.03
SKILLS = np.linspace(-1, 1, 21)
MISSED = -10.0  # in log-odds


@dataclass(frozen=True)
class Scenario:
    title: str
    groups: int
    seed_points: tuple[float, ...]  # each model's standard deviation over seeds, in mIoU points
    seeds: int = 3
    takes_off: float = 1.0  # the chance that a run learns the rarest class


SCENARIOS = (
    Scenario("100 images, seed noise 0.5 points", 100, (0.5,) * MODELS),
    Scenario("100 images, seed noise 1 point", 100, (1.0,) * MODELS),
    Scenario("100 images, seed noise 2 points", 100, (2.0,) * MODELS),
    Scenario("100 images, seed noise 0.3 to 2 points", 100, (0.3, 0.5, 1.0, 0.5, 2.0)),
    Scenario("20 images, seed noise 1 point", 20, (1.0,) * MODELS),
    Scenario("1,000 images, seed noise 0.5 points", 1000, (0.5,) * MODELS),
    Scenario("100 images, seed noise 1 point, one seed", 100, (1.0,) * MODELS, seeds=1),
    Scenario("Two-peaked, one seed", 100, (0.5,) * MODELS, seeds=1, takes_off=0.5),
    Scenario("Two-peaked, two seeds", 100, (0.5,) * MODELS, seeds=2, takes_off=0.5),
    Scenario("Two-peaked, three seeds", 100, (0.5,) * MODELS, takes_off=0.5),
    Scenario("Two-peaked, three seeds, one run in five misses", 100, (0.5,) * MODELS, takes_off=0.8),
)


def counts(rng: np.random.Generator, skill: NDArray, took_off: NDArray, groups: int) -> tuple[NDArray, NDArray]:
    """Intersection and union [models, seeds, groups, classes]. `skill`, in log-odds, is [models, seeds]."""
    classes = len(CLASS_SHARES)
    pixels = CLASS_SHARES * rng.lognormal(0, 0.5, (groups, classes)) * (rng.random((groups, classes)) < 0.85)
    odds = CLASS_EASE + skill[..., None, None] + rng.normal(0, 0.5, (groups, 1)) + rng.normal(0, 0.3, (groups, classes))
    odds = odds + rng.normal(0, 0.2, (len(skill), 1, groups, 1)) + rng.normal(0, 0.15, (*skill.shape, groups, 1))
    odds[..., -1] += MISSED * ~took_off[..., None]
    hits = pixels / (1 + np.exp(-odds))
    return hits, pixels + np.roll(pixels - hits, 1, axis=-1) * 0.5 + (pixels - hits)[..., :1] * 0.2


def _miou(hits: NDArray, union: NDArray) -> NDArray:
    return mean_ratio(hits.sum(2), union.sum(2))


@cache
def _response(took_off: bool) -> NDArray:
    """The mIoU on endless images at each of `SKILLS`."""
    on_endless_images = [
        counts(np.random.default_rng(0), np.array([[skill]]), np.array([[took_off]]), 200_000) for skill in SKILLS
    ]
    return np.array([_miou(*overlap).item() for overlap in on_endless_images])


def simulate(scenario: Scenario, gap: float, studies: int, seed: int = 0) -> pd.Series:
    """Shares of studies, where the first model is truly better than the others by `gap`."""
    rng, seeds = np.random.default_rng(seed), scenario.seeds
    mious = scenario.takes_off * _response(True) + (1 - scenario.takes_off) * _response(False)
    truth = np.interp(0, SKILLS, mious) + gap * (np.arange(MODELS) == 0)
    tallies = []
    for _ in range(studies):
        # Seed noise is added in mIoU and then turned into skill, so that the mean over seeds is exactly the truth.
        noise = rng.normal(0, 0.01, (MODELS, seeds)) * np.array(scenario.seed_points)[:, None]
        skill = np.interp(truth[:, None] + noise, mious, SKILLS)
        took_off = rng.random((MODELS, seeds)) < scenario.takes_off
        hits, union = counts(rng, skill, took_off, scenario.groups)
        models = [Scores({(s, 0): leave_one_out(hits[m, s], union[m, s]) for s in range(seeds)}) for m in range(MODELS)]
        validation = _miou(*counts(rng, skill, took_off, min(100, scenario.groups))).mean(1)
        tallies.append(tally(models, int(validation.argmax()), truth))
    return pd.DataFrame(tallies).mean()


def tally(scores: list[Scores], best_on_validation: int, truth: NDArray) -> dict[str, float]:
    """What one study's report would say, against the truth."""
    models, chosen = {str(number): own for number, own in enumerate(scores)}, str(best_on_validation)
    pairs = differences(models)
    beats = {pair: difference.is_real and difference.value > 0 for pair, difference in pairs.items()}
    return {
        "coverage": float(np.mean([abs(own.value - t) <= own.margin for own, t in zip(map(level, scores), truth)])),
        "joint_coverage": all(abs(d.value - truth[int(a)] + truth[int(b)]) <= d.margin for (a, b), d in pairs.items()),
        "winner": all(beats[chosen, other] for other in models if other != chosen),
        "any_beaten": any(beats[chosen, other] for other in models if other != chosen),
        "gap_found": float(np.mean([beats["0", other] for other in models if other != "0"])),
    }


def print_table(scenarios: Sequence[Any], simulate: Callable[..., pd.Series], studies: int) -> None:
    titles = "Winner among equals", "Any equal called worse", "Score covered", "All differences covered"
    header("Scenario", *titles, "3-point gaps found")
    for scenario in scenarios:
        equal, apart = simulate(scenario, 0, studies), simulate(scenario, GAP, studies // 2, seed=1)
        shares = (equal["winner"], equal["any_beaten"], equal["coverage"], equal["joint_coverage"], apart["gap_found"])
        row(scenario.title, *(f"{share:.1%}" for share in shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    print_table(SCENARIOS, simulate, parser.parse_args().studies)


if __name__ == "__main__":
    main()
