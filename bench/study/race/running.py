"""Share a race's time out: a heat for every candidate, more for those that may yet win, and the rest for the best."""

import math
import time
from collections.abc import Callable

from bench.core.durations import spelt
from bench.core.errors import RunError, counted
from bench.core.spec import Limit
from bench.data.held_out import HeldOut
from bench.report.folder import Written
from bench.store.records import Spending, Status
from bench.study.budget.clock import Clock
from bench.study.context import Context
from bench.study.publish import publish, register
from bench.study.race import lanes
from bench.study.race.finalists import fair_command
from bench.study.race.lanes import Lane, Turns
from bench.study.race.planning import pick_field
from bench.study.scheduler import Scheduler
from bench.workers.jobs import ScoreTest

HEATS_SHARE, LONGEST_HEAT_SHARE = 0.16, 0.035  # of the budget: for all first heats, and for one
LAST_HEAT_SHARE = 0.5  # of the time that the first heats leave for training. No heat starts after that.
SHORTEST_TURN = 0.03  # of the budget
START_OF_A_TURN = 0.5  # seconds
LEADERS = 2
REHEARSAL_SHARE, REHEARSED_FROM_SHARE = 0.01, 0.05
TEST_MARGIN, UNREHEARSED_MARGIN = 1.1, 1.5


def run_race(context: Context, scheduler: Scheduler, clock: Clock) -> Written:
    stored = context.stored_spending()
    standing = lanes.standings(context) if stored and stored.test_seconds and not context.options.rerun else []
    if any(lane.run.status is Status.COMPLETE and lane.has_checkpoint for lane in standing):
        context.display.say("This race is already run. A larger --budget goes on from it.")
        register(context, None, stored, standing[0].run.spec.recipe.validation_images)
        return publish(context, scheduler)
    has_lost_its_winner = any(lane.run.status is Status.COMPLETE for lane in standing)
    if stored and not has_lost_its_winner and any(lane.can_train or lane.can_win for lane in standing):
        scheduler.check_devices()
        resumed = stored.model_copy(update={"earlier_seconds": _seconds_so_far(stored, standing)})
        register(context, None, resumed, standing[0].run.spec.recipe.validation_images)
    else:
        lanes.enter(context, pick_field(context, scheduler, clock))
    race = _Race(context, scheduler, clock)
    try:
        race.run()
    except KeyboardInterrupt:
        race.announce_best()
        raise
    return publish(context, scheduler)


def _seconds_so_far(spending: Spending, standing: list[Lane]) -> float:
    if not spending.turns:
        return 0.0
    last = spending.turns[-1]
    return last.started + next(lane.seconds for lane in standing if lane.name == last.entry) - last.after


def due_for_a_heat(best_first: list[Lane]) -> list[Lane]:
    """The leader and those that may pass it, with the best prospect first. Nobody, if it has no such rival."""
    rivals = [lane for lane in best_first[1:] if lane.can_train and lane.prospect > best_first[0].score]
    if not rivals:
        return []
    due = [lane for lane in best_first[:1] if lane.can_train] + rivals
    fewest_turns = min(lane.turns for lane in due)

    def claim(lane: Lane) -> float:
        """A prospect rises with every heat, so at its full value, whoever went first would keep the lead."""
        return lane.prospect if lane.turns == fewest_turns else (lane.score + lane.prospect) / 2

    return sorted(due, key=claim, reverse=True)


