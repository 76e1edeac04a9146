import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.study.searches import ladder
from bench.study.searches.ladder import Tried


def climb(score_of, trials=6):
    """`score_of` takes a rung and a seed, and gives None for a trial that diverges."""
    tried = []
    while (rung := ladder.next_rung(tried, trials - len(tried))) is not None:
        score = score_of(rung, sum(trial.rung == rung for trial in tried))
        tried.append(Tried(rung, score or 0.0, score is not None))
    return [trial.rung for trial in tried], ladder.choice(tried)


@pytest.mark.parametrize("best", range(-5, 4))
def test_it_finds_the_best_rung_even_beyond_its_opening(best):
    assert climb(lambda rung, seed: 0.9 - 0.05 * abs(rung - best), trials=7)[1] == best


def test_it_stops_once_both_neighbours_are_clearly_worse():
    assert climb(lambda rung, seed: 0.9 - 0.1 * abs(rung + 1)) == ([-1, 0, -2], -1)


def test_a_second_seed_overturns_a_lucky_lead():
    scores = {-1: [0.80, 0.70], 0: [0.79, 0.80], -2: [0.5]}
    assert climb(lambda rung, seed: scores[rung][seed]) == ([-1, 0, -2, -1, 0], 0)
    assert climb(lambda rung, seed: scores[rung][seed], trials=4) == ([-1, 0, -2], -1)


def test_it_goes_down_while_every_rate_diverges():
    assert climb(lambda rung, seed: 0.5 + rung / 20 if rung < -4 else None)[1] == -5


@given(st.lists(st.none() | st.floats(0, 1), min_size=24, max_size=24), st.integers(3, 12))
def test_a_larger_budget_only_adds_trials_and_none_leaves_the_range(scores, trials):
    fewer, more = (climb(lambda rung, seed: scores[2 * (rung + 8) + seed], budget)[0] for budget in (trials, 40))
    assert fewer == more[: len(fewer)] and ladder.LOWEST <= min(more) <= max(more) <= ladder.HIGHEST
