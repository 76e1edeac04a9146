"""Time the device and the models, and pick a race's candidates."""

import math
from dataclasses import dataclass, replace
from typing import Any

from bench.core.errors import InputError
from bench.core.spec import Recipe, RunSpec
from bench.data.images.geometry import Shape
from bench.report.folder import load_libraries
from bench.store.project import COPIES_OF_WEIGHTS
from bench.store.records import Run
from bench.study.budget.clock import LEAST_TRAINING_SECONDS, START_SECONDS, Clock
from bench.study.budget.estimates import Handling, Speed, fetch_weights, timed_shapes
from bench.study.context import Context
from bench.study.entries import Entry
from bench.study.plan import Plan, disk_free
from bench.study.race import shaping
from bench.study.race.priors import JOINS_AT, prior_for
from bench.study.race.shaping import Layout, Shaper, Terms
from bench.study.race.view import Detail
from bench.study.scheduler import Scheduler
from bench.workers.jobs import Checked

TRAIN_AND_TEST = "train a model and score the test split"
REFERENCE_WORK = 13  # teraFLOP, or 80 seconds of two cores. The next line is for so much, and grows with more.
WANTED_STEPS, VALIDATION_IMAGES, VALIDATION_SCORES = 550, 24, 24e6
WANTED_STEPS_FOR_OBJECTS = 1600
BOTH_LAYOUTS_FROM = 200  # teraFLOP. Shorter heats do not tell them apart.
FEWEST_VALIDATION_IMAGES = 8
COMMON = {"epochs": 10_000, "patience": 12, "plateau_patience": 4, "weight_decay": 0.05}


@dataclass(frozen=True)
class Candidate:
    entry: Entry
    spec: RunSpec
    steps: float  # that it would get as the leader
    test_seconds: float
    head_start: float  # seconds that its first heat gets beyond the others'
    changing_bytes: int
    is_fallback: bool = False  # an earlier race's best, which stands as it is


@dataclass(frozen=True)
class Field:
    candidates: list[Candidate]
    device: str
    notes: list[str]  # on the models that were left out


def pick_field(context: Context, scheduler: Scheduler, clock: Clock) -> Field:
    handling = Handling.measure(context)
    least = START_SECONDS + LEAST_TRAINING_SECONDS + 2 * handling.scoring
    if clock.left < least:
        raise clock.too_small(least, TRAIN_AND_TEST)
    load_libraries()  # while the worker loads its own, and before it times anything
    checked = scheduler.check_devices()
    planner = _Planner(context, scheduler, clock, checked)
    speeds = {name: speed for name, entry in planner.invited().items() if (speed := planner.time(entry))}
    if not speeds:
        raise InputError("No model can race. " + " ".join(planner.notes))
    wants_weights = [name for name, entry in context.entries.items() if entry.model.takes_pretrained_weights]
    if context.options.weights and not speeds.keys() & wants_weights:
        raise InputError(f"No model can use --weights {context.options.weights}. " + " ".join(planner.notes))
    return planner.field(speeds, handling)


def plan_race(context: Context, scheduler: Scheduler, clock: Clock) -> Plan:
    field = pick_field(context, scheduler, clock)
    notes = [f"A race on {field.device}, between:"]
    disk = context.data.cache.bytes + int(1e9 * context.settings.feature_cache_gb)
    for candidate in field.candidates:
        notes.append(
            f"  {candidate.spec.name} at {candidate.spec.layout}, for about {candidate.steps:,.0f} steps if it leads"
        )
        disk += COPIES_OF_WEIGHTS * candidate.changing_bytes
    free = disk_free(context.project.root)
    return Plan([], clock.budget, scheduler.workers.slots, disk, free, (*notes, *field.notes))


