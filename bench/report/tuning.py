"""What the report says of the searches: their budgets, their choices and how sure those are."""

import math

import pandas as pd

from bench.core.errors import counted
from bench.core.spec import Space
from bench.report.results import Results
from bench.report.settings import as_markdown, title_of
from bench.report.text import code, duration, listed, number, table
from bench.store.records import Budget, EntryRecord, Status, Tuning

EDGE = 0.05  # of a searched range, on its log scale
UNTUNED = {
    Tuning.SHARED: "the fast model's best settings (`--shared-params`)",
    Tuning.FIXED: "a learning rate given by hand, with no search",
}


def _searched_entries(results: Results) -> list[EntryRecord]:
    return [
        entry
        for entry in results.entries.values()
        if entry.family and entry.tuning not in (Tuning.FIXED, Tuning.OUTSIDE)
    ]


def budgets_differ(results: Results) -> bool:
    return len({entry.budget for entry in _searched_entries(results)}) > 1


def _spelt(budget: Budget) -> str:
    searches = {"shared": (budget.shared_trials, budget.shared_epochs), "own": (budget.own_trials, budget.own_epochs)}
    return ", ".join(f"{trials}×{epochs} {kind}" for kind, (trials, epochs) in searches.items() if trials) or "none"


def settings_table(results: Results) -> str:
    rows = []
    for name in results.trained.index:
        row = {"Model": code(name)}
        for key, value in results.chosen.shown(name).items():
            row[title_of(key).capitalize()] = as_markdown(key, value)
        rows.append(row | {"Tuning, trials×epochs": _spelt(results.entries[name].budget)})
    return table(rows)


def caveats(results: Results) -> list[str]:
    """Tuning that limits the fairness of the comparison."""
    found = []
    if budgets_differ(results):
        found.append("The models were tuned on different budgets, which favours those with more; see their settings.")
    for tuning, meaning in UNTUNED.items():
        if names := [code(name) for name, entry in results.entries.items() if entry.tuning is tuning]:
            who = "Every model" if len(names) == len(results.entries) else listed(names)
            found.append(f"{who} used {meaning}, which can suit one architecture far better than another.")
    return found


def _edge(value: float, low: float, high: float) -> str | None:
    place = math.log(value / low) / math.log(high / low) if high > low else 0.5
    return "lower" if place <= EDGE else "upper" if place >= 1 - EDGE else None


def search_notes(results: Results) -> list[str]:
    notes, trials = [], results.shared_trials
    if (best := results.best_trial(trials)) is not None:
        fates = listed([f"{count} {status}" for status, count in trials.status.value_counts().items()])
        recipe = next(run.spec.recipe for run in results.trial_records if run.id == best.run)
        names = (*Space.RANGES, *results.chosen.searched)
        settings = listed([f"{title_of(name)} {as_markdown(name, getattr(recipe, name))}" for name in names])
        notes.append(
            f"The search on {code(best.model)} ran {counted(len(trials), 'trial')} ({fates}). The best had "
            f"{settings}, with validation {results.shown.selects.title} {best[results.selecting]:.3f}."
        )
        for name in Space.RANGES:
            if side := _edge(best[name], *getattr(results.settings.search, name)):
                notes.append(f"**The best `{name}` is at its range's {side} edge**; widen `search.{name}`.")
    if len(results.trials):
        pruned = results.trials[results.trials.status == Status.PRUNED]
        saved, most = (pruned.most_epochs - pruned.epochs).sum(), results.trials.most_epochs.sum()
        searching, training = results.trials.seconds.sum(), results.runs.train_seconds.sum()
        notes.append(
            f"Pruning saved {saved} of {most} epochs over all searches. They took {duration(searching)}, and the "
            f"benchmark runs {duration(training)}."
        )
    return notes


def own_rates(results: Results) -> str:
    rows, shared = [], results.best_trial(results.shared_trials)
    for name, entry in results.entries.items():
        trials = results.own_trials(name)
        if (best := results.chosen_trial(name)) is None:
            continue
        at_shared_rate = trials[:0] if shared is None else trials[(trials.lr / shared.lr - 1).abs() < 1e-6]
        tried = (trials.lr.min(), trials.lr.max()) if entry.tuning is Tuning.SHORT else results.settings.search.lr
        side = _edge(best.lr, *tried)
        rows.append(
            {
                "Model": code(name),
                "Trials": len(trials),
                "Own rate": f"{best.lr:.2g}" + (f" (**{side} edge**)" if side else ""),
                "Rates tried": f"{trials.lr.min():.2g} to {trials.lr.max():.2g}",
                f"Val {results.shown.selects.title}": number(best[results.selecting]),
                "Gain over the shared rate": _gain(results, best, at_shared_rate.iloc[0])
                if len(at_shared_rate)
                else "n/a",
            }
        )
    return table(rows)


def _gain(results: Results, best: pd.Series, shared: pd.Series) -> str:
    """At the epoch that both trials reached, since a pruned one had less time to improve."""
    if pd.isna(shared[results.selecting]):
        return f"it {shared.status}"
    own = max(epoch.score for epoch in results.curves[best.run][: shared.epochs])
    when = f" at epoch {shared.epochs}" if shared.status == Status.PRUNED else ""
    return number(own - shared[results.selecting], "+.3f") + when
