"""One comparison's contents as tables."""

from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench import metrics
from bench.report import uncertainty
from bench.scoring import Arrays, overlap_by_group, total_confusion
from bench.spec import Encoding, Epoch, Study
from bench.store.records import Row, Store

EPOCH_COLUMNS = [field.name for field in fields(Epoch)]
RUN_COLUMNS = [
    *("model", "seed", "fold", "status", "lr", "weight_decay", "best_epoch", "epochs", "train_loss", "val_dice"),
    *("val_miou", "test_dice", "test_miou", "test_pixel_accuracy", "test_boundary_iou", "train_seconds"),
    *("epochs_to_converge", "tuning", "device", "contended", "checkpoint", "run", "cause"),
]
TRIAL_COLUMNS = [
    "search",
    "model",
    "trial",
    "status",
    "lr",
    "weight_decay",
    "val_dice",
    "epochs",
    "most_epochs",
    "seconds",
    "run",
]
MEANS = RUN_COLUMNS[RUN_COLUMNS.index("lr") : RUN_COLUMNS.index("tuning")]
CONVERGED = 0.95  # of a run's best validation Dice
ENDED = ("complete", "diverged", "failed")


class Results:
    """`table` has a row for each model, `runs` for each model and seed, `history` for each epoch of those runs,
    `trials` for each trial of every search, and `class_iou` for each class."""

    def __init__(self, store: Store, comparison: Row) -> None:
        self.store, self.comparison = store, comparison
        self.settings = Study.model_validate(comparison.settings)
        self.encoding = Encoding.model_validate(comparison.dataset["encoding"])
        self.entries = {entry.model: entry for entry in store.entries(comparison.id)}
        standing = [run for entry in self.entries.values() for run in store.standing_runs(entry.family)]
        self.records = {run.id: run for run in standing if run.status in ENDED}

    def __repr__(self) -> str:
        return f"Results({self.comparison.label!r}, models={list(self.entries)})"

    def _epochs(self, run_ids: list[str]) -> pd.DataFrame:
        return pd.DataFrame([row._asdict() for row in self.store.epochs(run_ids)], columns=["run", *EPOCH_COLUMNS])

    @cached_property
    def history(self) -> pd.DataFrame:
        owners = [(run.spec["name"], run.spec["seed"], run.spec["fold"], run.id) for run in self.records.values()]
        merged = pd.DataFrame(owners, columns=["model", "seed", "fold", "run"]).merge(self._epochs(list(self.records)))
        return merged[["model", "seed", "fold", *EPOCH_COLUMNS, "run"]]

    @cached_property
    def tests(self) -> dict[str, Arrays]:
        return {name: self.store.arrays(name, "test") for name, run in self.records.items() if run.status == "complete"}

    def confusion(self, run: str) -> NDArray:
        return total_confusion(self.tests[run]["cells"], len(self.encoding.classes))

    @cached_property
    def runs(self) -> pd.DataFrame:
        rows = [self._run_row(run) for run in self.records.values()]
        for entry in self.entries.values():
            if entry.failure:
                status = "diverged" if "diverged" in entry.failure else "failed"
                failed = {
                    "model": entry.model,
                    "fold": 0,
                    "status": status,
                    "cause": entry.failure,
                    "tuning": entry.tuning,
                }
                rows += [failed | {"seed": seed} for seed in range(entry.seeds)]
        frame = pd.DataFrame(rows, columns=RUN_COLUMNS).astype(dict.fromkeys(MEANS, float))
        return frame.astype(dict.fromkeys(("best_epoch", "epochs", "epochs_to_converge"), "Int64"))

    def _run_row(self, run: Row) -> dict[str, Any]:
        spec, tuning = run.spec, self.entries[run.spec["name"]].tuning
        row = {"model": spec["name"], "seed": spec["seed"], "fold": spec["fold"], "status": run.status, "run": run.id}
        row |= {"tuning": tuning, "device": run.device, "contended": run.contended, "cause": run.cause}
        if tuning != "outside":
            epochs = self.history[self.history.run == run.id]
            row |= {name: spec["recipe"][name] for name in ("lr", "weight_decay")}
            row |= {"epochs": len(epochs), "train_seconds": epochs.seconds.sum()}
            if run.status == "complete":
                best = epochs.loc[epochs.val_dice.idxmax()]
                row |= {"best_epoch": best.epoch, **best[["train_loss", "val_dice", "val_miou"]]}
                row["epochs_to_converge"] = epochs.epoch[epochs.val_dice >= CONVERGED * best.val_dice].min()
                row["checkpoint"] = self.store.project.stored_path(self.store.project.checkpoint(run.id))
        if run.status == "complete":
            row |= {f"test_{name}": score for name, score in metrics.scores(self.confusion(run.id)).items()}
            row["test_boundary_iou"] = float(metrics.mean_ratio(*self.tests[run.id]["boundary"]))
        return row

    @cached_property
    def complete(self) -> pd.DataFrame:
        return self.runs[self.runs.status == "complete"]

    def runs_of(self, model: str) -> list[str]:
        return self.complete.run[self.complete.model == model].tolist()

    @cached_property
    def scores(self) -> dict[str, uncertainty.Scores]:
        groups, classes = self.comparison.dataset["test_groups"], len(self.encoding.classes)
        scores: dict[str, uncertainty.Scores] = {}
        for run in self.complete.itertuples():
            model = scores.setdefault(run.model, uncertainty.Scores({}, seedless=run.tuning == "outside"))
            counts = overlap_by_group(self.tests[run.run]["cells"], groups, classes)
            model.by_replicate[run.seed, run.fold] = uncertainty.leave_one_out(*counts)
        return scores

    @cached_property
    def differences(self) -> dict[tuple[str, str], uncertainty.Estimate]:
        return uncertainty.differences(self.scores)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Means over the complete runs, the best on validation first."""
        by_model = self.complete.groupby("model", sort=False)
        table = by_model[MEANS].mean().astype(float)
        table["runs"] = by_model.size()
        table["unfinished"] = (self.runs.status != "complete").groupby(self.runs.model).sum()
        levels = {model: uncertainty.level(scores) for model, scores in self.scores.items()}
        table["test_miou_low"] = [max(0.0, levels[model].low) for model in table.index]
        table["test_miou_high"] = [min(1.0, levels[model].high) for model in table.index]
        costs = [self.store.cost(self.entries[model].cost) for model in table.index]
        for name in ("parameters", "flops", "peak_bytes", "latency_seconds"):
            table[name] = [getattr(cost, name) if cost else np.nan for cost in costs]
        table["latency_device"] = [cost.device if cost else None for cost in costs]
        return table.sort_values("val_dice", ascending=False, kind="stable")

    @cached_property
    def class_iou(self) -> pd.DataFrame:
        """Test IoU of each class and model, as the mean over seeds."""
        columns = {
            model: pd.DataFrame([metrics.class_iou(self.confusion(run)) for run in self.runs_of(model)]).mean()
            for model in self.table.index
        }
        frame = pd.DataFrame(columns, index=range(len(self.encoding.classes)))
        return frame.set_axis(pd.Index(self.encoding.names, name="class"))

    @cached_property
    def trials(self) -> pd.DataFrame:
        searches = {self.comparison.search, *(entry.search for entry in self.entries.values())} - {None}
        runs = [run for run in self.store.runs(search=list(searches)) if run.status in (*ENDED, "pruned")]
        by_run = self._epochs([run.id for run in runs]).groupby("run")
        best, count, seconds = by_run.val_dice.max(), by_run.size(), by_run.seconds.sum()
        rows = [
            (
                *(run.search, run.spec["name"], run.trial, run.status),
                *(run.spec["recipe"][name] for name in ("lr", "weight_decay")),
                *(np.nan if run.status == "diverged" else best.get(run.id, np.nan), count.get(run.id, 0)),
                *(run.spec["recipe"]["epochs"], seconds.get(run.id, 0.0), run.id),
            )
            for run in runs
        ]
        return pd.DataFrame(rows, columns=TRIAL_COLUMNS).sort_values(["search", "trial"], ignore_index=True)

    @cached_property
    def shared_trials(self) -> pd.DataFrame:
        return self.trials[self.trials.search == self.comparison.search]

    def own_trials(self, model: str) -> pd.DataFrame:
        return self.trials[self.trials.search == self.entries[model].search]


def best_trial(trials: pd.DataFrame) -> pd.Series | None:
    complete = trials[trials.status == "complete"]
    return complete.loc[complete.val_dice.idxmax()] if len(complete) else None
