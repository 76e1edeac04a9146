"""The part of a search that travels to a trial's worker."""

from dataclasses import dataclass

import optuna

from bench.core.spec import Epoch
from bench.store.history import Store


@dataclass(frozen=True)
class Pruning:
    """Reports a trial's epochs to Optuna, and says when to stop."""

    search: str
    trial_id: int
    startup_trials: int
    warmup_epochs: int

    def __call__(self, store: Store, epoch: Epoch) -> bool:
        store.optuna.set_trial_intermediate_value(self.trial_id, epoch.epoch, epoch.score)
        trial = store.optuna.get_trial(self.trial_id)
        if epoch.epoch != trial.last_step or epoch.epoch < self.warmup_epochs:
            return False  # a resumed trial repeats epochs that it has already passed
        study = optuna.load_study(study_name=self.search, storage=store.optuna)
        return optuna.pruners.MedianPruner(self.startup_trials, self.warmup_epochs).prune(study, trial)
