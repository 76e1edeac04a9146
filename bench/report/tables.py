"""The report's tables of scores and costs, as markdown."""

import math
from itertools import permutations

import pandas as pd

from bench.core.files import readable_size
from bench.report import shortcomings
from bench.report.results import Results, test_column, val_column
from bench.report.text import code, duration, escaped, listed, number, table
from bench.report.uncertainty import Estimate
from bench.store.records import Status


class TimeMarks:
    """Letters that keep times from different devices, or taken under contention, from passing as comparable."""

    def __init__(self, results: Results) -> None:
        trained = results.complete.dropna(subset="device")
        conditions = trained.device + trained.contended.map({True: ", shared with other workers", False: ""})
        self.training = {model: list(own.unique()) for model, own in conditions.groupby(trained.model)}
        self.latency = {model: [device] for model, device in results.table.latency_device.dropna().items()}
        found = [c for by_model in (self.training, self.latency) for own in by_model.values() for c in own]
        self.letters = {condition: chr(ord("a") + index) for index, condition in enumerate(dict.fromkeys(found))}

    def mark(self, by_model: dict[str, list[str]], model: str) -> str:
        letters = [self.letters[condition] for condition in by_model.get(model, [])]
        return f" ({', '.join(letters)})" if letters and len(self.letters) > 1 else ""

    @property
    def legend(self) -> str:
        if len(self.letters) <= 1:
            return "".join(f"Times are from {escaped(condition)}." for condition in self.letters)
        kinds = "; ".join(f"({letter}) {escaped(condition)}" for condition, letter in self.letters.items())
        return f"**Compare only times with the same letter:** {kinds}."


def main_table(results: Results, marks: TimeMarks) -> str:
    if results.table.empty:
        return ""
    rows = []
    for name, row in results.table.iterrows():
        interval = "{:.3f}–{:.3f}".format(*results.intervals[name]) if results.test_groups > 1 else "n/a"
        rows.append(
            {
                "Model": code(name) + (" (outside)" if results.entries[name].is_outside else ""),
                **_score_cells(results, row, f"**{number(row[results.comparing])}**", interval),
                "Train loss": number(row.train_loss),
                "Best / last epoch": "n/a" if pd.isna(row.epochs) else f"{row.best_epoch:.0f} / {row.epochs:.0f}",
                "Time": duration(row.train_seconds) + marks.mark(marks.training, name),
                "Runs": f"{row.runs} of {row.runs + row.unfinished}" if row.unfinished else row.runs,
            }
        )
    scores = results.baseline_scores
    cells = _score_cells(results, scores, number(scores[results.comparing]), interval="")
    return table([*rows, dict.fromkeys(rows[0], "") | {"Model": escaped(results.baseline.title), **cells}])


def _score_cells(results: Results, scores: pd.Series, compared: str, interval: str) -> dict[str, str]:
    shown = results.shown
    on_validation = shown.leading if shown.selects in shown.leading else (shown.leading[0], shown.selects)
    return {
        f"Test {shown.compares.title}": compared,
        "95% interval": interval,
        **{
            f"Test {m.title}": number(scores[test_column(m)])
            for m in (*shown.leading, *shown.beside)
            if m != shown.compares
        },
        **{f"Val {m.title}": number(scores[val_column(m)]) for m in on_validation},
    }


def _interval(gap: Estimate) -> str:
    return f"{number(gap.low, '+.3f')} to {number(gap.high, '+.3f')}" if math.isfinite(gap.margin) else "n/a"


def _reading(gap: Estimate) -> str:
    if gap.is_real:
        return "better" if gap.value > 0 else "worse"
    return "cannot be told apart" if gap.covers_seeds else "one seed cannot tell"


def differences(results: Results, best: str) -> str:
    gaps = {other: results.differences.get((other, best)) for other in results.table.index}
    return table(
        (
            {
                "Model": code(other),
                f"Test {results.shown.compares.title} difference": number(gap.value, "+.3f"),
                "Interval": _interval(gap),
                "Reading": _reading(gap),
            }
            for other, gap in gaps.items()
            if gap
        ),
        ["Reading"],
    )


