"""Intervals for test scores and for their differences, covering both the seeds and the test images.

Images: a jackknife that leaves out one group of similar images at a time. Seeds: their sample variance, with the few
degrees of freedom that it really has, which a bootstrap over three seeds would ignore. The two are joined by
Satterthwaite's rule. docs/report.md has the reasons and the simulations.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

ALPHA = 0.05
Replicate = tuple[int, int]  # seed and fold


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float  # infinite when there is only one independent test image
    covers_seeds: bool  # with one replicate, the margin is that of the test images alone

    @property
    def low(self) -> float:
        return self.value - self.margin

    @property
    def high(self) -> float:
        return self.value + self.margin

    @property
    def is_real(self) -> bool:
        """Whether a difference is more than luck, which one seed can never show."""
        return self.covers_seeds and abs(self.value) > self.margin


@dataclass(frozen=True)
class Scores:
    """An entry's test score for each replicate: on the whole test split, and then without each group in turn."""

    by_replicate: dict[Replicate, NDArray]
    seedless: bool = False  # another tool's output, which stands as it is against every seed

    def table(self, replicates: list[Replicate]) -> NDArray:
        only = next(iter(self.by_replicate.values()))
        return np.array([only if self.seedless else self.by_replicate[replicate] for replicate in replicates])


def _jackknife_variance(without_each: NDArray) -> NDArray:
    return (without_each.shape[-1] - 1) * without_each.var(-1)


def _estimate(table: NDArray, alpha: float, pooled: tuple[float, float] | None = None) -> Estimate:
    """`table` is [replicates, 1 + groups]. `pooled` is all models' seed variance, with its degrees of freedom."""
    whole, without_each = table[:, 0], table[:, 1:]
    replicates, groups = without_each.shape
    if groups < 2:
        return Estimate(float(whole.mean()), math.inf, replicates > 1)
    images, seeds, seed_freedom = float(_jackknife_variance(without_each.mean(0))), 0.0, 1.0
    if replicates > 1:
        variance, seed_freedom = float(whole.var(ddof=1)), replicates - 1.0
        if pooled:  # three seeds often agree by chance, so no pair is taken to be steadier than the average one
            variance, seed_freedom = max(variance, pooled[0]), max(seed_freedom, pooled[1])
        # How a seed fares on particular images shows in both variances; count it once.
        shared = _jackknife_variance(without_each - without_each.mean(0)).sum() / (replicates - 1)
        seeds = max(variance, shared) / replicates
        images = max(0.0, images - shared / replicates)
    if images + seeds == 0:
        return Estimate(float(whole.mean()), 0.0, replicates > 1)
    freedom = (images + seeds) ** 2 / (images**2 / (groups - 1) + seeds**2 / seed_freedom)
    margin = float(stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(images + seeds)
    return Estimate(float(whole.mean()), margin, replicates > 1)


def level(scores: Scores) -> Estimate:
    """The mean test score with its 95% interval."""
    return _estimate(scores.table(list(scores.by_replicate)), ALPHA)


def differences(models: dict[str, Scores]) -> dict[tuple[str, str], Estimate]:
    """First minus second, for every ordered pair, on the seeds they share. The intervals hold together at 95%."""
    tables = {}
    for first, second in combinations(models, 2):
        seeded = [models[name].by_replicate.keys() for name in (first, second) if not models[name].seedless]
        if shared := sorted(set.intersection(*map(set, seeded))) if seeded else [(0, 0)]:
            tables[first, second] = models[first].table(shared) - models[second].table(shared)
    results = {}
    for (first, second), table in tables.items():
        # All pairs count, not only those shown: which model is recommended is itself a product of the data.
        estimate = _estimate(table, ALPHA / len(tables), _pooled(models, tables))
        results[first, second], results[second, first] = estimate, replace(estimate, value=-estimate.value)
    return results


def _pooled(models: dict[str, Scores], tables: dict[tuple[str, str], NDArray]) -> tuple[float, float] | None:
    """The mean seed variance of a difference. Its degrees of freedom fall when one model is far noisier."""
    of_pairs = [table[:, 0].var(ddof=1) for table in tables.values() if len(table) > 1]
    wholes = [[row[0] for row in scores.by_replicate.values()] for scores in models.values()]
    own = [(np.var(whole, ddof=1), len(whole) - 1) for whole in wholes if len(whole) > 1]
    if not of_pairs or not any(variance for variance, _ in own):
        return None
    freedom = sum(variance for variance, _ in own) ** 2 / sum(variance**2 / count for variance, count in own)
    return float(np.mean(of_pairs)), float(min(freedom, (len(own) - 1) * min(count for _, count in own)))
