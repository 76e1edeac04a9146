"""TPE over the study's whole space, for one entry."""

import json
import warnings

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from bench.core.identity import digest
from bench.core.spec import Recipe, Space
from bench.study.context import Context
from bench.study.entries import Entry
from bench.study.searches.base import Allowance, Params, Search, scaled_warmup

# The first trials are never pruned and set the median that prunes the rest, so they go to rates that often suit AdamW.
# TPE learns from them at once, where Optuna's default would spend ten trials at random.
FIRST_RATES = (1e-3, 3e-3, 1e-2)


def _space(settings: Space, entry: Entry) -> dict[str, BaseDistribution]:
    """Without what the entry fixes."""
    space: dict[str, BaseDistribution] = {}
    for name in settings.searched:
        if name in entry.changes:
            continue
        values = getattr(settings, name)
        if name in Space.RANGES:
            space[name] = FloatDistribution(values[0], values[1], log=True)
        else:
            space[name] = CategoricalDistribution([_as_choice(value) for value in values])
    return space


def _as_choice(value: str | int | tuple[float, float]) -> str | int:
    """Optuna's choices must be plain values, so a range of scales is spelt as text."""
    return json.dumps(value) if isinstance(value, tuple) else value


class TpeSearch(Search):
    kind = "search"

    def __init__(self, context: Context, entry: Entry, shrink: int = 1) -> None:
        self.settings = settings = context.settings.search
        warmup = scaled_warmup(context, settings.epochs)
        allowance = Allowance(settings.trials, settings.epochs, settings.startup_trials, warmup, shrink)
        super().__init__(context, entry, entry.recipe(context.settings.recipe), _space(settings, entry), allowance)

    def recipe(self, params: Params) -> Recipe:
        scales = {_as_choice(scale): scale for scale in self.settings.scale}
        return super().recipe(params | {"scale": scales[params["scale"]]} if "scale" in params else params)

    def suggest(self) -> Params:
        """Drawn in a scratch copy of the study, and seeded by the trial's number."""
        earlier = self.trials()
        seed = int(digest(self.seed, len(earlier)), 16) % 2**32
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(n_startup_trials=len(FIRST_RATES), seed=seed)
        scratch = optuna.create_study(direction="maximize", sampler=sampler)
        scratch.add_trials(earlier)
        params = scratch.ask(self.space).params
        opening = [rate for rate in FIRST_RATES if self.settings.lr[0] <= rate <= self.settings.lr[1]]
        if len(earlier) < len(opening):
            params["lr"] = opening[len(earlier)]
        return params
