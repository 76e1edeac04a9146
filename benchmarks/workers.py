"""A search with one one-thread worker and with two, and what a job costs beyond its epochs.

python -m benchmarks.workers [--trials 16] [--epochs 20]
"""

import argparse
import tempfile

import bench
from bench.store.history import Store
from bench.store.project import Project
from benchmarks.measure import SEGBENCH, header, row, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    # Pruning depends on the order in which trials end, so it is off: both sides then do the same number of epochs.
    settings = (f"search.epochs={options.epochs}", f"search.startup_trials={options.trials}", "recipe.epochs=1")
    words = [
        "--study",
        "unet",
        "--models",
        "unet_small",
        "--shared-params",
        "--trials",
        options.trials,
        "--device",
        "cpu",
    ]
    words += [word for setting in (*settings, "recipe.patience=999") for word in ("--set", setting)]
    header("Workers", "Search, s", "Whole command, s", "Epochs", "Overhead of a job, s")
    searches = []
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as out:
            whole = run(*SEGBENCH, *words, "--workers", workers, "--out", out, env={"OMP_NUM_THREADS": "1"}).seconds
            store, trials = Store(Project.at(out)), bench.load_results("unet", out=out).trials
            stored = store.optuna.get_all_trials(store.optuna.get_study_id_from_name(trials.search[0]))
            span = (max(t.datetime_complete for t in stored) - min(t.datetime_start for t in stored)).total_seconds()
            overhead = (workers * span - trials.seconds.sum()) / len(trials)
            row(workers, f"{span:.1f}", f"{whole:.1f}", trials.epochs.sum(), overhead)
            searches.append(span)
    print(f"\nTwo workers search {searches[0] / searches[1]:.2f}x as fast.")


if __name__ == "__main__":
    main()
