"""Run whole commands over several seeds, each on a cold cache, and print a row for each kind.

A shared machine's speed can halve within hours, and a race's score follows it, so each row also gives that speed.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import bench
from bench.train import device
from bench.workers.inside.timing import device_flops
from benchmarks.measure import SEGBENCH, header, row, run
from benchmarks.speed import CLASSES, spread

SPEED_READINGS = 9


class Outcome(NamedTuple):
    model: str
    score: float  # on the test split
    seconds: float
    peak_bytes: int
    gigaflops: float = 0  # of the device in a second, before and after


def _gigaflops() -> float:
    chosen = device.select()
    return statistics.median(device_flops(chosen) for _ in range(SPEED_READINGS)) / 1e9


class Trials:
    """A subclass has a method for each thing to measure."""

    task, column, title = "semantic", "test_miou", "Test mIoU"

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.known = options, scratch, dict[str, Outcome]()
        if options.log and options.log.exists():
            self.known = {key: Outcome(*rest) for key, *rest in map(json.loads, options.log.read_text().splitlines())}

    def show(self, title: str, once: Callable[[int, Path], Outcome], seeds: int = 0) -> list[Outcome]:
        """Print a row. `once` takes the seed and an empty folder."""
        outcomes = [self._remembered(f"{title} {seed}", seed, once) for seed in range(seeds or self.options.seeds)]
        models, scores, seconds, peaks, speeds = zip(*outcomes)
        figures = spread(list(scores)), spread(list(seconds)), max(peaks) / 1e9, spread(list(speeds))
        row(title, "; ".join(dict.fromkeys(models)), *figures)
        return outcomes

    def _remembered(self, key: str, seed: int, once: Callable[[int, Path], Outcome]) -> Outcome:
        if key not in self.known:
            with tempfile.TemporaryDirectory() as folder:
                before, outcome = _gigaflops(), once(seed, Path(folder))
                self.known[key] = outcome._replace(gigaflops=(before + _gigaflops()) / 2)
            if self.options.log:
                with self.options.log.open("a") as file:
                    print(json.dumps([key, *self.known[key]]), file=file)
        return self.known[key]

    def race(self, data: Path, budget: str, model: str = "", seeds: int = 0) -> list[Outcome]:
        def once(seed: int, out: Path) -> Outcome:
            words = [
                "--data",
                data,
                "--task",
                self.task,
                "--budget",
                budget,
                "--out",
                out,
                "--set",
                f"search.seed={seed}",
            ]
            words += ["--ignore", CLASSES] * (data.name == "camvid") + ["--models", model] * bool(model)
            done = run(*SEGBENCH, *words, env={"SEGBENCH_CACHE": str(out / "cache")})
            found = bench.load_results(out=out)
            [(name, score)], candidates = found.table[self.column].items(), found.candidates
            assert candidates is not None
            return Outcome(f"`{name}` {candidates['size'][name]}", score, done.seconds, done.peak_bytes)

        return self.show(f"{data.name}, {budget}" + f", only `{model}`" * bool(model), once, seeds)


def measure(kind: type[Trials], names: Sequence[str], parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path)
    parser.add_argument("--measure", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--log", type=Path, help="keep the outcomes in this file, and run only those that it lacks")
    options = parser.parse_args()
    options.data = options.data.resolve()
    header("Work", "Model", kind.title, "Seconds", "Peak GB", "GFLOP/s")
    with tempfile.TemporaryDirectory() as scratch:
        trials = kind(options, Path(scratch))
        for name in options.measure:
            getattr(trials, name)()
