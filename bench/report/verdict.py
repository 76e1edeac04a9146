"""The few sentences that open the report."""

import math
from collections import defaultdict

from bench.core.errors import counted
from bench.report import race, shortcomings
from bench.report.results import Results, test_column
from bench.report.settings import BASE_MODEL, as_markdown, title_of
from bench.report.text import code, escaped, listed

FEW_IMAGES = 10
MOST_CLASSES_NAMED = 6


def recommended(results: Results) -> str | None:
    """The best on validation of those that learnt something. A model with a failed seed comes last."""
    useful = results.trained.drop(shortcomings.no_better_than_baseline(results), errors="ignore")
    reliable = useful[useful.unfinished == 0]
    return next(iter(reliable.index if len(reliable) else useful.index), None)


def verdict(results: Results) -> list[str]:
    if results.trained.empty and results.settings.race:
        return race.unfinished(results)
    if results.trained.empty:
        return ["No model has finished training, so there is no verdict."]
    if (best := recommended(results)) is None:
        more = "Give it a larger `--budget`" if results.settings.budget else "Train for more epochs or at a larger size"
        return [
            f"**No model can be recommended**{_within_budget(results)}: none did better than {_baseline(results)}.",
            f"{more}, and look at the labels with `segbench check`.",
        ]
    opening, closing = (race.recommendation, race.outlook) if results.settings.race else (_recommendation, _rivals)
    return [
        opening(results, best),
        _test_score(results, best),
        *closing(results, best),
        *_classes_never_found(results, best),
        *_few_images(results.test_groups),
    ]


def _baseline(results: Results) -> str:
    return escaped(results.baseline.doing)


def _quoted(class_name: str) -> str:
    return f"“{escaped(class_name)}”"


def _are(names: list[str]) -> str:
    return f"{listed([code(name) for name in names])} {'is' if len(names) == 1 else 'are'}"


def _within_budget(results: Results) -> str:
    budgets = set(shortcomings.still_improving(results).values())
    if not budgets:
        return ""
    return f" at a budget of {counted(min(budgets), 'epoch')}" if len(budgets) == 1 else " at these budgets of epochs"


def _recommendation(results: Results, best: str) -> str:
    table = results.table
    why = "the only model so far" if len(table) == 1 else "the best on validation"
    ahead = table.index[: table.index.get_loc(best)]
    if len(ahead):
        conditions = {"finished every seed" if table.unfinished[name] else "learnt something" for name in ahead}
        why += f" of those that {listed(sorted(conditions))}"
    shown = {name: value for name, value in results.chosen.shown(best).items() if (name, value) != (BASE_MODEL, best)}
    settings = [f"{title_of(name)} {as_markdown(name, value)}" for name, value in shown.items()]
    return f"**Use {code(best)}**{_within_budget(results)}, {why}, with {listed(settings)}."


def _test_score(results: Results, best: str) -> str:
    row = results.table.loc[best]
    if math.isnan(row[results.comparing]):
        return f"The test split holds nothing to measure its {results.shown.compares.title} on."
    interval = " (95% interval {:.3f} to {:.3f})".format(*results.intervals[best]) if results.test_groups > 1 else ""
    sentence = f"Its test {results.shown.compares.title} is **{row[results.comparing]:.3f}**{interval}"
    others = [f"its {metric.title} {row[test_column(metric)]:.3f}" for metric in results.shown.in_verdict]
    return f"{sentence}, and {listed(others)}." if others else f"{sentence}."


def _rivals(results: Results, best: str) -> list[str]:
    useless = shortcomings.no_better_than_baseline(results)
    gaps = {other: results.differences.get((best, other)) for other in results.table.index.drop([best, *useless])}
    judged = {other: gap for other, gap in gaps.items() if gap and gap.covers_seeds}
    worse = [other for other, gap in judged.items() if gap.low > 0]
    better = [other for other, gap in judged.items() if gap.high < 0]
    tied = [other for other in judged if other not in worse + better]
    sentences = []
    if worse and len(worse) == len(results.table) - 1:
        sentences.append("It beats every other model: no interval of the differences reaches zero.")
    elif worse:
        sentences.append(f"{_are(worse)} worse.")
    if tied:
        sentences.append(f"{listed([code(other) for other in tied])} cannot be told apart from it.")
        sentences += _cheapest(results, best, tied)
    if better:
        sentences.append(f"{listed([code(other) for other in better])} scored clearly higher on the test split.")
    if useless:
        sentences.append(f"{_are(useless)} no better than {_baseline(results)}.")
    if unjudged := [other for other in gaps if other not in judged]:
        whom = listed([code(other) for other in unjudged]) if judged else "any other model"
        sentences.append(
            f"With one seed, its difference from {whom} may be the luck of training; `--seeds 3` would tell."
        )
    elif results.table.runs[best] == 1:
        sentences.append("With one seed, the interval leaves out the luck of training; `--seeds 3` covers it.")
    return sentences


def _cheapest(results: Results, best: str, tied: list[str]) -> list[str]:
    timed = results.table.loc[[best, *tied]].dropna(subset="latency_seconds")
    if len(timed) < 2:
        return []
    # Latencies from different devices cannot be compared, but operations can.
    by_latency = timed.latency_device.nunique() == 1
    cheapest = timed["latency_seconds" if by_latency else "flops"].idxmin()
    price = timed.loc[cheapest]
    amount = f"{1000 * price.latency_seconds:.1f} ms" if by_latency else f"{price.flops / 1e9:.1f} GFLOP"
    loss = results.differences.get((best, cheapest))
    risk = f", though it may be up to {min(loss.high, 1):.3f} worse" if loss and math.isfinite(loss.high) else ""
    return [f"The cheapest of these to run is {code(cheapest)}, at {amount} an image{risk}."]


def _classes_never_found(results: Results, best: str) -> list[str]:
    """Models that miss the same classes share a sentence, and the recommended one's comes first."""
    others = results.table.index.drop([best, *shortcomings.no_better_than_baseline(results)])
    by_classes: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in (best, *others):
        if missed := shortcomings.never_found(results, name):
            by_classes[tuple(missed)].append(code(name))
    sentences = []
    for classes, models in by_classes.items():
        named = [_quoted(name) for name in classes[:MOST_CLASSES_NAMED]]
        if more := len(classes) - len(named):
            named.append(counted(more, "more class", "more classes"))
        sentences.append(f"{listed(models)} never {'finds' if len(models) == 1 else 'find'} {listed(named, 'or')}.")
    return sentences


def _few_images(groups: int) -> list[str]:
    if groups == 1:
        return ["The test split holds one image or group of related images, too few for any interval."]
    if groups < FEW_IMAGES:
        return [f"The test split holds only {groups} independent images or groups, so the intervals are rough."]
    return []
