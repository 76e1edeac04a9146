"""`predict` against a plain float32 loop with the same weights, and its memory on a huge mosaic.

python -m benchmarks.prediction CHECKPOINT IMAGE_FOLDER [--mosaic 8000]
"""

import argparse
import statistics
import tempfile
from itertools import cycle, product
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

import bench
from bench.core.spec import ModelCard
from bench.data.images.geometry import fitted
from bench.tasks.semantic.painting import to_image
from bench.train.stored_model import load_model
from benchmarks.measure import SEGBENCH, header, row, run, timed

REPEATS = 3


@torch.no_grad()
def plain_loop(model: torch.nn.Module, card: ModelCard, files: list[Path], out: Path) -> None:
    for file in files:
        image = Image.open(file).convert("RGB")
        small = image.resize(fitted(image.size[::-1], card.size)[::-1], Image.Resampling.BILINEAR)
        scores = model(torch.tensor(np.asarray(small)).permute(2, 0, 1)[None].float())
        labels = F.interpolate(scores, image.size[::-1], mode="bilinear")[0].argmax(0)
        to_image(labels.numpy(), card.encoding).save(out / f"{file.stem}.png")


def against_plain(checkpoint: Path, files: list[Path], scratch: Path) -> None:
    (plain := scratch / "plain").mkdir()
    (model, card), predictor = load_model(checkpoint), bench.load_model(checkpoint)
    sides = {
        "plain loop": lambda: plain_loop(model, card, files, plain),
        "predict": lambda: bench.predict_files(predictor, files[0].parent, scratch / "ours", quiet=True),
    }
    times = np.array([[timed(work) for work in sides.values()] for _ in range(REPEATS)]).T
    header(f"{len(files)} images, model loaded", "Median, s", "Range, s")
    for name, own in zip(sides, times):
        row(name, statistics.median(own), f"{own.min():.2f}–{own.max():.2f}")
    equal = [np.equal(Image.open(mask), Image.open(scratch / "ours" / mask.name)).mean() for mask in plain.iterdir()]
    print(f"\n{np.median(times[0]) / np.median(times[1]):.2f}x as fast, with {np.mean(equal):.2%} of pixels equal.")
    whole = run(*SEGBENCH, "predict", checkpoint, files[0].parent, "--out", scratch / "cli")
    print(f"The command, with start-up, takes {whole.seconds:.1f} s.")


def mosaic(checkpoint: Path, files: list[Path], side: int, scratch: Path) -> None:
    canvas, (width, height) = Image.new("RGB", (side, side)), Image.open(files[0]).size
    for corner, file in zip(product(range(0, side, width), range(0, side, height)), cycle(files)):
        canvas.paste(Image.open(file), corner)
    canvas.save(scratch / "mosaic.jpg")
    for flags in ([], ["--tile"]):
        done = run(*SEGBENCH, "predict", checkpoint, scratch / "mosaic.jpg", "--out", scratch / "mosaic", *flags)
        print(f"{side}×{side} {' '.join(flags) or 'fitted'}: {done.seconds:.1f} s, {done.peak_bytes / 1e9:.2f} GB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--mosaic", type=int, default=8000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        files = sorted(options.images.iterdir())
        if options.mosaic:
            mosaic(options.checkpoint, files, options.mosaic, Path(scratch))
        against_plain(options.checkpoint, files, Path(scratch))


if __name__ == "__main__":
    main()
