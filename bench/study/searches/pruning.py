"""The part of a search that travels to a trial's worker."""

from dataclasses import dataclass

import optuna
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial, TrialState

from bench.core.spec import Epoch
from bench.store.history import Store

FAR_BEHIND = 0.9  # of the leader's score


@dataclass(frozen=True)
class Pruning:
    """Reports a trial's epochs to Optuna, and says when to stop."""

    search: str
    trial_id: int
    pruner: BasePruner
    first_epoch: int  # in which the trial is judged

    def __call__(self, store: Store, epoch: Epoch) -> bool:
        store.optuna.set_trial_intermediate_value(self.trial_id, epoch.epoch, epoch.score)
        trial = store.optuna.get_trial(self.trial_id)
        if epoch.epoch != trial.last_step or epoch.epoch < self.first_epoch:
            return False  # a resumed trial repeats epochs that it has already passed
        return self.pruner.prune(optuna.load_study(study_name=self.search, storage=store.optuna), trial)


class FarBehind(BasePruner):
    """For a search of a few trials, where the median is one other trial and trailing that by a little means nothing."""

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        def best_so_far(other: FrozenTrial) -> float:
            return max(score for epoch, score in other.intermediate_values.items() if epoch <= (trial.last_step or 0))

        complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        leader = max(complete, key=lambda other: other.value or 0.0, default=None)
        return leader is not None and best_so_far(trial) < FAR_BEHIND * best_so_far(leader)
