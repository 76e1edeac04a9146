"""Train many runs for their validation curves alone. No project stores them, and the test split is never scored."""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from bench.core.spec import Epoch, ModelCard, Recipe, RunSpec
from bench.core.threads import usable_cores
from bench.study.context import Context
from bench.train.loop import Diverged
from bench.workers.inside.assembly import new_training, open_feeds
from bench.workers.jobs import Rows, Setting


@dataclass(frozen=True)
class Case:
    spec: RunSpec
    card: ModelCard
    train: Rows
    val: Rows
    setting: Setting

    @classmethod
    def of(cls, context: Context, name: str, recipe: Recipe, seed: int) -> Case:
        """It trains as the study's own benchmark run with that recipe and seed would."""
        entry, fold, study = context.entries[name], context.folds[0], context.study
        return cls(
            context.benchmark_spec(entry, recipe, seed),
            entry.card(context.settings.task),
            entry.data.training_rows(fold),
            entry.data.validation_rows(fold, entry.data),
            Setting(context.project, context.options.device, study.weights, study.folder),
        )


def curve(case: Case) -> list[Epoch]:
    training = new_training(case.spec, case.card, case.setting, keeps_best=False)
    torch.backends.cudnn.benchmark = False  # its timings mean nothing while other processes share the GPU
    epochs = []
    with suppress(Diverged):
        for epoch in training.fit(*open_feeds(case.train, case.val, training, case.setting)):
            epochs.append(epoch)
    return epochs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument("--log", type=Path, help="keep the curves in this file, and train only those that it lacks")


def train(cases: list[Case], workers: int, log: Path | None = None) -> list[list[Epoch]]:
    """Each case's curve."""
    records = [json.loads(line) for line in log.read_text().splitlines()] if log and log.exists() else []
    known = {record["run"]: [Epoch(**epoch) for epoch in record["curve"]] for record in records}
    missing = {case.spec.key: case for case in cases if case.spec.key not in known}
    threads = max(1, usable_cores() // workers)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), torch.set_num_threads, (threads,)) as pool:
        for case, epochs in zip(missing.values(), pool.map(curve, missing.values())):
            known[case.spec.key] = epochs
            if log:
                record = {"run": case.spec.key, "spec": case.spec.model_dump(), "curve": list(map(vars, epochs))}
                with log.open("a") as file:
                    print(json.dumps(record), file=file)
    return [known[case.spec.key] for case in cases]


def best_score(epochs: list[Epoch]) -> float:
    return max((epoch.score for epoch in epochs), default=0.0)
