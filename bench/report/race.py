"""What a race's report has of its own: the verdict's opening, the table of candidates, and scores against time."""

from itertools import accumulate

import pandas as pd
from matplotlib.figure import Figure

from bench.core.durations import spelt
from bench.core.errors import counted
from bench.core.spec import Epoch
from bench.report.results import Results, val_column
from bench.report.style import GREY, colour, figure
from bench.report.text import code, duration, escaped, number, table
from bench.store.records import CONVERGED, Run, Status, Turn
from bench.tasks.base import Metric

NOT_FAIR = (
    "**A race is no fair comparison of architectures.** Each had one seed, no tuning, a size of its own, and more time "
    "the better it did."
)


def runs(results: Results) -> list[Run]:
    return results.store.runs(family=[entry.family for entry in results.entries.values()])


def standings(results: Results) -> pd.DataFrame:
    """A row for each candidate, ended or not, with the best on validation first."""
    rows, project = [], results.store.project
    for run in runs(results):
        curve = results.store.curve(run.id)
        row = {"model": run.spec.name, "size": run.spec.layout, "outcome": _outcome(run), "epochs": run.progress}
        row["seconds"] = sum(epoch.seconds for epoch in curve)
        row["checkpoint"] = project.stored_path(project.checkpoint(run.id)) if project.has_checkpoint(run.id) else None
        best = max(curve, key=lambda epoch: epoch.score).metrics if curve else {}
        rows.append(row | {val_column(metric): best.get(metric.key) for metric in results.both_splits})
    scores = list(map(val_column, results.both_splits))
    frame = pd.DataFrame(rows, columns=["model", "size", "outcome", "epochs", "seconds", "checkpoint", *scores])
    frame = frame.astype(dict.fromkeys(scores, float)).set_index("model")
    return frame.sort_values(results.selecting, ascending=False, kind="stable")


def _outcome(run: Run) -> str:
    if run.status in (Status.FAILED, Status.DIVERGED):
        return f"{run.status}: {run.cause}"
    outcome = {Status.COMPLETE: "won", Status.PRUNED: "behind"}.get(run.status, "not finished")
    return f"{outcome}; {run.cause}" if run.cause else outcome


def shown_scores(results: Results) -> list[Metric]:
    """The one that decides comes first."""
    return list(dict.fromkeys([results.shown.selects, results.shown.compares]))


def candidates_table(results: Results) -> str:
    rows = [
        {
            "Candidate": code(str(name)),
            "Size": row["size"],
            **{f"Val {metric.title}": number(row[val_column(metric)]) for metric in shown_scores(results)},
            "Time": duration(row.seconds),
            "Outcome": escaped(row.outcome),
        }
        for name, row in standings(results).iterrows()
    ]
    return table(rows, ["Size", "Outcome"])


def recommendation(results: Results, best: str) -> str:
    spec, budget = results.records[results.runs_of(best)[0]].spec, spelt(results.settings.budget or 0)
    among = f"the best on validation of {len(results.entries)} candidates" if len(results.entries) > 1 else "trained"
    start = (
        ", going on from an earlier race"
        if spec.init
        else ", going on from the checkpoint"
        if spec.starts_trained
        else ""
    )
    return f"**Use {code(best)}** at {spec.layout}, {among} in {budget}{start}."


def outlook(results: Results, best: str) -> list[str]:
    """It follows the test score."""
    has_converged = results.records[results.runs_of(best)[0]].cause == CONVERGED
    ahead = (
        "It stopped improving before the time was up." if has_converged else "A larger `--budget` goes on from here."
    )
    return [*_sampled_test(results), ahead]


def _sampled_test(results: Results) -> list[str]:
    facts = results.comparison.dataset
    scored, whole = len(facts["test_names"]), facts["splits"]["test"]
    sentence = f"That is on a random {scored:,} of the {whole:,} test images; `segbench evaluate` scores them all."
    return [sentence] if scored < whole else []


def unfinished(results: Results) -> list[str]:
    ranked = standings(results).dropna(subset="checkpoint")
    if ranked.empty:
        return ["The race has not ended, and no candidate has a score yet."]
    leader = f"The best so far on validation is {code(str(ranked.index[0]))}, in {escaped(ranked.checkpoint.iloc[0])}."
    return ["**The race has not ended;** repeat its command to carry on.", leader]


def validated_on(results: Results) -> str:
    [first, *_], facts = runs(results), results.comparison.dataset
    assert first.spec.validation_size
    images = counted(first.spec.recipe.validation_images or 0, "tile" if facts["is_tiled"] else "image")
    return "{}, at {}×{} points in each".format(images, *first.spec.validation_size)


def _moments(curve: list[Epoch], turns: list[Turn]) -> list[float]:
    """The seconds into the race at which each epoch ended."""
    moments = []
    for trained in accumulate(epoch.seconds for epoch in curve):
        turn = [turn for turn in turns if turn.after < trained][-1]
        moments.append(turn.started + trained - turn.after)
    return moments


def progress_chart(results: Results) -> Figure | None:
    spending, budget = results.comparison.spending, results.settings.budget
    assert spending and budget
    curves = {run.spec.name: curve for run in runs(results) if (curve := results.store.curve(run.id))}
    if not curves:
        return None
    end = spending.earlier_seconds + budget
    unit, length = ("Seconds", 1) if end <= 300 else ("Minutes", 60) if end <= 18000 else ("Hours", 3600)
    chart, [[panel]] = figure(3.6)
    points = []
    for name in (name for name in results.entries if name in curves):
        moments = _moments(curves[name], [turn for turn in spending.turns if turn.entry == name])
        own = pd.Series([epoch.score for epoch in curves[name]], [moment / length for moment in moments])
        panel.plot(own.index, own, "o-", color=colour(results, name), markersize=4, linewidth=0.8, label=name, zorder=3)
        points.append(own)
    best = pd.concat(points).sort_index().cummax()
    panel.step([*best.index, end / length], [*best, best.max()], where="post", color=GREY, label="best so far")
    panel.set(
        xlim=(0, end / length), xlabel=f"{unit} from the start", ylabel=f"Validation {results.shown.selects.title}"
    )
    panel.grid()
    chart.legend(loc="outside right upper")
    return chart
