"""The report's tables and notes, as markdown."""

import math
from itertools import permutations

import pandas as pd

from bench.errors import counted
from bench.files import readable_size
from bench.report.results import Results, best_trial
from bench.report.text import code, duration, escaped, listed, number, table
from bench.report.uncertainty import Estimate

EDGE = 0.05  # of a searched range, on its log scale
TUNING = {"shared": "the fast model's best settings", "fixed": "settings given by hand, with no search"}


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
    has_interval = len(set(results.comparison.dataset["test_groups"])) > 1
    return table(
        {
            "Model": code(model) + (" (outside)" if results.entries[model].tuning == "outside" else ""),
            "Test mIoU": f"**{number(row.test_miou)}**",
            "95% interval": f"{row.test_miou_low:.3f}–{row.test_miou_high:.3f}" if has_interval else "n/a",
            "Test Dice": number(row.test_dice),
            "Val Dice": number(row.val_dice),
            "Val mIoU": number(row.val_miou),
            "Train loss": number(row.train_loss),
            "Best / last epoch": "n/a" if pd.isna(row.epochs) else f"{row.best_epoch:.0f} / {row.epochs:.0f}",
            "Time": duration(row.train_seconds) + marks.mark(marks.training, model),
            "Runs": f"{row.runs} of {row.runs + row.unfinished}" if row.unfinished else row.runs,
        }
        for model, row in results.table.iterrows()
    )


def _interval(gap: Estimate) -> str:
    return f"{number(gap.low, '+.3f')} to {number(gap.high, '+.3f')}" if math.isfinite(gap.margin) else "n/a"


def differences(results: Results, best: str) -> str:
    gaps = {other: results.differences.get((other, best)) for other in results.table.index}
    return table(
        (
            {
                "Model": code(other),
                "Test mIoU difference": number(gap.value, "+.3f"),
                "Interval": _interval(gap),
                "Reading": ("better" if gap.value > 0 else "worse") if gap.excludes_zero else "cannot be told apart",
            }
            for other, gap in gaps.items()
            if gap
        ),
        ["Reading"],
    )


def pretraining(results: Results) -> list[str]:
    specs = {model: results.records[results.runs_of(model)[0]].spec["model"] for model in results.table.index}
    sentences = []
    for with_weights, scratch in permutations(specs, 2):
        twins = specs[with_weights]["pretrained"] and specs[with_weights] | {"pretrained": False} == specs[scratch]
        if twins and (gap := results.differences.get((with_weights, scratch))):
            epochs = results.table.epochs_to_converge
            sentences.append(
                f"Pretraining changed test mIoU by {number(gap.value, '+.3f')} ({_interval(gap)}) from {code(scratch)} "
                f"to {code(with_weights)}. The pretrained model came within 5% of its best validation Dice after "
                f"{epochs[with_weights]:.1f} epochs, and the other after {epochs[scratch]:.1f}."
            )
    return sentences


def costs(results: Results, marks: TimeMarks) -> str:
    return table(
        {
            "Model": code(model),
            "Test mIoU": number(row.test_miou),
            "Boundary IoU": number(row.test_boundary_iou),
            "Parameters": number(row.parameters / 1e6, ".2f") + " M" * pd.notna(row.parameters),
            "GFLOP": number(row.flops / 1e9, ".2f"),
            "Peak training memory": "n/a" if pd.isna(row.peak_bytes) else readable_size(row.peak_bytes),
            "Latency, ms": number(1000 * row.latency_seconds, ".1f") + marks.mark(marks.latency, model),
        }
        for model, row in results.table.iterrows()
    )


def class_iou(results: Results) -> str:
    return table(
        {"Class": escaped(name), **{code(model): number(iou) for model, iou in row.items()}}
        for name, row in results.class_iou.iterrows()
    )


def _edge(value: float, low: float, high: float) -> str | None:
    place = math.log(value / low) / math.log(high / low) if high > low else 0.5
    return "lower" if place <= EDGE else "upper" if place >= 1 - EDGE else None


