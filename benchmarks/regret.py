"""How far each model's tuned settings fall short of the best of five learning rates, at full length.

    python -m benchmarks.regret DATA_FOLDER [--datasets demo football] [--models A,B] [--epochs N] [--out DIR]

A study tunes and trains each model with two seeds. The rates half a decade and a decade to either side of its choice
are then trained in the same way. Scores are the best validation Dice, as the mean of the two seeds.
"""

import argparse
import statistics
from dataclasses import replace
from itertools import product

import pandas as pd

import bench
from bench.study.launch import open_study
from bench.study.options import Options
from benchmarks import curves
from benchmarks.datasets import measure_each
from benchmarks.measure import header, row

SEEDS = 2
DECADES = (-1, -0.5, 0.5, 1)


def grid_scores(study: Options, tuned: pd.DataFrame, options: argparse.Namespace) -> dict[tuple[str, float], float]:
    """By model, and by decades from its chosen rate."""
    points, cases = list(product(tuned.index, DECADES)), []
    with open_study(study) as context:
        for (model, decades), seed in product(points, range(SEEDS)):
            settings = {"lr": tuned.lr[model] * 10**decades, "weight_decay": tuned.weight_decay[model]}
            cases.append(curves.Case.of(context, model, context.settings.recipe.changed(settings), seed))
        scores = [curves.best_score(curve) for curve in curves.train(cases, options.workers, options.log)]
    return {point: statistics.mean(scores[SEEDS * index :][:SEEDS]) for index, point in enumerate(points)}


def epochs_taken_over(trials: pd.DataFrame, history: pd.DataFrame) -> int:
    """A run that went on from a trial has that trial's epochs, with their very times."""
    so_far = history.assign(seconds=history.groupby("run").seconds.cumsum())
    pairs = trials.merge(so_far, left_on=["model", "seed", "epochs"], right_on=["model", "seed", "epoch"])
    return int(pairs.epochs[(pairs.seconds_x - pairs.seconds_y).abs() < 1e-6].sum())


def measure(dataset: str, study: Options, options: argparse.Namespace) -> None:
    study = replace(study, seeds=SEEDS, models=options.models, epochs=options.epochs)
    found = bench.run_study(**vars(replace(study, workers=options.workers)))
    tuned = found.table.loc[options.models.split(",")] if options.models else found.table
    grid = grid_scores(study, tuned, options) | {(model, 0): score for model, score in tuned.val_dice.items()}
    header(dataset, "Chosen rate", "÷10", "÷3.2", "Chosen", "×3.2", "×10", "Regret", "Epochs of its own search")
    epochs = found.trials[found.trials.search.str.contains("/rate/")].groupby("model").epochs.sum()
    for model in tuned.index:
        scores = [grid[model, decades] for decades in sorted((0, *DECADES))]
        cells = [f"{score:.3f}" for score in (*scores, max(scores) - grid[model, 0])]
        row(f"`{model}`", f"{tuned.lr[model]:.2g}", *cells, epochs[model])
    spared = epochs_taken_over(found.trials, found.history)
    print(f"\nAll searches took {found.trials.epochs.sum()} epochs. Benchmark runs went on from {spared} of them.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", help="default: the five of the unet study")
    parser.add_argument("--epochs", type=int)
    curves.add_arguments(parser)
    measure_each(parser, ["demo", "football"], measure)


if __name__ == "__main__":
    main()
