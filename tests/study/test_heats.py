"""Who gets another heat in a race. The curves are modelled on real races, as seconds and validation scores."""

from types import SimpleNamespace

import pytest

from bench.core.spec import Epoch
from bench.store.records import CONVERGED, Status
from bench.study.race.lanes import Lane
from bench.study.race.prospects import prospect
from bench.study.race.running import due_for_a_heat


def due(converged=(), turns=None, **curves):
    lanes = []
    for name, scores in curves.items():
        starts = [0, *scores]
        curve = [Epoch(1, 0, 0, score, {}, 0, end - start) for start, (end, score) in zip(starts, scores.items())]
        cause = CONVERGED if name in converged else None
        run = SimpleNamespace(spec=SimpleNamespace(name=name), status=Status.PAUSED, cause=cause)
        lanes.append(Lane(run, max(scores.values()), prospect(curve), max(scores), (turns or {}).get(name, 1), True))
    return [lane.name for lane in due_for_a_heat(sorted(lanes, key=lambda lane: -lane.score))]


def test_a_leader_that_levels_off_yields_to_one_that_had_a_single_heat():
    """On vessels, the frozen model stays under 0.80, and the lean one goes far beyond."""
    assert due(frozen={5: 0.48, 10: 0.71, 15: 0.76, 20: 0.76, 32: 0.78}, lean={5: 0.72}) == ["lean", "frozen"]


def test_a_leader_that_still_climbs_goes_first():
    assert due(frozen={6: 0.49, 12: 0.57}, lean={6: 0.29}) == ["frozen", "lean"]


def test_a_leader_that_only_had_more_heats_waits_for_a_rival_that_began_as_well():
    lean, turns = {21: 0.48, 44: 0.67}, {"lean": 2}
    assert due(turns=turns, lean=lean, frozen={35: 0.46}) == ["frozen", "lean"]
    assert due(turns=turns, lean=lean, unet={28: 0.35}) == ["lean", "unet"]


def test_the_heats_end_once_nobody_can_pass_the_leader():
    assert due(frozen={6: 0.49, 12: 0.59, 17: 0.67}, lean={6: 0.29}, unet={7: 0.22}) == []
    assert due(unet={8: 0.953, 17: 0.957}, lean={7: 0.949, 15: 0.950}) == []


def test_a_first_score_of_nothing_stays_in_while_the_leader_has_next_to_nothing():
    assert due(lean={6: 0.01}, boxes={6: 0.0}) == ["lean", "boxes"]


def test_a_short_last_epoch_does_not_hide_the_slope():
    assert "lean" in due(frozen={9: 0.85, 24: 0.88}, lean={8: 0.69, 15: 0.85, 16: 0.85})


@pytest.mark.parametrize(("converged", "expected"), [("frozen", ["lean"]), ("lean", [])])
def test_one_that_has_converged_gets_no_heat(converged, expected):
    assert due([converged], frozen={5: 0.7, 10: 0.76}, lean={5: 0.72}) == expected
