"""Try everything that runs on a GPU, without any download: the tests, a study of each task, and both kinds of budget.

    python -m benchmarks.gpu_check [--device cpu] [--parts tests studies budgets]

The data is the demo's, and pretrained models get random weights, so the scores only show that the models learn.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import timm
from safetensors.torch import save_file

import bench
from bench.core.threads import usable_cores
from bench.data.synthetic import write_sample
from bench.models.build import weights_repository
from bench.models.catalogue import BUILT_IN
from bench.train import device
from benchmarks.measure import ROOT, SEGBENCH, header, row, run

PRETRAINED = ("fcn8s", "resnet34_unet_pretrained", "dinov2_frozen", "lean_convnext")
CUDA_TESTS = ("tests/train/test_cuda.py", "tests/train/test_loop.py")
STUDIES = ("unet", "instance", "panoptic")
BUDGET = 45  # seconds
CORES_FOR_A_COMMAND = 2


def write_random_weights(folder: Path, models: tuple[str, ...] = PRETRAINED) -> Path:
    folder.mkdir(exist_ok=True)
    for model in models:
        name = str(weights_repository(BUILT_IN[model].spec)).removeprefix("timm/")
        save_file(timm.create_model(name).state_dict(), folder / f"{name}.safetensors")
    return folder


class Check:
    def __init__(self, scratch: Path, choice: str) -> None:
        self.scratch, self.choice = scratch, choice
        self.weights = write_random_weights(scratch / "weights")
        write_sample(scratch, {"new": 4})
        self.at_once = max(1, usable_cores() // CORES_FOR_A_COMMAND)
        self.failures: list[str] = []

    def tests(self) -> None:
        self.attempt(self._tests)

    def studies(self) -> None:
        """A CPU gets less work, which is enough to find the check's own faults."""
        less = ("--epochs", 1, "--trials", 0, "--size", "32x64") if self.choice == "cpu" else ()
        with ThreadPoolExecutor(self.at_once) as pool:
            list(pool.map(lambda study: self.attempt(self._study, study, study, *less), STUDIES))

    def budgets(self) -> None:
        self.attempt(self._with_a_budget, "race", "auto")
        self.attempt(self._with_a_budget, "fitted", "unet", "--models", "unet_small,resnet34_unet_pretrained")

    def attempt(self, work: Callable[..., object], *arguments: object) -> None:
        """One failure hides no other."""
        try:
            work(*arguments)
        except SystemExit as error:
            self.failures.append(str(error))

    def _tests(self) -> None:
        done = run(sys.executable, "-m", "pytest", "-q", "-n", min(4, usable_cores()), *CUDA_TESTS, cwd=ROOT)
        row("Tests", done.seconds, done.output.splitlines()[-1])

    def _with_a_budget(self, title: str, study: str, *words: object) -> None:
        if (seconds := self._study(title, study, *words, "--budget", f"{BUDGET}s")) > 1.05 * BUDGET + 5:
            raise SystemExit(f"The {title} study took {seconds:.0f} s of its {BUDGET}.")

    def _study(self, title: str, study: str, *words: object) -> float:
        """It also labels new images with the best model. Returns the study's seconds."""
        out, where = self.scratch / title, ("--device", self.choice)
        seconds = run(*SEGBENCH, "--study", study, *words, *where, "--weights", self.weights, "--out", out).seconds
        found = bench.load_results(study, out=out)
        best = found.runs[found.runs.model == found.table.index[0]].iloc[0]
        run(
            *SEGBENCH, "predict", out / best.checkpoint, self.scratch / "new/images", "--out", out / "predicted", *where
        )
        score = next(column for column in found.table if column.startswith("test_"))
        row(f"Study: {title}", seconds, f"`{best.model}`, {score} {best[score]:.3f}, on {best.device}")
        return seconds


def main() -> None:
    parts = ("tests", "studies", "budgets")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    try:
        device.available(options.device)
    except bench.InputError as error:
        raise SystemExit(str(error)) from None
    os.environ["HF_HUB_OFFLINE"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        check = Check(Path(scratch), options.device)
        header("Part", "Seconds", "Outcome")
        for part in options.parts:
            getattr(check, part)()
    if check.failures:
        raise SystemExit("\n".join(check.failures))


if __name__ == "__main__":
    main()
