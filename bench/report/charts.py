"""Charts of scores, curves, costs and searches. Each returns None when there is nothing to draw."""

import math
import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bench.report.results import Results, val_column
from bench.report.style import GREY, colour, figure, log_axis, shortened
from bench.report.verdict import recommended

FATES = {"complete": "o", "pruned": "x", "diverged": "v", "failed": "s"}


def summary(results: Results) -> Figure | None:
    table = results.trained
    if table.empty:
        return None
    chart, axes = figure(1.6 + 0.5 * len(table), 2, 2, sharey=True)
    mixed = results.complete[["device", "contended"]].dropna().drop_duplicates()
    panels = {
        "train_loss": ("Train loss at the best epoch (lower is better)", ".3f"),
        "train_seconds": ("Training seconds" + (" (mixed devices: see the table)" if len(mixed) > 1 else ""), ",.1f"),
        **{val_column(metric): (f"Validation {metric.title}", ".3f") for metric in results.on_validation},
    }
    for panel, (column, (title, form)) in zip(axes.flat, panels.items()):
        values = table[column].clip(lower=1e-4)
        bars = panel.barh(table.index, values, 0.7, color=[colour(results, model) for model in table.index])
        panel.bar_label(bars, [format(value, form) for value in table[column]], padding=3)
        low = 10 ** math.floor(math.log10(values.min() / 1.3))
        log_axis(panel, "x", low, values.max() * (values.max() / low) ** 0.16)
        panel.set_title(title)
        panel.grid(axis="x")
    axes[0, 0].invert_yaxis()
    chart.supxlabel("Log scales; means over seeds", fontsize=8, color=GREY)
    return chart


