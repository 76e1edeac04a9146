"""Where a model's short search looks next: a few learning rates on a log scale, around the shared one."""

import math
from collections.abc import Mapping

# Decades from the shared rate. The middle comes first: it is seldom bad, so it sets a fair bar for pruning.
OPENING = (-1.0, 0.0, -2.0)
LOWEST, HIGHEST = -4.0, 1.5
STEP = 0.5
HIGHEST_RATE = 1.0


def bounds(shared: float) -> tuple[float, float]:
    return shared * 10**LOWEST, max(shared, min(shared * 10**HIGHEST, HIGHEST_RATE))


def next_rate(shared: float, scores: Mapping[float, float]) -> float:
    """`scores` has the validation score of each rate tried so far."""
    tried = {round(math.log10(rate / shared), 6): score for rate, score in scores.items()}
    if opening := [decades for decades in OPENING if decades not in tried]:
        return shared * 10 ** opening[0]
    best = max(tried, key=lambda decades: (tried[decades], -decades))
    options = []
    for direction in (1, -1):
        beyond = [decades for decades in tried if (decades - best) * direction > 0]
        if beyond:  # halve the widest gap beside the best, or else the one towards the better neighbour
            neighbour = min(beyond, key=lambda decades: abs(decades - best))
            options.append((abs(neighbour - best), tried[neighbour], (best + neighbour) / 2))
        elif bounds(shared)[0] <= shared * 10 ** (best + direction * STEP) <= bounds(shared)[1]:
            options.append((math.inf, 0.0, best + direction * STEP))  # the best is at the edge, so widen
    return shared * 10 ** max(options)[2]
