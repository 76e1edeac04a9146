"""Kill a study at random moments, and check that it still ends as an uninterrupted one does.

python -m benchmarks.soak [--kills 50] [--seed 0]
"""

import argparse
import os
import random
import signal
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pandas as pd

from benchmarks.measure import SEGBENCH, run

STUDY = """
models = ["unet_small", "up_bilinear"]
seeds = 2
checkpoint_seconds = 0.05
data = { size = "32x48" }
recipe = { epochs = 8, batch_size = 16, plateau_patience = 1 }
search = { trials = 8, epochs = 5, startup_trials = 2, warmup_epochs = 1, fewest_steps = 0, model_epochs = 3 }
[demo]
"""
COMMAND = (*SEGBENCH, "--study", "soak.toml", "--device", "cpu")
EPOCHS = "SELECT run, epoch, train_loss, val_loss, score, metrics, lr FROM bench_epochs"
TRIALS = "SELECT study_name, number, state FROM trials JOIN studies USING (study_id)"
PAGE = "reports/soak/report.html"
BENCHMARK_RUNS = 4
START_UP_SECONDS = 2.5


def query(folder: Path, sql: str) -> list[tuple]:
    if not (file := folder / "studies/bench.db").exists():
        return []
    with closing(sqlite3.connect(file, timeout=60)) as database:
        ready = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'bench_baselines'").fetchall()
        return database.execute(sql).fetchall() if ready else []


def outcome(folder: Path) -> tuple:
    results = pd.read_csv(folder / "reports/soak/results.csv").drop(columns="train_seconds").to_csv()
    checkpoints = {file.relative_to(folder): file.read_bytes() for file in folder.glob("studies/runs/*/*")}
    return sorted(query(folder, EPOCHS)), sorted(query(folder, TRIALS)), results, checkpoints


def all_trained(folder: Path) -> bool:
    return len(query(folder, "SELECT 1 FROM bench_runs WHERE search IS NULL AND status = 'complete'")) == BENCHMARK_RUNS


def live_and_die(folder: Path, rng: random.Random, epochs_first: int, delay: float) -> str | None:
    """Kill the command `delay` seconds after it works with that many epochs stored.

    Returns the phase that it was in, or None if it ended first.
    """
    born, scratch_before = time.time(), set(folder.glob("studies/runs/*/.partial-*"))
    (folder / PAGE).unlink(missing_ok=True)  # so that a finished study still has its report to write
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(COMMAND, cwd=folder, stdout=quiet, stderr=quiet, start_new_session=True)
    active = f"SELECT search FROM bench_runs WHERE status = 'running' AND updated > {born}"
    while epochs_first and process.poll() is None and not all_trained(folder):
        if query(folder, active) and len(query(folder, EPOCHS)) >= epochs_first:
            break
        time.sleep(0.02)
    time.sleep(delay)
    if process.poll() is not None:
        assert process.returncode == 0, f"the command failed in {folder}"
        return None
    rng.choice((os.kill, os.killpg))(process.pid, signal.SIGKILL)  # the command alone, or its workers too
    process.wait()
    if set(folder.glob("studies/runs/*/.partial-*")) - scratch_before:
        return "writing a checkpoint"
    if running := query(folder, active):
        return "search" if running[0][0] else "training"
    return "reporting" if all_trained(folder) else "starting, or between runs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, phases = random.Random(options.seed), Counter[str]()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        calm, stormy = Path(first), Path(second)
        for folder in (calm, stormy):
            (folder / "soak.toml").write_text(STUDY)
        run(*COMMAND, cwd=calm)
        (calm / PAGE).unlink()
        report_seconds = run(*COMMAND, cwd=calm).seconds
        expected, seen = outcome(calm), set[tuple]()
        # A tenth of the kills come during start-up, a sixth in the last report, and the rest at random epochs.
        early, late = options.kills // 10, options.kills // 6
        moments = [(0, rng.uniform(0.2, START_UP_SECONDS)) for _ in range(early)]
        epochs = sorted(rng.randint(1, len(expected[0])) for _ in range(options.kills - early - late))
        moments += [(epoch, rng.uniform(0, 0.15)) for epoch in epochs]
        while phases.total() < options.kills:
            moment = moments.pop(0) if moments else (len(expected[0]), rng.uniform(0.4, 1) * report_seconds)
            if phase := live_and_die(stormy, rng, *moment):
                phases[phase] += 1
            now = set(query(stormy, EPOCHS))
            assert seen <= now, "a finished epoch was lost or changed"
            assert now <= set(expected[0]), "an epoch differs from the uninterrupted study's"
            seen = now
        run(*COMMAND, cwd=stormy)
        for part, ours, theirs in zip(("epochs", "trials", "results", "checkpoints"), outcome(stormy), expected):
            assert ours == theirs, f"the {part} differ from the uninterrupted study's"
        print(f"{options.kills} kills: {dict(phases)}.")
        print(f"All {len(expected[0])} epochs, {len(expected[1])} trials and {len(expected[3])} checkpoints match.")


if __name__ == "__main__":
    main()
