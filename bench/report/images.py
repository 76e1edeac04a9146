"""The scores of single test images: their table, their means, and the images whose labels look wrong."""

import numpy as np
import pandas as pd

from bench.report import shortcomings
from bench.report.results import Results
from bench.report.text import code, escaped, number, table

MOST_ROWS = 1_000_000  # beyond that, images.csv leaves out the rows of classes that neither side has
MOST_ROWS_SHOWN, MOST_DOUBTS = 30, 10


def every_score(results: Results) -> pd.DataFrame:
    """A row for each run, test image and class."""
    facts, classes = results.comparison.dataset, results.encoding.names
    images = len(facts["test_names"])
    is_too_long = len(results.tests) * images * len(classes) > MOST_ROWS
    frames = []
    for run_id, test in results.tests.items():
        if not (scores := results.task.image_scores(test, results.encoding)):
            break
        spec = results.records[run_id].spec
        frame = pd.DataFrame(
            {"model": spec.name, "seed": spec.seed, "fold": spec.fold}
            | {"image": np.repeat(np.array(facts["test_names"], object), len(classes))}
            | {"group": np.repeat(facts["test_groups"], len(classes)), "class": classes * images}
            | {column: values.ravel().round(6) for column, values in scores.items()}
            | {"run": run_id}
        )
        frames.append(frame[frame.dice.notna()] if is_too_long else frame)
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def means_by_model(results: Results) -> str:
    """Over the classes, without a background."""
    rows = []
    for name in results.table.index:
        by_run = [results.task.image_means(results.tests[run], results.encoding) for run in results.runs_of(name)]
        if by_run[0]:
            means = pd.DataFrame(by_run).mean()
            rows.append({"Model": code(name), **{str(title): _cell(title, mean) for title, mean in means.items()}})
    columns = dict.fromkeys(title for row in rows for title in row)
    return table(dict.fromkeys(columns, "n/a") | row for row in rows)


def means_by_class(results: Results, model: str) -> str:
    by_run = [results.task.image_class_means(results.tests[run], results.encoding) for run in results.runs_of(model)]
    if not by_run[0]:
        return ""
    frame = pd.concat(pd.DataFrame(means) for means in by_run).groupby(level=0).mean().dropna(how="all")
    hardest = frame.nsmallest(MOST_ROWS_SHOWN, frame.columns[0]).sort_index()
    return table(
        {"Class": escaped(results.encoding.names[label])}
        | {title: _cell(title, hardest[title][label]) for title in hardest.columns}
        for label in hardest.index
    )


def _cell(title: object, value: float) -> str:
    return number(value, ".2f" if title == "HD95" and value >= 1 else ".3f")


def ruler(results: Results) -> str:
    return " ".join(dict.fromkeys(escaped(test["ruler"]) for test in results.tests.values() if "ruler" in test))


def labels_to_check(results: Results) -> str | None:
    """None if fewer than two models have learnt something, and empty if they doubt no label."""
    useful = results.table.index.drop(shortcomings.no_better_than_baseline(results))
    tests = [results.tests[results.runs_of(name)[0]] for name in useful]
    if (doubts := results.task.doubted_labels(tests, results.encoding)) is None:
        return None
    names, classes = results.comparison.dataset["test_names"], results.encoding.names
    rows = (
        {
            "Image": escaped(names[doubt.image]),
            "Labelled as": escaped(classes[doubt.labelled]),
            "All models say": escaped(classes[doubt.predicted]),
            "Share of the image": f"{doubt.share:.0%}",
        }
        for doubt in doubts[:MOST_DOUBTS]
    )
    return table(rows, ["Labelled as", "All models say"])
