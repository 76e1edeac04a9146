"""segbench against the yardstick script, plain and expert, one after the other on the same data.

    python -m benchmarks.speed DATA [--ignore LABEL] [--measure epochs quality study job] [--size 96x128]

epochs   seconds for an epoch with validation, for each of the five models
quality  seconds to the best validation mIoU of the yardstick's run, with the pretrained ResNet34 U-Net
study    seconds for the search, and how well each side's choice then trains
job      seconds for the search and the five models together, from start to exit
"""

import argparse
import json
import math
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import bench
from bench.core.spec import VOID, DataSpec
from bench.data.dataset import read_dataset
from bench.data.images.pixels import read_picture
from bench.models.catalogue import BUILT_IN
from bench.study.command import as_toml
from bench.tasks import TASKS
from bench.train import device
from benchmarks.measure import ROOT, SEGBENCH, figure, header, row, run
from benchmarks.synthetic import write_dataset

MODELS = ("fcn8s", "bilinear_vgg", "unet", "resnet34_unet", "resnet34_unet_pretrained")
CLASSES = 11  # fixed in the yardstick, where the next id is void


def as_camvid(source: Path, ignore: list[str], target: Path, most_images: int | None) -> None:
    """The only layout that the yardstick reads. With `most_images`, every split shrinks in proportion."""
    dataset = read_dataset(source, DataSpec(ignore=ignore), TASKS["semantic"].read_labels)
    if len(dataset.reader.encoding.classes) > CLASSES:
        raise SystemExit(f"The yardstick takes at most {CLASSES} classes.")
    share = min(1, (most_images or len(dataset.samples)) / len(dataset.indices("train")))
    for split in ("train", "val", "test"):
        (target / split).mkdir(parents=True)
        (target / f"{split}annot").mkdir()
        indices = dataset.indices(split)
        for index in indices[: max(2, round(share * len(indices)))]:
            sample = dataset.samples[index]
            image = sample.pair.image
            if image.file.suffix.lower() in (".jpg", ".png") and not dataset.bands:
                shutil.copyfile(image.file, target / split / f"{index}{image.file.suffix}")
            else:
                Image.fromarray(read_picture(image, None, dataset.bands)).save(target / split / f"{index}.png")
            labels = dataset.reader.read(sample.pair, sample.shape)
            Image.fromarray(np.where(labels == VOID, CLASSES, labels).astype(np.uint8)).save(
                target / f"{split}annot/{index}.png"
            )


@dataclass
class Sides:
    scratch: Path
    options: argparse.Namespace

    def script(self, side: str, model: str, *words: object) -> tuple[float, dict[str, Any]]:
        module = "benchmarks.expert_unpadded" if side == "unpadded" else "benchmarks.plain_pytorch"
        flags = ["--expert"] * (side != "plain") + ["--no-weights"] * self.options.no_weights
        size = self.options.size.split("x")
        done = run(
            sys.executable,
            "-m",
            module,
            self.scratch / "data",
            "--model",
            model,
            "--size",
            *size,
            *flags,
            *words,
            cwd=ROOT,
        )
        return done.seconds, json.loads(done.output)

    def segbench(self, models: str, *words: object) -> tuple[float, Any]:
        out = Path(tempfile.mkdtemp(dir=self.scratch))
        settings: dict[str, Any] = {"data.classes": [*"abcdefghijk", "void"], "data.similarity": 1}
        if self.options.no_weights:
            for name in MODELS:
                settings[f"model.{name}"] = BUILT_IN[name].spec.model_dump(exclude_defaults=True) | {
                    "pretrained": False
                }
        changes = [word for key, value in settings.items() for word in ("--set", f"{key}={as_toml(value)}")]
        common = (
            "--study",
            "unet",
            "--data",
            self.scratch / "data",
            "--size",
            self.options.size,
            "--out",
            out,
            "--seeds",
            1,
        )
        seconds = run(*SEGBENCH, *common, "--models", models, *changes, *words).seconds
        shutil.rmtree(out / "studies/runs")
        return seconds, bench.load_results("unet", out=out)

    @property
    def rivals(self) -> list[str]:
        return ["expert"] if self.options.no_plain else ["expert", "plain"]


def spread(values: list[float]) -> str:
    middle, least, most = map(figure, (statistics.median(values), min(values), max(values)))
    return f"{middle} ({least}–{most})" if len(values) > 1 else middle


def epochs(sides: Sides) -> None:
    """The first epoch, which warms up, is left out on every side."""
    count, totals = sides.options.epochs or 3, dict.fromkeys(("segbench", "unpadded", *sides.rivals), 0.0)
    header("Seconds per epoch", "segbench", "Expert, unpadded", *map(str.title, sides.rivals), "Ratios")
    for model in MODELS:
        history = sides.segbench(model, "--trials", 0, "--lr", 1e-4, "--batch-size", 8, "--epochs", count)[1].history
        seconds = {"segbench": history.seconds[1:].tolist()}
        for side in ["unpadded"] * (model in MODELS[:2]) + sides.rivals:
            seconds[side] = [e["seconds"] for e in sides.script(side, model, "--epochs", count)[1]["history"][1:]]
        medians = {side: statistics.median(seconds.get(side, seconds["expert"])) for side in totals}
        totals = {side: total + medians[side] for side, total in totals.items()}
        row(model, *(spread(seconds[side]) if side in seconds else "" for side in totals), ratios(medians, sides))
    row("all five", *totals.values(), ratios(totals, sides))


