"""How well a binary model's probabilities rank the pixels, from counts in fine bins."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import VOID

# The bins are even in log-odds, since most probabilities lie very near 0 or 1.
BINS, FURTHEST_LOG_ODDS = 4096, 16.0
BINS_IN_A_UNIT = BINS / (2 * FURTHEST_LOG_ODDS)


class Ranked(NamedTuple):
    """A binary model's prediction, with each pixel's bin."""

    labels: NDArray
    bins: NDArray


def bins_of(log_odds: NDArray) -> NDArray:
    return ((np.nan_to_num(log_odds) + FURTHEST_LOG_ODDS) * BINS_IN_A_UNIT).clip(0, BINS - 1).astype(np.int16)


def lowest_probability_in(bin_number: int) -> float:
    return float(1 / (1 + np.exp(FURTHEST_LOG_ODDS - bin_number / BINS_IN_A_UNIT)))


def histogram(truth: NDArray, bins: NDArray, foreground: int) -> NDArray:
    """[2, BINS]: the true background's pixels in each bin, and the true foreground's."""
    return np.stack(
        [
            np.bincount(bins[where], minlength=BINS)
            for where in ((truth != foreground) & (truth != VOID), truth == foreground)
        ]
    )


def areas(counts: NDArray) -> tuple[float, float]:
    """Under the precision-recall curve, as average precision, and under the ROC curve. NaN where undefined."""
    negatives, positives = counts[:, ::-1].astype(float)
    if not positives.any():
        return np.nan, np.nan
    false, true = negatives.cumsum(), positives.cumsum()
    average_precision = (positives * true / (true + false).clip(min=1)).sum() / true[-1]
    ranked_rightly = (negatives * (true - positives / 2)).sum()
    return float(average_precision), float(ranked_rightly / (true[-1] * false[-1])) if false[-1] else np.nan


def best_cut(counts: NDArray) -> int:
    """The first bin of the foreground that gives it the best Dice. Of equals, the one nearest to even odds."""
    false, true = counts[:, ::-1].cumsum(1)[:, ::-1]
    dice = 2 * true / (true + false + true[0]).clip(min=1)
    best = np.flatnonzero(dice == dice.max())
    return int(best[np.abs(best - BINS // 2).argmin()])
