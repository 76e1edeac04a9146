"""What a race assumes of a model, tried by validation scores alone after a set number of steps.

    python -m benchmarks.priors DATA --model NAME --size HxW [--steps N] [--ignore LABEL] VARIANT...

A variant is changes to the race's recipe, such as 'lr=0.01 loss_stride=1', or `default`.
It may also set `size`, `steps` and `blocks`.
"""

import argparse
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.core.spec import EntrySpec, Recipe
from bench.study.context import Context
from bench.study.file import parse_setting
from bench.study.launch import open_study
from bench.study.options import Options
from bench.study.race import planning, shaping
from bench.study.race.priors import prior_for
from benchmarks import curves
from benchmarks.measure import header, row

EPOCHS, VALIDATION_IMAGES = 8, 32


def case_of(context: Context, changes: dict[str, Any], seed: int, options: argparse.Namespace) -> curves.Case:
    entry, changes, fold = context.entries[options.model], dict(changes), context.folds[0]
    size = EntrySpec(model=options.model, size=changes.pop("size", options.size)).size
    if "blocks" in changes:
        entry = replace(entry, model=entry.model.model_copy(update={"options": {"blocks": changes.pop("blocks")}}))
    prior, batch_size = prior_for(entry.model), shaping.BATCH_SIZES[0]
    recipe = Recipe(**planning.COMMON, **prior.recipe, batch_size=batch_size, validation_images=VALIDATION_IMAGES)
    length = {"epochs": EPOCHS, "epoch_images": batch_size * changes.pop("steps", options.steps) // EPOCHS}
    recipe = recipe.changed(length | changes)
    case = curves.Case.of(context, options.model, recipe, seed)
    return replace(
        case,
        spec=case.spec.model_copy(update={"size": size, "model": entry.model}),
        card=entry.card(context.settings.task, size),
        val=entry.data.validation_rows(fold, entry.data, VALIDATION_IMAGES),
        setting=replace(case.setting, feature_bytes=1e9 * context.settings.feature_cache_gb),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("variants", nargs="+")
    parser.add_argument("--model", required=True)
    parser.add_argument("--size", required=True)
    parser.add_argument("--steps", type=int, default=320)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--ignore", action="append", default=[])
    parser.add_argument("--out", type=Path, help="keep decoded images and features here")
    curves.add_arguments(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        study = Options(data=options.data, models=options.model, ignore=options.ignore, out=options.out or scratch)
        with open_study(replace(study, quiet=True)) as context:
            cases = []
            for variant in options.variants:
                settings = [] if variant == "default" else variant.split()
                changes = dict(map(parse_setting, settings))
                cases += [case_of(context, changes, seed, options) for seed in range(options.seeds)]
        trained = curves.train(cases, options.workers, options.log)
    header(f"{options.data.name}, `{options.model}`", "Val Dice", "Seconds")
    for index, variant in enumerate(options.variants):
        own = trained[index * options.seeds :][: options.seeds]
        seconds = statistics.mean(sum(epoch.seconds for epoch in curve) for curve in own)
        row(variant, f"{statistics.mean(map(curves.best_score, own)):.3f}", f"{seconds:.0f}")


if __name__ == "__main__":
    main()
