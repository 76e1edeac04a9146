"""Time every command, by command line and from Python, on small and large inputs with few and many classes.

    python -m benchmarks.width [--classes 2 150] [--pairs 100 10000]

Python times are taken with the libraries already imported, as in a notebook.
"""

import argparse
import os
import subprocess
import tempfile
import urllib.request
from collections.abc import Callable
from functools import partial
from pathlib import Path

import bench
from bench.core.spec import DataSpec
from bench.data.cache import Cache
from bench.data.dataset import read_dataset
from bench.tasks import TASKS
from benchmarks.measure import SEGBENCH, header, row, run, timed
from benchmarks.synthetic import write_dataset, write_results

TEST_SHARE = 0.15
SIZE = "96x128"
Times = dict[str, str]


def both(words: list[object], call: Callable[[], object], cwd: Path) -> str:
    return f"{run(*SEGBENCH, *words, cwd=cwd).seconds:.1f} / {timed(call):.1f}"


def first_dashboard_page(folder: Path) -> None:
    command = [*SEGBENCH, "dashboard", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        assert server.stdout
        urllib.request.urlopen(server.stdout.readline().split()[2] + "api/studies").read()
        server.terminate()


def time_data(data: Path, folder: Path) -> Times:
    cold = run(*SEGBENCH, "check", data, cwd=folder, env={"SEGBENCH_CACHE": str(folder / "cold")})
    os.environ["SEGBENCH_CACHE"] = str(folder / "facts")
    check = partial(bench.check, data, out=folder, quiet=True)
    times = {"`check`, first time": f"{cold.seconds:.1f} / {timed(check):.1f}"}
    times["`check`, again"] = both(["check", data], check, folder)
    times["`check`, peak memory in GB"] = f"{cold.peak_bytes / 1e9:.2f}"
    task = TASKS["semantic"]
    dataset = read_dataset(data, DataSpec(size=SIZE), task.read_labels)
    decode = partial(Cache.of(dataset, folder).build, dataset, task.encode)
    return times | {f"Decoding to {SIZE}": f"– / {timed(decode):.1f}"}


def time_study(data: Path, folder: Path) -> Times:
    budget = {"models": "unet_small", "trials": 0, "epochs": 1, "seeds": 1, "size": "32x32"}
    words = [
        "--study",
        "unet",
        "--data",
        data,
        *(word for name, value in budget.items() for word in (f"--{name}", value)),
    ]
    first = run(*SEGBENCH, *words, cwd=folder)
    again = partial(bench.run_study, "unet", data, out=folder, quiet=True, **budget)
    return {
        "One-epoch study at 32×32": f"{first.seconds:.1f} / –",
        "Its peak memory in GB": f"{first.peak_bytes / 1e9:.2f}",
        "Repeating it": both(words, again, folder),
    }


def time_model(checkpoint: Path, data: Path, count: int, folder: Path) -> Times:
    for kind, suffix in (("images", "jpg"), ("masks", "png")):
        (folder / kind).mkdir()
        for number in range(count):
            (folder / f"{kind}/{number}.{suffix}").hardlink_to(data / f"{kind}/{number}.{suffix}")
    predict = partial(bench.predict_files, checkpoint, folder / "images", folder / "api", quiet=True)
    score = partial(bench.score_masks, folder / "api", folder / "masks")
    return {
        "`predict`": both(["predict", checkpoint, "images", "--out", "cli"], predict, folder),
        "`score`": both(["score", "cli", "masks"], score, folder),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, nargs="+", default=[2, 150])
    parser.add_argument("--pairs", type=int, nargs="+", default=[100, 10_000])
    options = parser.parse_args()
    columns: dict[str, Times] = {}
    for classes in options.classes:
        with tempfile.TemporaryDirectory() as scratch:
            trained, times_of_model = Path(scratch, "trained"), {}
            for pairs in options.pairs:
                (folder := Path(scratch, str(pairs))).mkdir()
                data, tested = write_dataset(folder / "data", pairs, classes), round(TEST_SHARE * pairs)
                times = time_data(data, folder) | time_study(data, folder)
                if not times_of_model:
                    budget = {"trials": 0, "lr": 0.01, "epochs": 10, "seeds": 1, "size": SIZE}
                    found = bench.run_study("unet", data, out=trained, models="unet_small", quiet=True, **budget)
                    checkpoint = trained / found.runs.checkpoint[0]
                    export = partial(bench.export_model, checkpoint, folder / "b.onnx")
                    times_of_model = {
                        "`export`": both(["export", checkpoint, "--out", "a.onnx"], export, folder),
                        "`dashboard`, to its first answer": f"{timed(partial(first_dashboard_page, trained)):.1f} / –",
                    }
                times |= time_model(checkpoint, data, tested, folder)
                write_results(folder, dict.fromkeys("abcde", 0.7), 3, tested, [f"class {n}" for n in range(classes)])
                report = bench.load_results("made", out=folder).write_report
                times["`report`"] = both(["report", "--study", "made"], report, folder)
                columns[f"{pairs:,} pairs, {classes} classes"] = times | times_of_model
    header("Seconds: command / Python", *columns)
    for name in next(iter(columns.values())):
        row(name, *(times[name] for times in columns.values()))


if __name__ == "__main__":
    main()
