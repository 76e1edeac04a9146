"""An entry's own few learning rates, with all else as the shared search chose."""

from optuna.distributions import FloatDistribution

from bench.core.spec import Recipe
from bench.study.context import Context
from bench.study.entries import Entry
from bench.study.searches import ladder
from bench.study.searches.base import FINISHED, Allowance, Params, Search, scaled_warmup


class ShortSearch(Search):
    kind = "rate"

    def __init__(self, context: Context, entry: Entry, shared: Recipe) -> None:
        trials, epochs = context.settings.search.model_trials, context.settings.search.model_epochs
        warmup = max(scaled_warmup(context, epochs), epochs // 3)
        allowance = Allowance(trials, epochs, startup_trials=1, warmup_epochs=warmup)
        super().__init__(
            context, entry, shared, {"lr": FloatDistribution(*ladder.bounds(shared.lr), log=True)}, allowance
        )

    def suggest(self) -> Params:
        scores = {trial.params["lr"]: trial.value or 0.0 for trial in self.trials(*FINISHED)}
        return {"lr": ladder.next_rate(self.base.lr, scores)}

    def may_add_trial(self) -> bool:
        return not self.started and super().may_add_trial()  # each rate depends on those before it