class _Race:
    def __init__(self, context: Context, scheduler: Scheduler, clock: Clock) -> None:
        self.context, self.scheduler, self.clock = context, scheduler, clock
        spending = context.stored_spending()
        assert spending
        self.spending, self.say = spending, context.display.say
        self.test_seconds = {name: UNREHEARSED_MARGIN * seconds for name, seconds in spending.test_seconds.items()}
        self.announced = ""

    def run(self) -> None:
        field = lanes.standings(self.context)
        self.say(f"Racing {counted(len(field), 'candidate')} for {spelt(self.clock.budget)} on {self.spending.device}.")
        if self.context.settings.final:
            self.say("  The rest of the budget is for the final fit.")
        for note in self.spending.notes:
            self.say(f"  {note}")
        rivals = len(field) - len(self.spending.fallbacks)
        heat = self.clock.budget * min(LONGEST_HEAT_SHARE, HEATS_SHARE / rivals)
        self._first_heats(field, heat)
        self._first_heats(lanes.standings(self.context), heat)  # for any that a kill has left without a score
        self._further_heats(heat)
        self._final()
        self._finish()

    def _ranked(self) -> list[Lane]:
        """Those that are in the running, the best first."""
        running = [lane for lane in lanes.standings(self.context) if lane.name not in self.spending.fallbacks]
        return sorted((lane for lane in running if lane.can_win), key=lambda lane: -lane.score)

    def _best(self) -> Lane | None:
        return max(
            (lane for lane in lanes.standings(self.context) if lane.can_win), key=lambda lane: lane.score, default=None
        )

    def _deadline(self, lane: Lane) -> float:
        """It leaves time to test this lane, or the one that leads, if this one fails to pass it."""
        return self.clock.deadline - max(self.test_seconds[each.name] for each in (lane, self._best() or lane))

    def _heat_of(self, lane: Lane, seconds: float, steps: int | None = None) -> Limit:
        return Limit(steps, scored_by=min(self._deadline(lane), time.time() + START_OF_A_TURN + seconds))

    def _first_heats(self, field: list[Lane], seconds: float) -> None:
        """Each trains for so long, and is then validated. That takes a frozen encoder long the first time."""

        def limit(lane: Lane) -> Limit | None:
            if not lane.can_train or (self._best() and time.time() > self._deadline(lane)):
                return None
            has_run_it = lane.turns > 0 and lane.can_win
            if has_run_it and lane.run.status is not Status.RUNNING:
                return None
            # A turn of no steps validates a fallback, and brings a killed run's record in line with its checkpoint.
            steps = 0 if has_run_it or lane.name in self.spending.fallbacks else None
            return self._heat_of(lane, self.spending.head_starts.get(lane.name, 0) + seconds, steps)

        self._drain(field, limit)

    def _further_heats(self, shortest: float) -> None:
        """Each doubles a candidate's time, until the leader has no rival left or it is time for the final."""
        started = time.time()

        def seconds_left(lane: Lane) -> float:
            return started + LAST_HEAT_SHARE * (self._deadline(lane) - started) - time.time()

        def limit(lane: Lane) -> Limit:
            return self._heat_of(lane, max(shortest, min(lane.seconds, seconds_left(lane))))

        at_once = self.scheduler.workers.devices_in_use
        while due := [lane for lane in due_for_a_heat(self._ranked()) if seconds_left(lane) > 0]:
            self._drain(due[:at_once], limit, alone=at_once == 1)

    def _final(self) -> None:
        """The best trains to the end. If it stops improving or fails, the next takes over."""
        has_had_its_turn = set[str]()

        def limit(lane: Lane) -> Limit | None:
            has_had_its_turn.add(lane.name)
            deadline = self._deadline(lane)
            return Limit(scored_by=deadline) if deadline - time.time() > SHORTEST_TURN * self.clock.budget else None

        at_once = self.scheduler.workers.devices_in_use
        while leaders := [lane for lane in self._ranked()[: max(LEADERS, at_once)] if lane.can_train]:
            if has_had_its_turn & {lane.name for lane in leaders}:
                return
            self._rehearse_test(leaders[0])
            self._drain(leaders[:at_once], limit, alone=at_once == 1)

    def _drain(self, field: list[Lane], limit: Callable[[Lane], Limit | None], alone: bool = False) -> None:
        self.scheduler.drain("Race", "seconds", [Turns(self.context, self.clock, field, limit)], alone)
        self.announce_best(only_if_new=True)

    def _rehearse_test(self, lane: Lane) -> None:
        """Where the test takes long, an estimate is not enough to keep to the clock."""
        expected, budget = self.spending.test_seconds[lane.name], self.clock.budget
        if expected < REHEARSED_FROM_SHARE * budget or self.clock.left < 1.2 * expected:
            return
        test, dataset = self.context.held_out, self.context.dataset
        count = max(2, round(len(test.samples) * REHEARSAL_SHARE * budget / expected))
        samples = [dataset.samples[index] for index in dataset.indices("val")[:count]]
        started = time.time()
        scoring = self.scheduler.call(
            ScoreTest(lane.run.id, HeldOut.of_samples(samples, test.reader, test.bands, dataset.spec), True)
        )
        loading = time.time() - started - scoring
        # The model's part goes by images, and the rest by their pixels.
        pixels = [sum(math.prod(sample.shape) for sample in part) for part in (test.samples, samples)]
        times_as_much = max(len(test.samples) / len(samples), pixels[0] / pixels[1])
        self.test_seconds[lane.name] = loading + TEST_MARGIN * scoring * times_as_much

    def announce_best(self, only_if_new: bool = False) -> None:
        if (best := self._best()) and not (only_if_new and self.announced == best.name):
            self.announced = best.name
            self.say(f"The best so far, {best.name}, is in {self.context.project.checkpoint(best.run.id)}")

    def _finish(self) -> None:
        """Only the winner sees the test split."""
        context, winner = self.context, self._best()
        if not winner:
            causes = "".join(f"\n  {failure}" for failure in self.scheduler.failures)
            raise RunError(f"No candidate got as far as a validation score within {spelt(self.clock.budget)}.{causes}")
        self.scheduler.failures.clear()  # the report lists them, and the race has its result
        self.say(f"Scoring {winner.name} on the test split.")
        spending = context.stored_spending()
        assert spending
        command = fair_command(context, [winner, *self._ranked()])
        context.store.save_spending(context.comparison_id, spending.model_copy(update={"fair_command": command}))
        for loser in (lane for lane in lanes.standings(context) if lane.name != winner.name):
            if not loser.run.status.has_ended:
                context.store.update_run(loser.run.id, status=Status.PRUNED)
            context.project.drop_resume_state(loser.run.id)
        self.scheduler.call(ScoreTest(winner.run.id, context.held_out))
        context.project.drop_resume_state(winner.run.id)