def search_notes(results: Results) -> list[str]:
    notes, trials = [], results.shared_trials
    if (best := best_trial(trials)) is not None:
        fates = listed([f"{count} {status}" for status, count in trials.status.value_counts().items()])
        notes.append(
            f"The search on {code(best.model)} ran {counted(len(trials), 'trial')} ({fates}). The best had "
            f"learning rate {best.lr:.2g} and weight decay {best.weight_decay:.2g}, with validation Dice "
            f"{best.val_dice:.3f}."
        )
        for name in ("lr", "weight_decay"):
            if side := _edge(best[name], *getattr(results.settings.search, name)):
                notes.append(f"**The best `{name}` is at its range's {side} edge**; widen `search.{name}`.")
    if len(results.trials):
        pruned = results.trials[results.trials.status == "pruned"]
        saved, most = (pruned.most_epochs - pruned.epochs).sum(), results.trials.most_epochs.sum()
        searching, training = results.trials.seconds.sum(), results.runs.train_seconds.sum()
        notes.append(
            f"Pruning saved {saved} of {most} epochs over all searches. They took {duration(searching)}, and the "
            f"benchmark runs {duration(training)}."
        )
    return notes


def caveats(results: Results) -> list[str]:
    """What limits the fairness of the comparison."""
    caveats, most = [], results.settings.recipe.epochs
    if rising := [code(model) for model, epoch in results.table.best_epoch.items() if epoch > 0.9 * most]:
        who = "Every model" if len(rising) == len(results.table) > 1 else listed(rising)
        caveats.append(
            f"{who} peaked at the end of the budget of {counted(most, 'epoch')}; more may change the result."
        )
    for tuning, meaning in TUNING.items():
        if models := [code(model) for model, entry in results.entries.items() if entry.tuning == tuning]:
            who = "Every model" if len(models) == len(results.entries) else listed(models)
            shared = " (`--shared-params`)" if tuning == "shared" else ""
            caveats.append(f"{who} used {meaning}{shared}, which can suit one architecture far better than another.")
    return caveats


def own_rates(results: Results) -> str:
    rows, shared = [], best_trial(results.shared_trials)
    for model, entry in results.entries.items():
        trials = results.own_trials(model)
        if (best := best_trial(trials)) is None:
            continue
        at_shared = trials[((trials.lr / shared.lr - 1).abs() < 1e-6)] if shared is not None else trials[:0]
        gain = "n/a"
        if len(at_shared):
            gain = _gain(results, best, at_shared.iloc[0])
        tried = (trials.lr.min(), trials.lr.max()) if entry.tuning == "short" else results.settings.search.lr
        side = _edge(best.lr, *tried)
        rows.append(
            {
                "Model": code(model),
                "Own rate": f"{best.lr:.2g}" + (f" (**{side} edge**)" if side else ""),
                "Rates tried": f"{trials.lr.min():.1g} to {trials.lr.max():.1g}",
                "Val Dice": number(best.val_dice),
                "Gain over the shared rate": gain,
            }
        )
    return table(rows)


def _gain(results: Results, best: pd.Series, shared: pd.Series) -> str:
    """At the epoch that both trials reached, since a pruned one had less time to improve."""
    if pd.isna(shared.val_dice):
        return f"it {shared.status}"
    own = max(epoch.val_dice for epoch in results.store.epochs([best.run])[: shared.epochs])
    return number(own - shared.val_dice, "+.3f") + (f" at epoch {shared.epochs}" if shared.status == "pruned" else "")


def failures(results: Results) -> str:
    failed = results.runs[results.runs.status != "complete"]
    rows = [
        {"Model": code(r.model), "Seed": r.seed, "Status": r.status, "Cause": escaped(r.cause)}
        for r in failed.itertuples()
    ]
    for run in results.store.runs(
        family=[entry.family for entry in results.entries.values()], status=["failed", "diverged"]
    ):
        newer = any(kept.key == run.key and kept.attempt < run.attempt for kept in results.records.values())
        if newer:
            cause = f"{escaped(run.cause)} (in a rerun; the earlier attempt is shown)"
            rows.append(
                {"Model": code(run.spec["name"]), "Seed": run.spec["seed"], "Status": run.status, "Cause": cause}
            )
    return table(rows, ["Status", "Cause"])
