"""Who gets another heat in a race."""

from types import SimpleNamespace

import pytest

from bench.models.catalogue import BUILT_IN
from bench.store.records import CONVERGED, Status
from bench.study.race.lanes import Lane
from bench.study.race.running import may_catch_up


def lane(model, score, gain, turns, cause=None):
    run = SimpleNamespace(spec=SimpleNamespace(model=BUILT_IN[model].spec), status=Status.PAUSED, cause=cause)
    return Lane(run, score, gain, seconds=1, turns=turns, has_checkpoint=True)


@pytest.mark.parametrize(
    ("chaser", "goes_on"),
    [
        (lane("unet_small", 0.66, gain=0.1, turns=2), True),
        (lane("unet_small", 0.66, gain=0.02, turns=2), False),
        (lane("unet_small", 0.66, gain=0.1, turns=2, cause=CONVERGED), False),
        (lane("unet_small", 0.5, gain=0, turns=1), False),
        (lane("dinov2_frozen", 0.5, gain=0, turns=1), True),
        (lane("dinov2_frozen", 0.5, gain=0.05, turns=2), False),
        (lane("dinov2_frozen", 0.2, gain=0, turns=1), False),
    ],
)
def test_a_chaser_goes_on_while_the_leader_is_in_reach(chaser, goes_on):
    assert may_catch_up(chaser, lane("lean_convnext", 0.715, gain=0.03, turns=2)) == goes_on
