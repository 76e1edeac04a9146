"""An entry's own few learning rates, with all else as the shared search chose."""

from optuna.distributions import FloatDistribution
from optuna.pruners import BasePruner, NopPruner
from optuna.trial import FrozenTrial, TrialState

from bench.core.spec import Recipe
from bench.study.context import Context
from bench.study.entries import Entry
from bench.study.searches import ladder
from bench.study.searches.base import FINISHED, Allowance, Params, Search, scaled_warmup
from bench.study.searches.pruning import FarBehind


class ShortSearch(Search):
    kind = "rate"
    contending_share = ladder.CLOSE

    def __init__(self, context: Context, entry: Entry, shared: Recipe) -> None:
        trials, epochs = context.settings.search.model_trials, context.settings.search.model_epochs
        warmup = max(scaled_warmup(context, epochs), epochs // 3)
        allowance = Allowance(trials, epochs, startup_trials=1, warmup_epochs=warmup)
        self.top = ladder.top_rung(shared.lr)
        lowest, highest = (ladder.rate_of(rung, shared.lr) for rung in (ladder.LOWEST, self.top))
        super().__init__(context, entry, shared, {"lr": FloatDistribution(lowest, highest, log=True)}, allowance)

    def _rung(self, trial: FrozenTrial) -> int:
        return ladder.rung_of(trial.params["lr"], self.base.lr)

    def _tried(self) -> list[ladder.Tried]:
        return [
            ladder.Tried(self._rung(trial), trial.value or 0.0, trial.state is TrialState.COMPLETE)
            for trial in self.trials(*FINISHED)
        ]

    def _next_rung(self) -> int | None:
        return ladder.next_rung(self._tried(), super().trials_left, self.top)

    @property
    def trials_left(self) -> int:
        return 0 if self._next_rung() is None else super().trials_left

    def may_add_trial(self) -> bool:
        return not self.started and super().may_add_trial()  # each rate depends on those before it

    def suggest(self) -> Params:
        rung = self._next_rung()
        assert rung is not None
        return {"lr": ladder.rate_of(rung, self.base.lr)}

    def seed_of(self, trial: FrozenTrial) -> int:
        earlier = [other for other in self.trials(*FINISHED) if other.number < trial.number]
        return self.seed + sum(self._rung(other) == self._rung(trial) for other in earlier)

    def pruner_of(self, trial: FrozenTrial) -> BasePruner:
        return FarBehind() if self.seed_of(trial) == self.seed else NopPruner()

    def contenders(self) -> list[FrozenTrial]:
        finalists = ladder.finalists(self._tried())
        return [trial for trial in self.trials(TrialState.COMPLETE) if self._rung(trial) in finalists]

    def leader(self) -> FrozenTrial | None:
        chosen = ladder.choice(self._tried())
        return next((trial for trial in self.contenders() if self._rung(trial) == chosen), None)
