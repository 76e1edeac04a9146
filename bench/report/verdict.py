"""The few sentences that open the report."""

import math

from bench.core.errors import counted
from bench.report.results import Results
from bench.report.settings import as_markdown, title_of
from bench.report.text import code, listed

FEW_IMAGES = 10


def recommended(results: Results) -> str | None:
    """The best on validation. The test split has no say, and a model with a failed seed comes last."""
    trained = results.trained
    reliable = trained[trained.unfinished == 0]
    return next(iter(reliable.index if len(reliable) else trained.index), None)


def verdict(results: Results) -> list[str]:
    best, table, groups = recommended(results), results.table, results.test_groups
    if best is None:
        return ["No model has finished training, so there is no verdict."]
    interval = " (95% interval {:.3f} to {:.3f})".format(*results.intervals[best]) if groups > 1 else ""
    why = "the only model so far" if len(table) == 1 else "the best on validation"
    if best != table.index[0]:
        why += " of those that finished every seed"
    settings = [f"{title_of(name)} {as_markdown(name, value)}" for name, value in results.chosen.shown(best).items()]
    sentences = [
        f"**Use {code(best)}**, {why}, with {listed(settings)}.",
        f"Its test {results.task.compares.title} is **{table[results.comparing][best]:.3f}**{interval}.",
        *_rivals(results, best),
    ]
    if results.trained.runs.min() == 1:
        sentences.append(
            "With one seed, the intervals cover the choice of test images but not the luck of training, so a "
            "difference may not repeat; `--seeds 3` covers both."
        )
    if groups == 1:
        sentences.append("The test split holds one independent image, too few for any interval.")
    elif groups < FEW_IMAGES:
        sentences.append(
            f"The test split holds only {counted(groups, 'independent image')}, so the intervals are rough."
        )
    return sentences


def _rivals(results: Results, best: str) -> list[str]:
    table = results.table
    gaps = {other: results.differences.get((best, other)) for other in table.index if other != best}
    worse = [other for other, gap in gaps.items() if gap and gap.low > 0]
    better = [other for other, gap in gaps.items() if gap and gap.high < 0]
    tied = [other for other in gaps if other not in worse + better]
    sentences = []
    if gaps and len(worse) == len(gaps):
        sentences.append("It beats every other model: no interval of the differences reaches zero.")
    if tied:
        sentences.append(f"{listed([code(other) for other in tied])} cannot be told apart from it.")
        timed = table.loc[[best, *tied]].dropna(subset="latency_seconds")
        if len(timed) > 1:
            # Latencies from different devices cannot be compared, but operations can.
            by_latency = timed.latency_device.nunique() == 1
            cheapest = timed["latency_seconds" if by_latency else "flops"].idxmin()
            price = timed.loc[cheapest]
            amount = f"{1000 * price.latency_seconds:.1f} ms" if by_latency else f"{price.flops / 1e9:.1f} GFLOP"
            loss = gaps.get(cheapest)
            risk = (
                f", though it may be up to {min(loss.high, 1):.3f} worse" if loss and math.isfinite(loss.high) else ""
            )
            sentences.append(f"The cheapest of these to run is {code(cheapest)}, at {amount} an image{risk}.")
    if worse and len(worse) < len(gaps):
        sentences.append(f"{listed([code(other) for other in worse])} {'is' if len(worse) == 1 else 'are'} worse.")
    if better:
        sentences.append(f"{listed([code(other) for other in better])} scored clearly higher on the test split.")
    return sentences
