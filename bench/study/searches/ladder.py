"""Which learning rate a model's short search tries next, and which it chooses.

Rates lie on rungs half a decade apart, with the shared rate as rung 0. The search climbs until the best rung has a
worse one on each side. If the best two are then close, each is trained again with another seed.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

RUNGS_IN_A_DECADE = 2
# Most models want a lower rate than the narrow fast one. The middle comes first, to set a fair bar for pruning.
OPENING = (-1, 0, -2)
LOWEST, HIGHEST = -8, 3
HIGHEST_RATE = 1.0
CLOSE = 0.97  # the share of the best score that another seed may well make up for


class Tried(NamedTuple):
    rung: int
    score: float
    is_complete: bool


def rate_of(rung: int, shared: float) -> float:
    return shared * 10 ** (rung / RUNGS_IN_A_DECADE)


def rung_of(rate: float, shared: float) -> int:
    return round(RUNGS_IN_A_DECADE * math.log10(rate / shared))


def top_rung(shared: float) -> int:
    return max(rung for rung in range(HIGHEST + 1) if rung == 0 or rate_of(rung, shared) <= HIGHEST_RATE)


def next_rung(tried: Sequence[Tried], trials_left: int, top: int = HIGHEST) -> int | None:
    """None when no trial that the budget allows would tell more. A rung that comes again takes the next seed."""
    if trials_left < 1:
        return None
    if (rung := _unexplored(tried, top)) is not None:
        return rung
    close = finalists(tried)
    unconfirmed = [rung for rung in close if sum(trial.rung == rung for trial in tried) == 1]
    return unconfirmed[0] if len(close) > 1 and 0 < len(unconfirmed) <= trials_left else None


def _unexplored(tried: Sequence[Tried], top: int) -> int | None:
    rungs = {trial.rung for trial in tried}
    if opening := [rung for rung in OPENING if rung not in rungs]:
        return opening[0]
    best = next(iter(finalists(tried)), min(rungs))
    if best == min(rungs) > LOWEST:
        # Past the first step down, the model is unlike the fast one, and its rate may be far lower.
        return max(LOWEST, best - (1 if best == min(OPENING) else 2))
    return next((rung for rung in (best + 1, best - 1) if rung not in rungs and LOWEST <= rung <= top), None)


def finalists(tried: Sequence[Tried]) -> list[int]:
    """By the first seed: the best rung, and the second best if it is close."""
    first_seed = {trial.rung: trial for trial in reversed(tried)}.values()
    ranked = sorted((trial for trial in first_seed if trial.is_complete), key=lambda trial: (-trial.score, trial.rung))
    return [trial.rung for trial in ranked[:2] if trial.score >= CLOSE * ranked[0].score]


def choice(tried: Sequence[Tried]) -> int | None:
    """The finalist with the best mean over the seeds that both have had."""
    scores = {rung: [trial.score for trial in tried if trial.rung == rung] for rung in finalists(tried)}
    seeds = min(map(len, scores.values()), default=0)
    return max(scores, key=lambda rung: statistics.mean(scores[rung][:seeds]), default=None)