def ratios(seconds: dict[str, float], sides: Sides) -> str:
    return ", ".join(f"{seconds[side] / seconds['segbench']:.2f}x" for side in sides.rivals)


def first_reaching(target: float, mious: list[float], seconds: list[float]) -> tuple[float, float]:
    """The epoch and the seconds up to its end, or infinities if the target is never reached."""
    epoch = next((epoch for epoch, miou in enumerate(mious, 1) if miou >= target), None)
    return (epoch, sum(seconds[:epoch])) if epoch else (math.inf, math.inf)


def quality(sides: Sides) -> None:
    """A script is timed for its whole run, and the yardstick also with hindsight, to the epoch in which it did best."""
    # Emulated bfloat16 would only slow the expert down.
    rivals = ["plain"] if device.select().dtype == torch.float32 else sides.rivals
    yardstick = rivals[0]
    model, count, seeds = MODELS[-1], sides.options.epochs or 22, sides.options.seeds
    common = ("--lr", 1e-3, "--epochs", count)
    ours = sides.segbench(model, "--trials", 0, *common, "--seeds", seeds)[1].history
    header("Seed", "Side", "Best val mIoU", "Reaches the target in epoch", "After, s", "Whole run, s")
    gains: dict[str, list[float]] = defaultdict(list)
    whole_run: dict[str, float] = {}
    for seed in range(seeds):
        own = ours[ours.seed == seed]
        curves = {"segbench": (own.val_miou.tolist(), own.seconds.tolist())}
        for side in [yardstick] if seed else rivals:  # the other's slow run takes as long with any seed
            history = sides.script(side, model, *common, "--seed", seed)[1]["history"]
            curves[side] = ([epoch["miou"] for epoch in history], [epoch["seconds"] for epoch in history])
        target = max(curves[yardstick][0])
        needed = first_reaching(target, *curves["segbench"])[1]
        for side, (mious, seconds) in curves.items():
            row(seed, side, max(mious), *first_reaching(target, mious, seconds), sum(seconds))
            whole_run[side] = sum(seconds)
        for side in rivals:
            gains[f"{side.title()}'s whole run"].append(whole_run[side] / needed)
        gains[f"{yardstick.title()}, with hindsight"].append(first_reaching(target, *curves[yardstick])[1] / needed)
    header("Against", "Ratio")
    for rival, values in gains.items():
        row(rival, spread(values))


def study(sides: Sides) -> None:
    count, trials = sides.options.epochs or 20, sides.options.trials
    # The command ends with a benchmark run and a report, which count against segbench.
    only_search = ("--trials", trials, "--shared-params", "--set", f"search.epochs={count}", "--set", "recipe.epochs=1")
    seconds, found = sides.segbench("unet_small", *only_search)
    expert_seconds, expert = sides.script("expert", "unet_small", "--trials", trials, "--epochs", count)
    header("Search", "Seconds", "Epochs", "Learning rate", "Weight decay", "Val Dice when trained by segbench")
    for side, total, searched, params in (
        ("segbench", seconds, found.trials.epochs.sum(), found.runs.iloc[0]),
        ("expert", expert_seconds, expert["epochs"], expert["params"]),
    ):
        lr, decay = params["lr"], params["weight_decay"]
        chosen = ("--trials", 0, "--lr", lr, "--set", f"recipe.weight_decay={decay}")
        trained = sides.segbench("unet_small", *chosen, "--epochs", count, "--seeds", sides.options.seeds)[1]
        row(side, f"{total:.0f}", searched, lr, decay, spread(trained.runs.val_dice.tolist()))
    print(f"\nRatio: {expert_seconds / seconds:.2f}x")


def job(sides: Sides) -> None:
    count, trials = sides.options.epochs or 30, sides.options.trials
    seconds, found = sides.segbench(",".join(MODELS), "--trials", trials, "--epochs", count, "--shared-params")
    header("Whole job", "Seconds", "Ratio", *(f"{model} val Dice" for model in MODELS))
    row("segbench", f"{seconds:.0f}", "", *found.table.val_dice[list(MODELS)])
    for side in sides.rivals:
        total, search = sides.script(side, "unet_small", "--trials", trials, "--epochs", min(count, 20))
        runs = [sides.script(side, model, "--epochs", count, "--lr", search["params"]["lr"]) for model in MODELS]
        total += sum(taken for taken, _ in runs)
        row(side, f"{total:.0f}", f"{total / seconds:.2f}x", *(result["best_dice"] for _, result in runs))


def main() -> None:
    measures = {measure.__name__: measure for measure in (epochs, quality, study, job)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", help="default: synthetic images")
    parser.add_argument("--ignore", action="append", default=[])
    parser.add_argument("--measure", nargs="+", choices=measures, default=["epochs", "quality", "study"])
    parser.add_argument("--size", default="96x128", help="multiples of 32")
    parser.add_argument("--images", type=int, help="use only this many training images")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-plain", action="store_true", help="leave out the slowest side")
    parser.add_argument("--no-weights", action="store_true", help="download nothing; for timing only")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        source = options.data or write_dataset(scratch / "synthetic", 200, CLASSES)
        as_camvid(source, options.ignore, scratch / "data", options.images)
        for name in options.measure:
            measures[name](Sides(scratch, options))


if __name__ == "__main__":
    main()