def curves(results: Results) -> Figure | None:
    models = [model for model in results.entries if (results.history.model == model).any()]
    if not models:
        return None
    columns = min(len(models), 5 if len(models) <= 5 else 4)
    blocks = -(-len(models) // columns)
    chart, axes = figure(3.9 * blocks, 2 * blocks, columns)
    history = results.history
    losses = history[["train_loss", "val_loss"]].stack()
    first, second = results.on_validation
    panels = (
        ("train_loss", "val_loss", "Loss: train —, val ┄"),
        (val_column(first), val_column(second), textwrap.fill(f"Val: {first.title} —, {second.title} ┄", 24)),
    )
    for panel in axes.flat:
        panel.set_visible(False)
    for index, model in enumerate(models):
        for row, (solid, dashed, label) in enumerate(panels):
            panel = axes[2 * (index // columns) + row, index % columns]
            for _, run in history[history.model == model].groupby("run"):
                marker = "o" if len(run) == 1 else None
                panel.plot(run.epoch, run[solid], color=colour(results, model), linewidth=1.3, marker=marker)
                panel.plot(run.epoch, run[dashed], ":", color=colour(results, model), linewidth=1.3, marker=marker)
            top = 1 if row else max(1e-3, min(losses.max(), 3 * history.train_loss.quantile(0.95))) * 1.05
            panel.set(visible=True, ylim=(0, top), xlabel="Epoch" if row else "")
            panel.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
            panel.yaxis.set_major_locator(MaxNLocator(4))
            panel.set_title("" if row else shortened(model), fontsize=9)
            panel.set_ylabel("" if index % columns else label)
            panel.tick_params(labelleft=index % columns == 0)
            panel.grid()
    return chart


def differences(results: Results) -> Figure | None:
    best = recommended(results)
    gaps = {other: results.differences.get((other, best or "")) for other in results.table.index}
    drawn = {other: gap for other, gap in gaps.items() if gap and math.isfinite(gap.margin)}
    if not drawn:
        return None
    chart, [[panel]] = figure(0.9 + 0.32 * len(drawn))
    for other, gap in drawn.items():
        panel.errorbar(gap.value, other, xerr=gap.margin, fmt="o", capsize=3, color=colour(results, other))
    panel.axvline(0, color=colour(results, best or ""))
    label = f"Test {results.shown.compares.title} minus that of {best}"
    if not all(gap.covers_seeds for gap in drawn.values()):
        label += " (a bar for one seed leaves out the luck of training)"
    panel.set(ylim=(len(drawn) - 0.5, -0.5), xlabel=label)
    panel.grid(axis="x")
    return chart


def pareto(results: Results) -> Figure | None:
    table = results.table.dropna(subset=["latency_seconds", results.comparing])
    if len(table) < 2:
        return None
    one_device = table.latency_device.nunique() == 1
    price = (1000 * table.latency_seconds if one_device else table.flops / 1e9).clip(lower=1e-3).sort_values()
    score = table[results.comparing][price.index]
    front = score[score >= score.cummax()]
    chart, [[panel]] = figure(max(3.6, 0.3 * len(table)))
    panel.step(price[front.index], front, where="post", color=GREY, linewidth=1, linestyle="--", label="Pareto front")
    for index, model in enumerate(table.index):
        low, high = results.intervals[model]
        spread = [[max(0, score[model] - low)], [max(0, high - score[model])]]
        marker = "osD^vP"[index % 6]
        panel.errorbar(price[model], score[model], spread, fmt=marker, color=colour(results, model), label=model, lw=1)
    log_axis(panel, "x", price.min() / 1.5, price.max() * 1.5)
    unit = "Latency for one image, ms" if one_device else "GFLOP for one image (latencies are from different devices)"
    panel.set(xlabel=unit, ylabel=f"Test {results.shown.compares.title}")
    panel.grid()
    chart.legend(loc="outside right upper")
    return chart


def _scatter_trials(
    results: Results, panel: Axes, trials: pd.DataFrame, x: str, shade: str, chosen: pd.Series | None
) -> None:
    for status, same in trials.groupby("status"):
        panel.scatter(
            same[x], same[results.selecting].fillna(0), 24, shade, marker=FATES[status], label=status, clip_on=False
        )
    if x != "trial":
        log_axis(panel, "x", trials[x].min() / 1.6, trials[x].max() * 1.6)
    if chosen is not None:
        score = chosen[results.selecting]
        panel.scatter(chosen[x], score, 130, "none", edgecolors="black", label="chosen", clip_on=False)
    panel.grid()


def search(results: Results) -> Figure | None:
    trials = results.shared_trials
    if trials.empty:
        return None
    chart, [panels] = figure(3, 1, 3, sharey=True)
    for panel, (x, label) in zip(
        panels, {"trial": "Trial", "lr": "Learning rate", "weight_decay": "Weight decay"}.items()
    ):
        _scatter_trials(results, panel, trials, x, GREY, results.best_trial(trials))
        panel.set_xlabel(label)
    best_so_far = trials[results.selecting].where(trials.status == "complete").cummax().ffill()
    panels[0].step(trials.trial, best_so_far, where="post", color="black", linewidth=1, label="best so far")
    panels[0].xaxis.set_major_locator(MaxNLocator(6, integer=True))
    panels[0].set_ylabel(f"Validation {results.shown.selects.title}")
    chart.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return chart


def rates(results: Results) -> Figure | None:
    own = {model: trials for model in results.entries if len(trials := results.own_trials(model))}
    if not own:
        return None
    columns = min(len(own), 3)
    chart, axes = figure(0.4 + 1.9 * -(-len(own) // columns), -(-len(own) // columns), columns, sharey=True)
    shared = results.best_trial(results.shared_trials)
    for panel, (model, trials) in zip(axes.flat, own.items()):
        _scatter_trials(results, panel, trials, "lr", colour(results, model), results.chosen_trial(model))
        if shared is not None:
            panel.axvline(shared.lr, color=GREY, linewidth=1, linestyle="--")
        panel.set_title(model)
    for panel in axes.flat[len(own) :]:
        panel.set_visible(False)
    axes[0, 0].set_ylim(0, 1.15 * np.nanmax([0.01, *(t[results.selecting].max() for t in own.values())]))
    chart.supxlabel("Learning rate. ● complete, × pruned, ▼ diverged, ○ chosen, ┄ the shared rate", fontsize=9)
    chart.supylabel(f"Validation {results.shown.selects.title}", fontsize=9)
    return chart
