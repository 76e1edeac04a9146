"""One comparison's contents as tables."""

from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.core.spec import Epoch, Space
from bench.report import uncertainty
from bench.report.settings import Chosen, as_cell, column_for
from bench.store.history import Store
from bench.store.records import ComparisonRecord, Cost, Run, Status, Tuning
from bench.tasks import TASKS
from bench.tasks.base import Arrays, Baseline, Metric
from bench.tasks.chosen_metrics import shown_for
from bench.tasks.pictures import Pictures

CONVERGED = 0.95  # of a run's best validation score
COST_COLUMNS = ("parameters", "flops", "peak_bytes", "latency_seconds")
RUN_DETAILS = ("tuning", "device", "contended", "checkpoint", "run", "cause")


def val_column(metric: Metric) -> str:
    return f"val_{metric.key}"


def test_column(metric: Metric) -> str:
    return f"test_{metric.key}"


def _interval(scores: uncertainty.Scores) -> tuple[float, float]:
    level = uncertainty.level(scores)
    return max(0.0, level.low), min(1.0, level.high)


class Results:
    """`table` has a row for each entry, `runs` for each entry and seed, `history` for each epoch of those runs,
    `trials` for each trial of every search, and `class_scores` for each class. The column `model` names the entry."""

    def __init__(self, store: Store, comparison: ComparisonRecord) -> None:
        self.store, self.comparison = store, comparison
        self.settings, self.encoding = comparison.settings, comparison.encoding
        self.task = TASKS[self.settings.task]
        self.shown = shown_for(self.settings, self.encoding)
        self.selecting, self.comparing = val_column(self.shown.selects), test_column(self.shown.compares)
        main = {metric.key for metric in self.task.main_metrics}
        # Those of this dataset alone. Their columns come last, so that the others are in the same place for any data.
        self.further_metrics = tuple(
            m
            for m in dict.fromkeys((*self.shown.leading, *self.shown.beside, self.shown.compares))
            if m.key not in main
        )
        self.both_splits = self.task.main_metrics + self.further_metrics
        self.entries = store.entries(comparison.id)
        standing = [run for entry in self.entries.values() for run in store.standing_runs(entry.family)]
        self.records = {run.id: run for run in standing if run.status.has_ended}
        searches = {comparison.search, *(entry.search for entry in self.entries.values())} - {None}
        self.trial_records = [run for run in store.runs(search=list(searches)) if run.status.has_ended]
        self.chosen = Chosen.of(comparison, self.entries, standing, self.trial_records)

    def __repr__(self) -> str:
        return f"Results({self.comparison.label!r}, entries={list(self.entries)})"

    @cached_property
    def curves(self) -> dict[str, list[Epoch]]:
        return self.store.curves([*self.records, *(run.id for run in self.trial_records)])

    @cached_property
    def tests(self) -> dict[str, Arrays]:
        complete = [run for run in self.records.values() if run.status is Status.COMPLETE]
        return {run.id: self.evidence_of(run.id) for run in complete}

    def evidence_of(self, run_id: str) -> Arrays:
        return self.store.arrays(run_id, "test") | {"groups": np.array(self.comparison.dataset["test_groups"])}

    def pictures(self, run_id: str) -> Pictures:
        return Pictures.from_arrays(self.store.arrays(run_id, "pictures"), self.task.compares)

    def confusion(self, run_id: str) -> NDArray | None:
        return self.task.confusion(self.tests[run_id], self.encoding)

    @property
    def test_groups(self) -> int:
        """The number of independent test images."""
        return len(set(self.comparison.dataset["test_groups"]))

    def _validation(self, epoch: Epoch) -> dict[str, float]:
        return {val_column(metric): epoch.metrics.get(metric.key, np.nan) for metric in self.both_splits}

    @cached_property
    def history(self) -> pd.DataFrame:
        rows = [
            {"model": run.spec.name, "seed": run.spec.seed, "fold": run.spec.fold, "run": run.id}
            | vars(epoch)
            | self._validation(epoch)
            for run in self.records.values()
            for epoch in self.curves[run.id]
        ]
        scores = map(val_column, self.task.main_metrics)
        columns = ["model", "seed", "fold", "epoch", "train_loss", "val_loss", *scores, "lr", "seconds", "run"]
        columns += map(val_column, self.further_metrics)
        return pd.DataFrame(rows, columns=columns).astype({"val_loss": float})

    @property
    def on_validation(self) -> tuple[Metric, Metric]:
        """The leading metrics, unless some epoch has no record of them."""
        is_recorded = self.history[list(map(val_column, self.shown.leading))].notna().all(axis=None)
        return self.shown.leading if is_recorded else (self.shown.selects, self.task.compares)

    @cached_property
    def _numbers(self) -> list[str]:
        """The columns of `runs` that `table` averages, along with `_further_numbers`."""
        main, others = self.task.main_metrics, self.task.test_metrics
        scores = [*map(val_column, main), *map(test_column, main + others)]
        return [*Space.RANGES, "best_epoch", "epochs", "train_loss", *scores, "train_seconds", "epochs_to_converge"]

    @cached_property
    def _further_numbers(self) -> list[str]:
        return [*map(val_column, self.further_metrics), *map(test_column, self.further_metrics)]

    @cached_property
    def runs(self) -> pd.DataFrame:
        rows = [self._run_row(run) for run in self.records.values()]
        for entry in self.entries.values():
            if entry.failure:  # its search gave no settings, so it has no runs
                failed = {"model": entry.name, "fold": 0, "cause": entry.failure, "tuning": entry.tuning.value}
                rows += [failed | {"seed": seed, "status": str(entry.failure_status)} for seed in range(entry.seeds)]
        columns = [
            "model",
            "seed",
            "fold",
            "status",
            *self._numbers,
            *RUN_DETAILS,
            *self._further_numbers,
            *map(column_for, self.chosen.notable),
        ]
        frame = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(self._numbers + self._further_numbers, float))
        return frame.astype(dict.fromkeys(("best_epoch", "epochs", "epochs_to_converge"), "Int64"))

    def _run_row(self, run: Run) -> dict[str, Any]:
        entry = self.entries[run.spec.name]
        row = {
            "model": entry.name,
            "seed": run.spec.seed,
            "fold": run.spec.fold,
            "status": run.status.value,
            "run": run.id,
            "tuning": entry.tuning.value,
            "device": "; ".join(run.devices) or None,
            "contended": run.contended,
            "cause": run.cause,
        }
        if not entry.is_outside:
            row |= self.chosen.cells(entry.name) | self._training_cells(run)
        if run.status is Status.COMPLETE:
            scores = self.task.scores(self.tests[run.id], self.encoding)
            row |= {test_column(m): scores[m.key] for m in self.both_splits + self.task.test_metrics}
        return row

    def _training_cells(self, run: Run) -> dict[str, Any]:
        curve, project = self.curves[run.id], self.store.project
        cells: dict[str, Any] = {
            "epochs": curve[-1].epoch if curve else 0,
            "train_seconds": sum(epoch.seconds for epoch in curve),
        }
        if curve and run.status in (Status.COMPLETE, Status.PRUNED):  # a race's losers keep their checkpoints
            best = max(curve, key=lambda epoch: epoch.score)
            cells |= {"best_epoch": best.epoch, "train_loss": best.train_loss, **self._validation(best)}
            cells["epochs_to_converge"] = next(e.epoch for e in curve if e.score >= CONVERGED * best.score)
            cells["checkpoint"] = project.stored_path(project.checkpoint(run.id))
        return cells

    @cached_property
    def complete(self) -> pd.DataFrame:
        return self.runs[self.runs.status == Status.COMPLETE]

    def runs_of(self, entry: str) -> list[str]:
        return self.complete.run[self.complete.model == entry].tolist()

    @cached_property
    def _resampled(self) -> dict[Metric, dict[str, uncertainty.Scores]]:
        """For the metric that the task compares by, and for any that is shown in its place."""
        groups = self.comparison.dataset["test_groups"]
        by_metric: dict[Metric, dict[str, uncertainty.Scores]] = {self.task.compares: {}, self.shown.compares: {}}
        for (metric, scores), (run_id, test) in product(by_metric.items(), self.tests.items()):
            spec = self.records[run_id].spec
            own = scores.setdefault(spec.name, uncertainty.Scores({}, seedless=self.entries[spec.name].is_outside))
            own.by_replicate[spec.seed, spec.fold] = self.task.resample(test, self.encoding, groups, metric)
        return by_metric

    @cached_property
    def differences(self) -> dict[tuple[str, str], uncertainty.Estimate]:
        return uncertainty.differences(self._resampled[self.shown.compares])

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Of each entry's test score."""
        return {name: _interval(scores) for name, scores in self._resampled[self.shown.compares].items()}

    @cached_property
    def table(self) -> pd.DataFrame:
        """Means over the complete runs, the best on validation first."""
        by_entry = self.complete.groupby("model", sort=False)
        table = by_entry[self._numbers].mean().astype(float)
        table["runs"] = by_entry.size()
        table["unfinished"] = (self.runs.status != Status.COMPLETE).groupby(self.runs.model).sum().reindex(table.index)
        for metric, scores in self._resampled.items():
            for end, position in (("low", 0), ("high", 1)):
                table[f"{test_column(metric)}_{end}"] = [_interval(scores[name])[position] for name in table.index]
        costs: list[Cost | None] = [self.store.cost(self.entries[name].cost) for name in table.index]
        for column in COST_COLUMNS:
            table[column] = [getattr(cost, column) if cost else np.nan for cost in costs]
        table["latency_device"] = [cost.device if cost else None for cost in costs]
        table[self._further_numbers] = by_entry[self._further_numbers].mean()
        for column in map(column_for, self.chosen.notable):
            table[column] = by_entry[column].first()
        return table.sort_values(self.selecting, ascending=False, kind="stable")

    @property
    def trained(self) -> pd.DataFrame:
        """`table` without the outside entries."""
        return self.table[self.table[self.selecting].notna()]

    @cached_property
    def test_amounts(self) -> pd.Series:
        """Of each class in the test labels, by name."""
        return pd.Series(self.task.amounts(next(iter(self.tests.values())), self.encoding), self.encoding.names)

    @cached_property
    def _commonest(self) -> int:
        return int(np.argmax([label["pixels"] for label in self.comparison.dataset["classes"]]))

    @property
    def baseline(self) -> Baseline:
        return self.task.baseline(self._commonest, self.encoding)

    @cached_property
    def baseline_scores(self) -> pd.Series:
        """By the columns of `table`. On validation they are NaN where there is no record of that split's classes."""
        scores: dict[str, float] = {}
        on_validation = self.comparison.dataset["validation_amounts"]
        for column, splits in ((val_column, on_validation), (test_column, [self.test_amounts])):
            by_fold = [self.task.constant_scores(np.asarray(own), self._commonest, self.encoding) for own in splits]
            means = pd.DataFrame(by_fold).mean()
            scores |= {column(metric): means.get(metric.key, np.nan) for metric in self.both_splits}
        return pd.Series(scores)

    @cached_property
    def class_scores(self) -> pd.DataFrame:
        """The test score of each class and entry, as the mean over seeds."""

        def mean_over_runs(entry: str) -> pd.Series:
            by_run = [self.task.class_scores(self.tests[run_id], self.encoding) for run_id in self.runs_of(entry)]
            return pd.DataFrame(by_run).mean()

        columns = {entry: mean_over_runs(entry) for entry in self.table.index}
        frame = pd.DataFrame(columns, index=range(len(self.encoding.classes)))
        named = frame.set_axis(pd.Index(self.encoding.names, name="class"))
        return named.drop([self.encoding.names[label] for label in self.shown.unscored_classes])

    @cached_property
    def trials(self) -> pd.DataFrame:
        columns = ["search", "model", "trial", "status", *Space.RANGES, self.selecting]
        columns += ["epochs", "most_epochs", "seconds", "run", "seed", *self.chosen.searched]
        frame = pd.DataFrame(list(map(self._trial_row, self.trial_records)), columns=columns)
        return frame.sort_values(["search", "trial"], ignore_index=True)

    def _trial_row(self, run: Run) -> dict[str, Any]:
        curve, recipe = self.curves[run.id], run.spec.recipe
        has_score = curve and run.status is not Status.DIVERGED
        return {
            "search": run.search,
            "model": run.spec.name,
            "trial": run.trial,
            "status": run.status.value,
            self.selecting: max(epoch.score for epoch in curve) if has_score else np.nan,
            "epochs": len(curve),
            "most_epochs": recipe.epochs,
            "seconds": float(sum(epoch.seconds for epoch in curve)),
            "run": run.id,
            "seed": run.spec.seed,
            **{name: as_cell(name, getattr(recipe, name)) for name in Space.model_fields},
        }

    @cached_property
    def shared_trials(self) -> pd.DataFrame:
        return self.trials[self.trials.search == self.comparison.search]

    def own_trials(self, entry: str) -> pd.DataFrame:
        return self.trials[self.trials.search == self.entries[entry].search]

    def chosen_trial(self, entry: str) -> pd.Series | None:
        """Of its own search. Where a second seed decided, that need not be the one with the highest score."""
        trials, settings = self.own_trials(entry), self.chosen.by_entry.get(entry)
        if settings and self.entries[entry].tuning is Tuning.SHORT:
            trials = trials[trials.lr == settings["lr"]].head(1)
        return self.best_trial(trials)

    def best_trial(self, trials: pd.DataFrame) -> pd.Series | None:
        complete = trials[trials.status == Status.COMPLETE]
        return complete.loc[complete[self.selecting].idxmax()] if len(complete) else None
