"""What a candidate may yet score, judged by its validation scores so far."""

import math
from collections.abc import Sequence
from itertools import accumulate

from bench.core.spec import Epoch

MOST_SHARE_OF_SHORTFALL = 2 / 3  # from a score of 1, that more training is expected to make up
LEAST_UNPROVEN_GAIN = 0.03
EARLIER_SHARE = 0.6  # of the time so far. It is over a half, so that a first heat counts after a slightly shorter one.
TIMES_THE_LATEST_GAIN = 2


def prospect(curve: Sequence[Epoch]) -> float:
    """It is hopeful, since another heat costs less than dropping the winner does."""
    if not curve:
        return -math.inf
    best, ended_at = max(epoch.score for epoch in curve), list(accumulate(epoch.seconds for epoch in curve))
    earlier = [epoch.score for epoch, end in zip(curve, ended_at) if end <= EARLIER_SHARE * ended_at[-1]]
    # One score shows no slope, so it may as much as double.
    gain = TIMES_THE_LATEST_GAIN * (best - max(earlier)) if earlier else max(best, LEAST_UNPROVEN_GAIN)
    return best + min(gain, MOST_SHARE_OF_SHORTFALL * (1 - best))
