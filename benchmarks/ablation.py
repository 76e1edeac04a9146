"""What each part of the recipe does to the best validation Dice.

    python -m benchmarks.ablation DATA_FOLDER [--datasets football] [--models unet_small] [--epochs N] [--log FILE]

Each dataset and model gets the 12 runs of a Plackett-Burman design, in which every part is on in half of the runs and
any two parts meet equally often. A part's effect is the mean with it minus the mean without. The seed is one of the
parts, so its row shows the noise.
"""

import argparse
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import circulant

from bench.core.identity import digest
from bench.core.spec import Recipe
from bench.study.file import BUILT_IN_STUDIES, read_table
from bench.study.launch import open_study
from benchmarks import curves
from benchmarks.datasets import options_for
from benchmarks.measure import header, row

PARTS: dict[str, tuple[Any, Any]] = {
    "class_weight_power": (0, 0.35),
    "scoring_lr_factor": (1, 20),
    "encoder_lr_factor": (1, 0.2),
    "batch_size": (8, 4),
    "lr": (1e-3, 3e-3),
    "weight_decay": (1e-4, 0.3),
    "seed": (0, 1),
}
# From scratch, a pretrained network with batch norm, and one without.
MODELS = ("unet_small", "resnet34_unet_pretrained", "segformer_convnext")
SIZE_AND_EPOCHS = {"football": ("64x128", 12), "camvid": ("64x96", 4), "nuclei": ("96x96", 6)}
FIRST_COLUMN = (1, 1, 0, 1, 1, 1, 0, 0, 0, 1, 0)


def design(dataset: str, model: str) -> NDArray:
    """[run, part] of 0 and 1. Columns are shuffled, so that no interaction disturbs the same part everywhere."""
    rng = np.random.default_rng(int(digest(dataset, model), 16))
    runs = np.vstack([circulant(FIRST_COLUMN), np.zeros(len(FIRST_COLUMN), int)])
    return (rng.permutation(runs, axis=1) ^ rng.integers(2, size=len(FIRST_COLUMN)))[:, : len(PARTS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--datasets", nargs="+", choices=SIZE_AND_EPOCHS, default=list(SIZE_AND_EPOCHS))
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--epochs", type=int)
    curves.add_arguments(parser)
    options = parser.parse_args()
    cells, cases = list(product(options.datasets, options.models)), []
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as studies:
        for dataset, model in cells:
            size, epochs = SIZE_AND_EPOCHS[dataset]
            more_models = {"model": read_table(BUILT_IN_STUDIES / "modern.toml")["model"]}
            study = replace(options_for(dataset, options.data, Path(scratch)), size=size, settings=more_models)
            context = studies.enter_context(open_study(replace(study, models=model)))
            for levels in design(dataset, model):
                settings = {part: PARTS[part][level] for part, level in zip(PARTS, levels)}
                seed = settings.pop("seed")
                recipe = Recipe.from_stored(settings | {"epochs": options.epochs or epochs})
                cases.append(curves.Case.of(context, model, recipe, seed))
        found = curves.train(cases, options.workers, options.log)
    scores = np.reshape([curves.best_score(curve) for curve in found], (len(cells), -1))
    effects = [2 * (2 * design(*cell) - 1).T @ own / len(own) for cell, own in zip(cells, scores)]
    header("Part", *(f"{dataset}, `{model}`" for dataset, model in cells), "Mean")
    for (part, (off, on)), by_cell in zip(PARTS.items(), np.transpose(effects)):
        row(f"`{part}` {off:g} to {on:g}", *(f"{effect:+.3f}" for effect in (*by_cell, by_cell.mean())))
    row("Mean of the runs", *(f"{own.mean():.3f}" for own in scores), "")


if __name__ == "__main__":
    main()