class _Planner:
    def __init__(self, context: Context, scheduler: Scheduler, clock: Clock, checked: Checked) -> None:
        self.context, self.scheduler, self.clock, self.checked = context, scheduler, clock, checked
        self.work = max(1, clock.left) * checked.flops / 1e12
        self.notes: list[str] = []
        self.objects = context.task.object_sizes(context.dataset, context.dataset.size)
        recipe = context.settings.recipe
        self.stated = recipe.model_dump(include=recipe.model_fields_set)
        self.earlier = {} if context.options.rerun else _best_of_earlier_races(context)

    def invited(self) -> dict[str, Entry]:
        entries, options = self.context.entries, self.context.options
        if (
            self.context.study.name != "auto"
            or options.models
            or self.context.start
            or "models" in (options.settings or {})
        ):
            return entries
        has_raced = {run.spec.name for run in self.earlier.values()}
        waiting = [name for name in entries if JOINS_AT.get(name, 0) > self.work and name not in has_raced]
        if waiting:
            self.notes.append(f"A larger budget would also try {', '.join(waiting)}.")
        side = self.objects.usual_side if self.objects else math.inf
        if coarse := [name for name, entry in entries.items() if side < prior_for(entry.model).least_object_side]:
            self.notes.append(f"The objects are too small for the coarse features of {', '.join(coarse)}.")
        return {name: entry for name, entry in entries.items() if name not in waiting + coarse}

    def time(self, entry: Entry) -> Speed | None:
        context, prior = self.context, prior_for(entry.model)
        recipe = Recipe(batch_size=shaping.BATCH_SIZES[0], **prior.recipe)
        try:
            fetch_weights(entry.model, self.scheduler, self.clock)
            card, shapes = entry.card(context.settings.task), timed_shapes(self.checked.devices[0], self.clock.budget)
            return Speed.measure(self.scheduler, context.run_spec(entry, recipe), card, shapes)
        except Exception as error:  # whatever stops one model, the others can still race
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            self.notes.append(f"{entry.name} is left out. {cause}")
            return None

    def field(self, speeds: dict[str, Speed], handling: Handling) -> Field:
        terms, candidates, too_slow, least = self._terms(handling), list[Candidate](), [], math.inf
        first_with_crops = next((name for name, speed in speeds.items() if not speed.timing.has_frozen_encoder), None)
        for name, speed in speeds.items():
            entry = self.context.entries[name]
            size = self.context.study.entries[name].size or self.context.settings.data.size
            shaper = Shaper(terms, speed, prior_for(entry.model), size, (self.stated | entry.changes).get("crop_size"))
            # One model shows whether whole images or crops suit the data; a heat for both of each would cost too much.
            may_try_both = name == first_with_crops and (self.work >= BOTH_LAYOUTS_FROM or len(speeds) == 1)
            if not (own := self._candidates(entry, shaper, shaper.layouts(may_try_both))):
                too_slow.append(name)
            candidates, least = candidates + own, min(least, shaper.least_seconds())
        if all(candidate.is_fallback for candidate in candidates):
            raise self.clock.too_small(least, TRAIN_AND_TEST)
        if too_slow:
            self.notes.append(f"The budget is too short for {', '.join(too_slow)}.")
        return Field(candidates, self.checked.description, self.notes)

    def _terms(self, handling: Handling) -> Terms:
        context, cache = self.context, self.context.data.cache
        fold, dataset = context.folds[0], context.dataset
        wanted = max(FEWEST_VALIDATION_IMAGES, round(VALIDATION_IMAGES * (self.work / REFERENCE_WORK) ** 0.35))
        return Terms(
            seconds=self.clock.left,
            wanted_steps=(WANTED_STEPS_FOR_OBJECTS if self.objects else WANTED_STEPS)
            * min(2, (self.work / REFERENCE_WORK) ** 0.2),
            canvas=dataset.size,
            scale=dataset.scale,
            training_rows=len(cache.rows_of(fold.train)),
            validation_rows=min(self.stated.get("validation_images") or wanted, len(cache.rows_of(fold.val))),
            decoding=handling.decoding_all / cache.length,
            is_tiled=dataset.spec.crop,
            handling=handling,
            detail=Detail(dataset),
            large_object=self.objects.large_side if self.objects else 0,
        )

    def _candidates(self, entry: Entry, shaper: Shaper, layouts: list[Layout]) -> list[Candidate]:
        earlier = self.earlier.get(entry.model.model_dump_json())
        found = []
        for layout in layouts:
            name = f"{entry.name}_crops" if layout.crop and len(layouts) > 1 else entry.name
            found.append(self._candidate(replace(entry, name=name), shaper, layout, earlier))
        if earlier and earlier is next(iter(self.earlier.values())):
            assert earlier.spec.size
            same = Layout(earlier.spec.size, earlier.spec.recipe.crop_size)
            has_time = shaper.test_seconds(same.size) < shaper.terms.seconds / 2
            if has_time and all(layout.size != same.size for layout in layouts):
                fallback = self._candidate(replace(entry, name=f"{entry.name}_earlier"), shaper, same, earlier)
                found.append(replace(fallback, is_fallback=True))
        return found

    def _candidate(self, entry: Entry, shaper: Shaper, layout: Layout, earlier: Run | None) -> Candidate:
        changes: dict[str, Any] = COMMON | shaper.recipe(layout) | {"validation_images": shaper.terms.validation_rows}
        if earlier and earlier.spec.size == layout.size and changes["first_images"]:  # their features are on disk
            drawn = earlier.progress * (earlier.spec.recipe.epoch_images or 0)
            changes["first_images"] = (earlier.spec.recipe.first_images or 1) + int(
                drawn / shaping.DRAWS_FOR_EACH_IMAGE
            )
        if self.context.task.has_objects:
            del changes["loss_stride"]
        recipe = Recipe().changed(changes | self.stated | entry.changes)
        spec = self.context.run_spec(
            entry,
            recipe,
            seed=self.context.settings.search.seed,
            size=layout.size,
            validation_size=self._validation_size(shaper.terms),
            init=earlier.id if earlier else None,
        )
        steps, weights = shaper.steps(layout, recipe.batch_size), shaper.speed.timing.changing_bytes
        return Candidate(entry, spec, steps, shaper.test_seconds(layout.size), shaper.head_start(layout.size), weights)

    def _validation_size(self, terms: Terms) -> Shape:
        """Every third or fifth label, and so on: an odd step keeps to the pixels' centres."""
        encoding = self.context.dataset.reader.encoding
        scores = terms.validation_rows * math.prod(terms.canvas) * len(encoding.stuff)
        step = math.ceil(math.sqrt(scores / (VALIDATION_SCORES * max(1, self.work / REFERENCE_WORK)))) // 2 * 2 + 1
        return -(-terms.canvas[0] // step), -(-terms.canvas[1] // step)


def _best_of_earlier_races(context: Context) -> dict[str, Run]:
    """By model, with the latest race's best first. A later race started from the earlier ones, so it comes first."""
    store, best = context.store, dict[str, Run]()
    for comparison in store.comparisons():
        if comparison.settings.race and comparison.fingerprint == context.dataset.fingerprint:
            runs = store.runs(family=[entry.family for entry in store.entries(comparison.id).values()])
            curves = store.curves(run.id for run in runs)
            usable = [run for run in runs if curves[run.id] and context.project.has_checkpoint(run.id)]
            for run in sorted(usable, key=lambda run: -max(epoch.score for epoch in curves[run.id])):
                best.setdefault(run.spec.model.model_dump_json(), run)
    return best
