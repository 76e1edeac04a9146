"""The default recipe against format 1's, by test mIoU on the same split and without any tuning.

python -m benchmarks.recipes DATA_FOLDER [--datasets football] [--models A,B] [--size HxW] [--seeds 3] [--out DIR]
"""

import argparse
from dataclasses import replace

import bench
from bench.core.identity import FORMAT_1
from bench.study.options import Options
from benchmarks.datasets import measure_each
from benchmarks.measure import header, row
from benchmarks.speed import MODELS, spread


def measure(dataset: str, study: Options, options: argparse.Namespace) -> None:
    models = options.models.split(",")
    former = {key: value for key, value in FORMAT_1["Recipe"].items() if key != "select_by"} | {
        "epochs": options.epochs
    }
    study = replace(
        study,
        models=[name for model in models for name in (f"{model}_former", model)],
        settings={f"entry.{model}_former": {"model": model, "recipe": former} for model in models},
        trials=0,
        size=options.size or study.size,
        epochs=options.epochs,
        seeds=options.seeds,
        workers=options.workers,
    )
    found = bench.run_study(**vars(study))
    header(dataset, "Former recipe", "Default recipe", "Gain in the mean")
    for model in models:
        before, after = (found.runs.test_miou[found.runs.model == name] for name in (f"{model}_former", model))
        row(f"`{model}`", spread(before.tolist()), spread(after.tolist()), f"{after.mean() - before.mean():+.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--size", help="default: the size that each dataset is usually measured at")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int)
    measure_each(parser, ["football", "camvid", "nuclei"], measure)


if __name__ == "__main__":
    main()
