"""What the instance task reaches on nuclei, and how fast. Times are of whole commands, each on a cold cache.

    python -m benchmarks.objects DATA [--measure NAME ...] [--seeds 3] [--log FILE]

DATA holds the folder nuclei. Figures are the median and range over the seeds.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import bench
from benchmarks.measure import ROOT, SEGBENCH, row, run
from benchmarks.trials import Outcome, Trials, measure

SHORT_BUDGETS, MASK_RCNN_SCORE = ("2m", "3m", "5m"), 0.45
TILE, CROWDED_OBJECTS = (256, 256), 2000


class Objects(Trials):
    task, column, title = "instance", "test_ap", "Test AP"

    @property
    def nuclei(self) -> Path:
        return self.options.data / "nuclei"

    def five_minutes(self) -> None:
        self.race(self.nuclei, "5m")

    def torchvision(self) -> None:
        """It trains for twice as long as our whole command takes. Its start and its test come on top."""
        for budget in SHORT_BUDGETS:
            ours = self.race(self.nuclei, budget, "mask_rcnn")
            if statistics.median(outcome.score for outcome in ours) >= MASK_RCNN_SCORE:
                break
        seconds = 2 * statistics.median(outcome.seconds for outcome in ours)

        def once(seed: int, out: Path) -> Outcome:
            words = [self.nuclei, seconds, seed, out / "objects.json"]
            done = run(sys.executable, "-m", "benchmarks.torchvision_peer", *words, cwd=ROOT)
            score = bench.score_masks(out, self.nuclei / "test", task="instance")["ap"]
            return Outcome(f"`maskrcnn_resnet50_fpn`, {done.output.strip()}", score, done.seconds, done.peak_bytes)

        self.show(f"nuclei, torchvision for {seconds:.0f} s", once)

    def crowded(self) -> None:
        """Test images side by side, and for comparison, apart."""
        mosaic, apart, out = (self.scratch / name for name in ("mosaic", "apart", "out"))
        objects = _write_mosaic(self.nuclei / "test", mosaic, apart)
        for model in ("lean_convnext", "mask_rcnn"):
            run(
                *SEGBENCH,
                "--data",
                self.nuclei,
                "--task",
                "instance",
                "--budget",
                "1m",
                "--models",
                model,
                "--out",
                out / model,
            )
            checkpoint = bench.load_results(out=out / model).best_checkpoint
            for title, data in ((f"{objects:,} nuclei in one image", mosaic), ("the same in their own images", apart)):
                predicted = out / f"{model}-{data.name}"
                predicting = run(*SEGBENCH, "predict", checkpoint, data / "images", "--out", predicted)
                scoring = run(*SEGBENCH, "score", predicted, data, "--task", "instance", "--json")
                seconds = f"{predicting.seconds:.1f} + {scoring.seconds:.1f}"
                peak = max(predicting.peak_bytes, scoring.peak_bytes) / 1e9
                row(f"predict and score {title}", f"`{model}`", json.loads(scoring.output)["ap"], seconds, peak)


def _write_mosaic(test: Path, mosaic: Path, apart: Path) -> int:
    """Returns the number of objects."""
    files = [file for file in sorted(test.glob("images/*")) if Image.open(file).size == TILE]
    images, masks, objects = list[np.ndarray](), list[np.ndarray](), 0
    while objects < CROWDED_OBJECTS or len(images) % 10:
        file = files[len(images) % len(files)]
        image, ids = np.asarray(Image.open(file).convert("RGB")), np.asarray(Image.open(test / "masks" / file.name))
        _save(apart, f"{len(images)}.png", image, ids)
        images.append(image)
        masks.append(np.where(ids > 0, ids.astype(np.uint16) + objects, 0))
        objects += int(ids.max())
    joined = (
        np.vstack([np.hstack(tiles[at : at + 10]) for at in range(0, len(tiles), 10)]) for tiles in (images, masks)
    )
    _save(mosaic, "mosaic.png", *joined)
    return objects


def _save(root: Path, name: str, *pair: np.ndarray) -> None:
    for folder, pixels in zip(("images", "instances"), pair):
        (root / folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    measure(Objects, ["five_minutes", "torchvision", "crowded"], parser)


if __name__ == "__main__":
    main()