def _differ_only_in_pretraining(results: Results, with_weights: str, scratch: str) -> bool:
    first, second = (results.records[results.runs_of(name)[0]].spec for name in (with_weights, scratch))
    are_twins = first.model != second.model and first.model.without_weights == second.model
    same_changes = results.entries[with_weights].changes == results.entries[scratch].changes
    return are_twins and first.data == second.data and same_changes


def pretraining(results: Results) -> list[str]:
    shown, epochs, sentences = results.shown, results.table.epochs_to_converge, []
    for with_weights, scratch in permutations(results.trained.index, 2):
        gap = results.differences.get((with_weights, scratch))
        if not gap or not _differ_only_in_pretraining(results, with_weights, scratch):
            continue
        pair = f"from {code(scratch)} to {code(with_weights)}"
        if not gap.covers_seeds:
            sentences.append(f"One seed cannot show what pretraining changes {pair}.")
            continue
        change = f"{number(gap.value, '+.3f')} ({_interval(gap)})"
        effect = (
            f"Pretraining changed test {shown.compares.title} by {change} {pair}."
            if gap.is_real
            else f"Pretraining made no clear difference to test {shown.compares.title} {pair}: {change}."
        )
        sentences.append(
            f"{effect} The pretrained model came within 5% of its best validation {shown.selects.title} after "
            f"{epochs[with_weights]:.1f} epochs, and the other after {epochs[scratch]:.1f}."
        )
    return sentences


def costs(results: Results, marks: TimeMarks) -> str:
    return table(
        {
            "Model": code(model),
            f"Test {results.shown.compares.title}": number(row[results.comparing]),
            **{metric.title: number(row[test_column(metric)]) for metric in results.task.shown_beside_costs},
            "Parameters": number(row.parameters / 1e6, ".2f") + " M" * pd.notna(row.parameters),
            "GFLOP": number(row.flops / 1e9, ".2f"),
            "Peak training memory": "n/a" if pd.isna(row.peak_bytes) else readable_size(row.peak_bytes),
            "Latency, ms": number(1000 * row.latency_seconds, ".1f") + marks.mark(marks.latency, model),
        }
        for model, row in results.table.iterrows()
    )


def further_scores(results: Results) -> str:
    """A row for each metric, since there can be many."""
    return table(
        {"Test score": m.title, **{code(name): number(score) for name, score in results.table[test_column(m)].items()}}
        for m in results.shown.in_own_table
    )


def class_scores(results: Results) -> str:
    return table(
        {"Class": escaped(name), **{code(model): number(score) for model, score in row.items()}}
        for name, row in results.class_scores.iterrows()
    )


def still_improving(results: Results) -> list[str]:
    if not (rising := list(shortcomings.still_improving(results))):
        return []
    who = "Every model" if len(rising) == len(results.table) > 1 else listed([code(name) for name in rising])
    verb = "were" if 1 < len(rising) < len(results.table) else "was"
    return [f"{who} {verb} still improving when the epochs ran out; more may change the result."]


def failures(results: Results) -> str:
    failed = results.runs[results.runs.status != Status.COMPLETE]
    rows = [
        {"Model": code(run.model), "Seed": run.seed, "Status": run.status, "Cause": escaped(run.cause)}
        for run in failed.itertuples()
    ]
    shown_attempt = {run.key: run.attempt for run in results.records.values()}
    families = [entry.family for entry in results.entries.values()]
    for run in results.store.runs(family=families, status=[Status.FAILED, Status.DIVERGED]):
        if run.attempt > shown_attempt.get(run.key, run.attempt):
            cause = f"{escaped(run.cause)} (in a rerun; the earlier attempt is shown)"
            rows.append({"Model": code(run.spec.name), "Seed": run.spec.seed, "Status": run.status, "Cause": cause})
    return table(rows, ["Status", "Cause"])
