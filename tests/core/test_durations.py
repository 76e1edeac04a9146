from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.core.durations import as_seconds, spelt


@pytest.mark.parametrize(
    "text", ["90m", "1h30m", "1H 30M", "1.5h", "1,5 hours", " 5400 s", "1 hr 30 min", timedelta(hours=1.5)]
)
def test_a_time_as_people_write_it(text):
    assert as_seconds(text) == 5400


@pytest.mark.parametrize("text", ["10", "", "1h30", "-5m", "10ms", "1,000s", "1:30", "nan s", "2 months"])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(ValueError, match="units"):
        as_seconds(text)


@given(st.integers(1, 10**6))
def test_a_spelt_time_reads_back(seconds):
    assert as_seconds(spelt(seconds)) == seconds
