"""The one checkpoint that a study hands over, with its own scores, and whether averaging would do better."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import counted
from bench.core.spec import Refit, RunSpec
from bench.report.results import Results, test_column
from bench.report.text import code, fenced, listed, number, table
from bench.report.verdict import recommended
from bench.store.records import Run, Status

ENSEMBLES = "ensembles"  # among the arrays of the winner's best run
CLEAR_GAIN = 0.002
HasCheckpoint = Callable[[str], bool]
ON_FOLDS = "Folds can be averaged too, but not judged here: each has trained on the others' validation images."


@dataclass(frozen=True)
class Handover:
    run: Run
    checkpoint: Path
    scores: dict[str, float]  # that file's own on the test split, by the columns of the table


def _as_recorded(run_id: str) -> bool:
    """A report is written from the database alone."""
    return True


def winners_runs(results: Results, has_checkpoint: HasCheckpoint = _as_recorded) -> list[Run]:
    """The best on validation first."""
    own = results.complete[results.complete.model == recommended(results)]
    best_first = own.sort_values(results.selecting, ascending=False, kind="stable").run
    return [results.records[run_id] for run_id in best_first if has_checkpoint(run_id)]


def final_spec(results: Results, best: Run) -> RunSpec:
    """The best run once more, up to its best epoch and at the rates that it had."""
    curve = results.curves[best.id]
    last = max(1, max(curve, key=lambda epoch: epoch.score).epoch)
    rates = tuple(epoch.lr for epoch in curve if 1 <= epoch.epoch <= last) or (best.spec.recipe.lr,)
    recipe = best.spec.recipe.model_copy(update={"epochs": len(rates)})
    return best.spec.model_copy(update={"recipe": recipe, "refit": Refit(run=best.id, rates=rates)})


def handover(results: Results, has_checkpoint: HasCheckpoint = _as_recorded) -> Handover | None:
    """The final fit, if there is one. Its test score has no say in that."""
    if not (runs := winners_runs(results, has_checkpoint)):
        return None
    final, project = results.store.latest_attempt(final_spec(results, runs[0])), results.store.project
    run = final if final and final.status is Status.COMPLETE and has_checkpoint(final.id) else runs[0]
    scores = results.task.scores(results.evidence_of(run.id), results.encoding)
    metrics = results.both_splits + results.task.test_metrics
    return Handover(run, project.checkpoint(run.id), {test_column(metric): scores[metric.key] for metric in metrics})


def own_scores(results: Results, given: Handover) -> str:
    """Plain text."""
    metrics = (results.shown.compares, *results.shown.in_verdict)
    return listed([f"test {metric.title} {number(given.scores[test_column(metric)])}" for metric in metrics])


def sentences(results: Results) -> str:
    if not (given := handover(results)):
        return ""
    spec, path = given.run.spec, code(results.store.project.stored_path(given.checkpoint))
    fold = f", fold {spec.fold}" * (results.settings.folds > 1)
    what = f"the recommended model's best run on validation (seed {spec.seed}{fold})"
    if spec.refit:
        epochs = counted(len(spec.refit.rates), "epoch")
        what = f"the final fit: {what}, trained again on the training and validation images together, for its {epochs}"
    return f"{path} is {what}. That file has {own_scores(results, given)}."


def ensembles(results: Results) -> str:
    runs = winners_runs(results)
    if not runs or not len((tried := results.store.arrays(runs[0].id, ENSEMBLES)).get("rows", ())) > 1:
        return ""
    alone, title = tried["rows"][0, 2], results.shown.selects.title
    rows = [
        {
            "Averaged": counted(int(count), "seed") + f", {views:.0f} flipped views" * bool(views > 1),
            f"Val {title}": number(score),
            "Gain": number(score - alone, "+.3f") if count * views > 1 else "",
            "Time to predict": f"{count * views:.0f}×",
        }
        for count, views, score in tried["rows"]
    ]
    # Of those that come close to the best, the cheapest.
    close = [row for row in tried["rows"].tolist() if row[2] > tried["rows"][:, 2].max() - CLEAR_GAIN]
    count, views, score = min(close, key=lambda row: row[0] * row[1])
    advice = "On validation, averaging gains nothing clear over the best run alone."
    if count * views > 1:
        project = results.store.project
        first, *others = (project.stored_path(project.checkpoint(run)) for run in tried["runs"][: int(count)].tolist())
        flips = {1: "", 2: " --flips", 4: " --flips both"}[int(views)]
        command = f"segbench predict {first} IMAGES --out DIR{''.join(f' --with {path}' for path in others)}{flips}"
        advice = f"On validation, averaging gains {score - alone:.3f} for {count * views:.0f} times the work:"
        advice += f"\n\n{fenced(command)}"
    return "\n\n".join([table(rows), advice, *[ON_FOLDS] * (results.settings.folds > 1)])
