"""Fit an ordinary study into its budget, and run it against the clock."""

import math
import time
from dataclasses import asdict, replace
from functools import cached_property

from bench.core.durations import spelt
from bench.core.errors import InputError
from bench.core.threads import usable_cores
from bench.report.folder import Written, load_libraries
from bench.store.records import Spending, Tuning
from bench.study import plan, stages
from bench.study.budget.clock import REPORT_SECONDS, Clock
from bench.study.budget.cuts import Scope
from bench.study.budget.estimates import Handling, Speed, fetch_weights, timed_shapes
from bench.study.context import Context
from bench.study.entries import Entry
from bench.study.publish import publish, register
from bench.study.scheduler import OutOfTime, Scheduler
from bench.study.stages.shared_search import shared_search

AIM = 0.95  # of the time that is left
UNPRUNED = 0.75  # of a search's epochs, as a rule
JOB_SECONDS = 0.4  # beside building its model
TIMED_AGAIN_WITHIN = 0.05  # of the time that is left
FEW_EPOCHS = 10
SHORT_BUDGET = 180
GRACE = 0.03  # of the budget, for the last run to end in
EVERY_MODEL = "train and test every model"


class Fitting:
    def __init__(self, context: Context, scheduler: Scheduler, clock: Clock) -> None:
        """`context` is the study as it was asked for."""
        self.context, self.scheduler, self.clock = context, scheduler, clock
        fold, cache = context.folds[0], context.data.cache
        rows = len(cache.rows_of(fold.train)), len(cache.rows_of(fold.val))
        self.full = Scope.of(context.settings, context.dataset.size, *rows)
        self.speeds: dict[str, Speed] = {}

    def cut_to(self, scope: Scope) -> Context:
        return self.context.changed(scope.changes_to(self.context.settings, self.full, self.context.dataset.size))

    @cached_property
    def handling(self) -> Handling:
        return Handling.measure(self.context)

    def choose(self) -> Scope:
        """The largest that fits, by timed steps of each model."""
        settings = self.context.settings
        may_shrink = not (settings.data.size or settings.data.crop or any(e.size for e in settings.entry.values()))
        scopes = list(self.full.and_smaller(may_shrink))
        self._fetch_weights()
        if self.clock.budget < SHORT_BUDGET:
            self._refuse_by_a_guess(self.cut_to(scopes[-1]))
        self._time_models(self.context)
        for scope in scopes:
            if (seconds := self._in_all(self.cut_to(scope))) <= AIM * self.clock.left:
                return scope
        raise self.clock.too_small(seconds / AIM, EVERY_MODEL)

    def _in_all(self, cut: Context) -> float:
        return self._decoding(cut) + self._searches(cut) + self._benchmark(cut) * cut.settings.seeds + self._costs(cut)

    def _fetch_weights(self) -> None:
        self.scheduler.check_devices(meanwhile=load_libraries)
        for entry in self._timed_entries(self.context):
            fetch_weights(entry.model, self.scheduler, self.clock)

    def _refuse_by_a_guess(self, smallest: Context) -> None:
        """Timing large models might itself take longer than the budget."""
        self.speeds = plan.guess_speeds(smallest, self.scheduler)
        batch_size, shape = smallest.settings.recipe.batch_size, timed_shapes("cpu")[-1]
        timing = sum(2 * speed.timing.start + 3 * speed.step(shape, batch_size) for speed in self.speeds.values())
        if (seconds := timing + self._in_all(smallest) / AIM) > self.clock.left:
            raise self.clock.too_small(seconds, EVERY_MODEL)

    def fill(self, scope: Scope, searches_are_to_come: bool = False) -> Scope:
        """Once the searches have ended, the benchmark's epochs take up the time that is left."""
        cut = self.cut_to(scope)
        timing = sum(self._speed(entry).timing.start + 3 * self._step(cut, entry) for entry in cut.entries.values())
        if timing < TIMED_AGAIN_WITHIN * self.clock.left:
            self._time_models(cut, at_their_size=True)
        seconds = AIM * self.clock.left - self._costs(cut) - self._decoding(cut)
        seconds -= self._searches(cut) if searches_are_to_come else 0
        with_one, with_101 = (self._benchmark(self.cut_to(replace(scope, epochs=epochs))) for epochs in (1, 101))
        for seeds in range(scope.seeds, 0, -1):
            epochs = 1 + 100 * (seconds / seeds - with_one) / (with_101 - with_one)
            if epochs >= scope.epochs / 2:
                break
        # Rounding few epochs down would waste much, so they get shorter instead. That would outdate a search.
        if 1 < epochs < min(FEW_EPOCHS, self.full.epochs) and not scope.trials:
            shorter = math.ceil(scope.epoch_images * epochs / math.ceil(epochs))
            return replace(scope, seeds=seeds, epochs=math.ceil(epochs), epoch_images=shorter)
        as_many_images = self.full.epochs * self.full.epoch_images // scope.epoch_images
        return replace(scope, seeds=seeds, epochs=max(1, min(int(epochs), as_many_images)))

    @staticmethod
    def _timed_entries(context: Context) -> list[Entry]:
        return [*([context.fast_model] if shared_search(context) else []), *context.entries.values()]

    def _time_models(self, context: Context, at_their_size: bool = False) -> None:
        shapes = timed_shapes(self.scheduler.check_devices().devices[0])
        for entry in context.entries.values() if at_their_size else self._timed_entries(context):
            recipe = entry.recipe(context.settings.recipe)
            own = [recipe.crop_size or entry.data.dataset.size] if at_their_size else shapes
            spec, card = context.run_spec(entry, recipe), entry.card(context.settings.task)
            try:
                self.speeds[entry.name] = Speed.measure(self.scheduler, spec, card, own)
            except Exception as error:
                cause = str(error).strip().partition("\n")[0]
                raise InputError(f"{entry.name} cannot be timed, so no budget can be planned for it: {cause}") from None

    def _speed(self, entry: Entry) -> Speed:
        if entry.name not in self.speeds:  # after an interruption
            self._time_models(self.context)
        return self.speeds[entry.name]

    def _step(self, cut: Context, entry: Entry) -> float:
        recipe = entry.recipe(cut.settings.recipe)
        return self._speed(entry).step(recipe.crop_size or entry.data.dataset.size, recipe.batch_size)

    def _run(self, cut: Context, entry: Entry, epochs: float, shrink: int = 1) -> float:
        start = self._speed(entry).timing.start + JOB_SECONDS
        return start + plan.training_seconds(cut, entry, self._speed(entry), epochs, shrink)

    def _decoding(self, cut: Context) -> float:
        sizes = sum(not data.cache.was_built for data in cut.data_by_size.values())
        return sizes * self.handling.decoding_all / min(4, usable_cores())

    def _searches(self, cut: Context) -> float:
        search, seconds = cut.settings.search, 0.0
        if shared := shared_search(cut):
            seconds = search.trials * self._run(cut, shared.entry, UNPRUNED * search.epochs, shared.allowance.shrink)
        own = {Tuning.SHORT: (search.model_trials, search.model_epochs), Tuning.FULL: (search.trials, search.epochs)}
        for entry in cut.entries.values():
            trials, epochs = own.get(entry.tuning(search), (0, 0))
            seconds += trials * self._run(cut, entry, UNPRUNED * epochs)
        return seconds / self.scheduler.workers.devices_in_use

    def _benchmark(self, cut: Context) -> float:
        """One seed of it, with its report."""
        seconds = 0.0
        for entry in cut.entries.values():
            speed, epochs = self._speed(entry), entry.recipe(cut.settings.recipe).epochs
            seconds += self._run(cut, entry, epochs) + speed.saving + self.handling.test(speed, entry.data.dataset.size)
        at_once = min(self.scheduler.workers.devices_in_use, len(cut.entries) * cut.settings.folds * cut.settings.seeds)
        return REPORT_SECONDS / 2 + seconds * cut.settings.folds / at_once

    def _costs(self, cut: Context) -> float:
        """Measuring each model's latency and memory."""
        return sum(self._speed(entry).timing.start + 2.5 * self._step(cut, entry) for entry in cut.entries.values())

    def plan(self) -> plan.Plan:
        stored = self.context.stored_spending()
        scope = Scope(**stored.scope) if stored else self.fill(self.choose(), searches_are_to_come=True)
        found = plan.estimate(self.cut_to(scope), self.scheduler)
        return replace(found, seconds=min(found.seconds, self.clock.budget), notes=self.spending(scope, False).notes)

    def spending(self, scope: Scope, is_settled: bool) -> Spending:
        cuts = scope.described(self.full, self.context.dataset.size)
        note = f"To fit {spelt(self.clock.budget)}, these were cut alike for every model: {'; '.join(cuts)}."
        return Spending(notes=(note,) if cuts else (), scope=asdict(scope), is_settled=is_settled)


