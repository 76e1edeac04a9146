import numpy as np
import pytest

from bench.study.searches import ladder


@pytest.mark.parametrize("decades", [-3, -2, -1.4, -0.5, 0, 1])
def test_the_short_search_closes_in_on_the_best_rate_even_beyond_its_opening(decades):
    scores = {}
    for _ in range(5):
        rate = ladder.next_rate(1e-3, scores)
        assert rate not in scores
        scores[rate] = -abs(np.log10(rate / 1e-3) - decades)
    assert max(scores.values()) > -0.2
