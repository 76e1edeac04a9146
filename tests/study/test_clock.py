"""Refusing a dataset that a budget cannot even read."""

from types import SimpleNamespace

import pytest

from bench.core.errors import InputError
from bench.study.budget import clock


@pytest.fixture
def read(monkeypatch):
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(clock, "time", SimpleNamespace(time=lambda: now.seconds))

    def read(listing, each, known=0):
        watch = clock.Clock(120, started=0).watching(lambda done, total: None)
        now.seconds = listing
        for done in range(known + 1, 10_001):
            now.seconds += each
            watch(done, 10_000)
        return now.seconds

    read.now = now
    return read


def test_a_slow_listing_does_not_count_as_slow_reading(read):
    assert read(listing=5, each=0.004) == pytest.approx(45)


@pytest.mark.parametrize("known", [0, 5000])
def test_slow_reading_is_refused_within_seconds(read, known):
    with pytest.raises(InputError, match="too small to even read the dataset"):
        read(listing=1, each=0.05, known=known)
    assert read.now.seconds < 4