def run_fitted(context: Context, scheduler: Scheduler, clock: Clock) -> tuple[Context, Written]:
    """The context as it was cut, and the report."""
    """What was chosen is stored, so that a repeat goes on with the same runs."""
    fitting, stored = Fitting(context, scheduler, clock), context.stored_spending()
    scope = Scope(**stored.scope) if stored else fitting.choose()
    cut, is_settled = fitting.cut_to(scope), bool(stored and stored.is_settled)
    scheduler.deadline = clock.deadline + GRACE * clock.budget

    def record(scope: Scope, is_settled: bool) -> None:
        search = shared_search(cut)
        register(fitting.cut_to(scope), search.name if search else None, fitting.spending(scope, is_settled))

    with cut.locked():
        if work := plan.work_left(cut):
            checked = plan.refuse_what_cannot_run(cut, scheduler, work)
            context.display.say(f"Fitting the study into {spelt(clock.budget)} on {checked.description}.")
        record(scope, is_settled)
        try:
            if not is_settled:
                for stage in stages.walk(cut):
                    if stage.is_search:
                        stage.run(scheduler)
                record(scope := fitting.fill(scope), True)
            for note in fitting.spending(scope, True).notes:
                context.display.say(note)
            # Seed by seed, --rerun would repeat the first seed in every round.
            scope = _run_seeds(fitting, scope, all_at_once=context.options.rerun or not work)
            record(scope, True)
        except OutOfTime:
            scheduler.fail(f"The {spelt(clock.budget)} ran out before the study did.")
        return fitting.cut_to(scope), publish(fitting.cut_to(scope), scheduler)


def _run_seeds(fitting: Fitting, scope: Scope, all_at_once: bool) -> Scope:
    """Seed by seed, while there is time for another. So a slow machine costs seeds, and no model is left behind."""
    scheduler, context = fitting.scheduler, fitting.context
    together = math.ceil(scheduler.workers.slots / len(context.entries) / context.settings.folds)
    seeds = scope.seeds if all_at_once else 0
    while True:
        seeds, started = min(scope.seeds, seeds + together), time.time()
        cut = fitting.cut_to(replace(scope, seeds=seeds))
        for stage in stages.walk(cut):
            stage.run(scheduler)
        if seeds == scope.seeds or time.time() - started > fitting.clock.left:
            return replace(scope, seeds=seeds)
        context.display.say(f"Every model has one more seed in {publish(cut, scheduler).markdown}")
