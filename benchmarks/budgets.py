"""What `--budget` reaches, and whether it keeps to the clock. Times are of whole commands, each on a cold cache.

    python -m benchmarks.budgets DATA [--measure NAME ...] [--seeds 3] [--ultralytics PYTHON] [--log FILE]

DATA holds the folders camvid, football and nuclei. PYTHON is that of an environment with Ultralytics, which is run
without a network and so without pretrained weights. Figures are the median and range over the seeds.
"""

import argparse
import json
import shutil
import statistics
import sys
from functools import cached_property
from pathlib import Path

import bench
from bench.train import device
from benchmarks.measure import ROOT, row, run
from benchmarks.speed import CLASSES, as_camvid
from benchmarks.synthetic import write_dataset, write_fifth_band
from benchmarks.trials import Outcome, Trials, measure

SINGLES = ("dinov2_frozen", "lean_convnext", "unet_small", "resnet34_unet_pretrained")
SHORT_BUDGETS, FIRST_SCORE = ("45s", "1m", "90s", "2m", "3m"), 0.5
PEER_LONG_SIDE = 256


class Budgets(Trials):
    @cached_property
    def plain_camvid(self) -> Path:
        as_camvid(self.options.data / "camvid", [str(CLASSES)], self.scratch / "plain", None)
        return self.scratch / "plain"

    def camvid_2m(self) -> None:
        self.race(self.options.data / "camvid", "2m")

    def camvid_10m(self) -> None:
        self.race(self.options.data / "camvid", "10m")

    def football(self) -> None:
        self.race(self.options.data / "football", "2m")

    def first_score(self) -> None:
        def yardstick(seed: int, _: Path) -> Outcome:
            words = ["--model", SINGLES[-1], "--epochs", 22, "--lr", 1e-3, "--seed", seed]
            words += ["--expert"] * ("bfloat16" in device.select().description)
            done = run(sys.executable, "-m", "benchmarks.plain_pytorch", self.plain_camvid, *words, cwd=ROOT)
            score = json.loads(done.output.splitlines()[-1])["test"]["miou"]
            return Outcome(f"`{SINGLES[-1]}` 96×128", score, done.seconds, done.peak_bytes)

        self.show("camvid, the yardstick's 22 epochs", yardstick)
        for budget in SHORT_BUDGETS:
            try:
                outcomes = self.race(self.options.data / "camvid", budget)
            except SystemExit as failure:
                if "is too small" not in str(failure):
                    raise
                row(f"camvid, {budget}", "refused as too small")
                continue
            if statistics.median(outcome.score for outcome in outcomes) >= FIRST_SCORE:
                return

    def singles(self) -> None:
        """The race, then each candidate alone with one seed, and the best of those with all seeds."""
        for data in (self.options.data / "nuclei", write_fifth_band(self.scratch / "fifth_band")):
            self.race(data, "3m")
            scores = {model: self.race(data, "3m", model, seeds=1)[0].score for model in SINGLES}
            self.race(data, "3m", max(scores, key=scores.__getitem__))

    def large(self) -> None:
        self.race(write_dataset(self.scratch / "10,000 pairs", 10_000, classes=5), "2m")

    def ultralytics(self) -> None:
        if not self.options.ultralytics:
            return
        data = _for_ultralytics(self.plain_camvid, self.scratch / "yolo")
        for minutes in (2, 10):

            def once(seed: int, out: Path, seconds: int = 60 * minutes) -> Outcome:
                script = ROOT / "benchmarks/ultralytics_peer.py"
                words = [self.options.ultralytics, script, data, seconds, PEER_LONG_SIDE, seed, out]
                done = run("unshare", "-rn", *words, cwd=out, env={"YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": str(out)})
                score = bench.score_masks(out / "masks", self.plain_camvid / "testannot", ignore=[CLASSES])["miou"]
                return Outcome(f"YOLO26n-sem at {PEER_LONG_SIDE}", score, done.seconds, done.peak_bytes)

            self.show(f"camvid, Ultralytics for {minutes}m", once)


def _for_ultralytics(camvid: Path, target: Path) -> Path:
    for split in ("train", "val", "test"):
        shutil.copytree(camvid / split, target / "images" / split)
        shutil.copytree(camvid / f"{split}annot", target / "masks" / split)
    settings = {"path": str(target), "train": "images/train", "val": "images/val", "masks_dir": "masks"}
    labels = {"names": [f"class {number}" for number in range(CLASSES)], "label_mapping": {CLASSES: "ignore_label"}}
    (target / "data.yaml").write_text(json.dumps(settings | labels))  # JSON is YAML
    return target / "data.yaml"


def main() -> None:
    names = ["camvid_2m", "camvid_10m", "football", "first_score", "singles", "large", "ultralytics"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ultralytics", type=Path, metavar="PYTHON", help="without it, that side is left out")
    measure(Budgets, names, parser)


if __name__ == "__main__":
    main()
