"""The work after a study: its commands on a small and a ten times larger input, a large map, and fine-tuning.

python -m benchmarks.daily_work DATA_FOLDER [--measure commands large_map fine_tuning pages] [--seeds 3]
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import rasterio

import bench
from benchmarks import examples
from benchmarks.measure import ROOT, SEGBENCH, header, row, run, timed
from benchmarks.speed import first_reaching, spread

QUICK_STUDY = {"models": "unet_small", "trials": 0, "lr": 3e-3, "quiet": True}
PAGES = ("medical", "mapping")


def _model_of_the_land(scratch: Path) -> list[Path]:
    """Two seeds' checkpoints. They see tiles at half their size."""
    if not (scratch / "tiles").exists():
        examples.write_tiles(scratch / "tiles", 30)
    found = bench.run_study("unet", scratch / "tiles", out=scratch / "land", size=128, epochs=4, seeds=2, **QUICK_STUDY)
    return [scratch / "land" / path for path in found.runs.checkpoint]


def commands(scratch: Path, options: argparse.Namespace) -> None:
    first, second = _model_of_the_land(scratch)
    seconds: dict[str, list[str]] = {}
    for count in (60, 600):
        examples.write_tiles(data := scratch / f"tiles{count}", count)
        mosaic, out = (
            examples.write_mosaic(scratch / f"{count}.tif", round(2000 * (count / 60) ** 0.5)),
            scratch / "out",
        )
        study = (
            "--study",
            "unet",
            "--data",
            data,
            "--models",
            "unet_small",
            "--trials",
            0,
            "--seeds",
            1,
            "--size",
            128,
        )
        for title, words in {
            "`evaluate`": ("evaluate", first, data),
            "`predict`, tiles": ("predict", first, data / "images", "--out", out),
            "With `--probabilities`": ("predict", first, data / "images", "--out", out, "--probabilities"),
            "With a second seed and `--flips`": (
                "predict",
                first,
                data / "images",
                "--out",
                out,
                "--with",
                second,
                "--flips",
            ),
            "`predict`, one map": ("predict", first, mosaic, "--out", out),
            "That with `--probabilities`": ("predict", first, mosaic, "--out", out, "--probabilities"),
            "One epoch with `--init --final`": (*study, "--epochs", 1, "--init", first, "--final", "--out", out),
        }.items():
            done = run(*SEGBENCH, *words)
            seconds.setdefault(title, []).extend([f"{done.seconds:.1f}", f"{done.peak_bytes / 1e9:.2f}"])
            shutil.rmtree(out, ignore_errors=True)
    header("Command", "Small, seconds", "GB", "Ten times as large, seconds", "GB")
    for title, cells in seconds.items():
        row(title, *cells)


def large_map(scratch: Path, options: argparse.Namespace) -> None:
    checkpoint, file = _model_of_the_land(scratch)[0], examples.write_mosaic(scratch / "large.tif", 20_000)
    done = run(*SEGBENCH, "predict", checkpoint, file, "--out", scratch / "maps")
    with rasterio.open(file) as source, rasterio.open(scratch / "maps/large.tif") as written:
        is_same = (source.transform, source.crs, source.shape) == (written.transform, written.crs, written.shape)
    header("Map", "Seconds", "Peak GB", "Same grid")
    row("20,000×20,000, four bands of 16 bits", done.seconds, done.peak_bytes / 1e9, is_same)


def fine_tuning(scratch: Path, options: argparse.Namespace) -> None:
    """Five sixths of football train a model. Then the rest is added, and one run starts from it and one afresh."""
    data, aside = shutil.copytree(options.data / "football", scratch / "football"), scratch / "aside"
    aside.mkdir()
    frames = tuple(sorted(file.name for file in data.glob("*/*.jpg"))[::6])
    later = [file for file in data.glob("*/*") if file.name.startswith(frames)]  # with their masks
    for number, file in enumerate(later):
        file.rename(aside / str(number))
    common = QUICK_STUDY | {
        "models": "lean_convnext",
        "lr": 1e-3,
        "size": "64x128",
        "out": scratch / "tuning",
    }
    earlier = bench.run_study("football", data, epochs=options.epochs, seeds=options.seeds, **common).runs
    for number, file in enumerate(later):
        (aside / str(number)).rename(file)
    afresh = bench.run_study("football", data, epochs=options.epochs, seeds=options.seeds, **common).history
    header("Seed", "Val Dice afresh", "In epoch", "After, s", "With --init: at the start", "Epoch", "After, s", "Share")
    shares = []
    for seed, checkpoint in zip(earlier.seed, earlier.checkpoint):
        start, own = scratch / "tuning" / checkpoint, afresh[afresh.seed == seed]
        tuned = bench.run_study("football", data, epochs=options.epochs // 2, seeds=1, init=start, **common).history
        target = own.val_dice.max()
        (epoch, seconds), (tuned_epoch, tuned_seconds) = (
            first_reaching(target, curve.val_dice.tolist(), curve.seconds.tolist()) for curve in (own, tuned)
        )
        shares.append(tuned_seconds / seconds)
        row(seed, target, epoch, seconds, tuned.val_dice.iloc[0], tuned_epoch - 1, tuned_seconds, shares[-1])
    print(f"\nShare of the time: {spread(shares)}")


def pages(scratch: Path, options: argparse.Namespace) -> None:
    """Run the manual's walk-throughs as they are written."""
    header("Page", "Seconds")
    for page in PAGES:
        (folder := scratch / page).mkdir()
        script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL))
        prefix = f'export PATH="{Path(sys.executable).parent}:$PATH" PYTHONPATH="{ROOT}"\n'
        row(page, timed(lambda: subprocess.run(["bash", "-ec", prefix + script], cwd=folder, check=True)))  # noqa: B023


def main() -> None:
    measures = {measure.__name__: measure for measure in (commands, large_map, fine_tuning, pages)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--measure", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--out", type=Path, help="keep the files here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.measure:
            measures[name](options.out or Path(scratch), options)


if __name__ == "__main__":
    main()
