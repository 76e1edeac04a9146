"""How soon a model learns with the default recipe, and with each of its parts changed in turn.

    python -m benchmarks.learning_speed DATA_FOLDER [--datasets camvid] [--model NAME] [--epochs 11] [--seeds 1]

Scores are the best validation mIoU up to each epoch, as the mean of the seeds.
"""

import argparse
import statistics
from dataclasses import replace
from typing import Any

from bench.core.identity import FORMAT_1
from bench.study.launch import open_study
from bench.study.options import Options
from benchmarks import curves
from benchmarks.datasets import measure_each
from benchmarks.measure import header, row

FORMER = {key: value for key, value in FORMAT_1["Recipe"].items() if key != "epochs"}
CHANGES: dict[str, dict[str, Any]] = {
    "The default recipe": {},
    "The former recipe": FORMER,
    "No class weights": {"class_weight_power": 0},
    "The scoring layer at the plain rate": {"scoring_lr_factor": 1},
    "The encoder at the plain rate": {"encoder_lr_factor": 1},
    "Batches of 8": {"batch_size": 8},
}
COLUMNS = 4


def measure(dataset: str, study: Options, options: argparse.Namespace) -> None:
    with open_study(replace(study, models=options.model, epochs=options.epochs, trials=0)) as context:
        recipes = [context.settings.recipe.changed(changes) for changes in CHANGES.values()]
        cases = [curves.Case.of(context, options.model, r, seed) for r in recipes for seed in range(options.seeds)]
        trained = iter(curves.train(cases, options.workers, options.log))
    shown = [round(options.epochs * part / COLUMNS) for part in range(1, COLUMNS + 1)]
    header(dataset, *(f"Epoch {epoch}" for epoch in shown))
    for name in CHANGES:
        seeds = [[epoch.metrics["miou"] for epoch in next(trained)] for _ in range(options.seeds)]
        row(name, *(f"{statistics.mean(max(mious[:epoch], default=0) for mious in seeds):.3f}" for epoch in shown))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="resnet34_unet_pretrained")
    parser.add_argument("--epochs", type=int, default=11)
    parser.add_argument("--seeds", type=int, default=1)
    curves.add_arguments(parser)
    measure_each(parser, ["camvid"], measure)


if __name__ == "__main__":
    main()
