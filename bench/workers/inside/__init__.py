"""What a worker does with each kind of job."""

from typing import Any

import torch

from bench.core.errors import hide_decoder_warnings
from bench.train import device
from bench.workers.inside import checks, cost, ensembles, memory, timing, training
from bench.workers.jobs import (
    CheckModels,
    FetchWeights,
    Job,
    MeasureCost,
    ScoreTest,
    Setting,
    TimeModel,
    Train,
    TryEnsembles,
    TryStep,
)

device.keep_freed_memory()
hide_decoder_warnings()


def perform(job: Job[Any], setting: Setting) -> Any:
    torch.set_num_threads(setting.threads)
    match job:
        case Train():
            return training.train(job, setting)
        case CheckModels():
            return checks.check_models(job, setting)
        case TryStep():
            return memory.try_step(job, setting)
        case ScoreTest():
            return training.score_test(job, setting)
        case TryEnsembles():
            return ensembles.try_ensembles(job, setting)
        case FetchWeights():
            return checks.fetch_weights(job, setting)
        case TimeModel():
            return timing.time_model(job, setting)
        case MeasureCost():
            return cost.measure_checkpoint(job, setting)
    raise TypeError(f"{job!r} is no known job")
