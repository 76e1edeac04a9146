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
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import bench
from bench.train import device
from benchmarks.measure import ROOT, SEGBENCH, header, row, run
from benchmarks.speed import CLASSES, as_camvid, spread
from benchmarks.synthetic import write_dataset, write_fifth_band

SINGLES = ("dinov2_frozen", "lean_convnext", "unet_small", "resnet34_unet_pretrained")
SHORT_BUDGETS, FIRST_SCORE = ("45s", "1m", "90s", "2m"), 0.5
PEER_LONG_SIDE = 256


class Outcome(NamedTuple):
    model: str
    score: float  # test mIoU
    seconds: float
    peak_bytes: int


class Trials:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.known = options, scratch, dict[str, Outcome]()
        if options.log and options.log.exists():
            self.known = {key: Outcome(*rest) for key, *rest in map(json.loads, options.log.read_text().splitlines())}

    def show(self, title: str, once: Callable[[int, Path], Outcome]) -> list[Outcome]:
        """Print a row. `once` takes the seed and an empty folder."""
        outcomes = [self._remembered(f"{title} {seed}", seed, once) for seed in range(self.options.seeds)]
        models, scores, seconds, peaks = zip(*outcomes)
        row(title, "; ".join(dict.fromkeys(models)), spread(list(scores)), spread(list(seconds)), max(peaks) / 1e9)
        return outcomes

    def _remembered(self, key: str, seed: int, once: Callable[[int, Path], Outcome]) -> Outcome:
        if key not in self.known:
            with tempfile.TemporaryDirectory() as folder:
                self.known[key] = once(seed, Path(folder))
            if self.options.log:
                with self.options.log.open("a") as file:
                    print(json.dumps([key, *self.known[key]]), file=file)
        return self.known[key]

    def race(self, data: Path, budget: str, model: str = "") -> list[Outcome]:
        def once(seed: int, out: Path) -> Outcome:
            words = ["--data", data, "--budget", budget, "--out", out, "--set", f"search.seed={seed}"]
            words += ["--ignore", CLASSES] * (data.name == "camvid") + ["--models", model] * bool(model)
            done = run(*SEGBENCH, *words, env={"SEGBENCH_CACHE": str(out / "cache")})
            found = bench.load_results(out=out)
            [(name, score)], candidates = found.table.test_miou.items(), found.candidates
            assert candidates is not None
            return Outcome(f"`{name}` {candidates['size'][name]}", score, done.seconds, done.peak_bytes)

        return self.show(f"{data.name}, {budget}" + f", only `{model}`" * bool(model), once)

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
            outcomes = self.race(self.options.data / "camvid", budget)
            if statistics.median(outcome.score for outcome in outcomes) >= FIRST_SCORE:
                return

    def singles(self) -> None:
        for data in (self.options.data / "nuclei", write_fifth_band(self.scratch / "fifth_band")):
            for model in ("", *SINGLES):
                self.race(data, "3m", model)

    def large(self) -> None:
        self.race(write_dataset(self.scratch / "10,000 pairs", 10_000, classes=5), "2m")

    def ultralytics(self) -> None:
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
    parser.add_argument("data", type=Path)
    parser.add_argument("--measure", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--ultralytics", type=Path, metavar="PYTHON", help="without it, that side is left out")
    parser.add_argument("--log", type=Path, help="keep the outcomes in this file, and run only those that it lacks")
    options = parser.parse_args()
    options.data = options.data.resolve()
    header("Work", "Model", "Test mIoU", "Seconds", "Peak GB")
    with tempfile.TemporaryDirectory() as scratch:
        trials = Trials(options, Path(scratch))
        for name in options.measure:
            if name != "ultralytics" or options.ultralytics:
                getattr(trials, name)()


if __name__ == "__main__":
    main()
