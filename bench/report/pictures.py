"""Charts of classes and of predictions. Each returns None when there is nothing to draw."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from bench import metrics
from bench.data.masks import colour_table
from bench.report.results import Results
from bench.report.style import WIDTH, colour, figure, shortened
from bench.report.verdict import recommended
from bench.scoring import Arrays, picture_row

MOST_CLASSES = 30  # in a chart; the table and class_iou.csv have all
MOST_NUMBERED_CELLS = 400
TITLE_HEIGHT = 0.3  # inches


def _heatmap(panel: Axes, values: NDArray, rows: list[str], columns: list[str], hide_below: float = 0) -> None:
    panel.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    panel.set_yticks(range(len(rows)), [shortened(row) for row in rows])
    panel.set_xticks(
        range(len(columns)),
        [shortened(c) for c in columns],
        rotation=30 if len(columns) <= 16 else 60,
        ha="right",
        rotation_mode="anchor",
    )
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(values):
        if not value < hide_below:
            text = "n/a" if np.isnan(value) else f"{value:.2f}"
            shade, size = "white" if value > 0.6 else "black", 8 if len(columns) <= 16 else 6
            panel.text(column, row, text, ha="center", va="center", color=shade, fontsize=size, in_layout=False)


def class_iou(results: Results) -> Figure | None:
    frame = results.class_iou.dropna(how="all")
    if frame.empty:
        return None
    title = "Test IoU by class"
    if len(frame) > MOST_CLASSES:
        title = f"Test IoU of the {MOST_CLASSES} hardest of {len(frame)} classes"
        frame = frame.iloc[np.argsort(frame.max(axis=1).to_numpy(), kind="stable")[:MOST_CLASSES]]
    chart, [[panel]] = figure(1.4 + 0.24 * len(frame))
    _heatmap(panel, frame.to_numpy(), list(frame.index), list(frame.columns))
    if len(frame.columns) <= 5:
        panel.tick_params(axis="x", labelrotation=0)
        for label in panel.get_xticklabels():
            label.set_horizontalalignment("center")
    panel.set_title(title)
    return chart


def confusion(results: Results) -> Figure | None:
    if not (best := recommended(results)):
        return None
    matrix = np.sum([results.confusion(run) for run in results.runs_of(best)], axis=0)[:, :-1]
    wrong = matrix.sum(0) + matrix.sum(1) - 2 * matrix.diagonal()
    occurring = np.flatnonzero(matrix.sum(0) + matrix.sum(1))
    shown = np.sort(occurring[np.argsort(-wrong[occurring], kind="stable")[:MOST_CLASSES]])
    shares = metrics.ratio(matrix, np.broadcast_to(matrix.sum(1, keepdims=True), matrix.shape))[np.ix_(shown, shown)]
    names = [results.encoding.names[index] for index in shown]
    chart, [[panel]] = figure(1.6 + 0.24 * len(names))
    _heatmap(
        panel, np.nan_to_num(shares), names, names, hide_below=0.005 if shares.size <= MOST_NUMBERED_CELLS else 0.05
    )
    which = f", for the {len(shown)} most confused classes" if len(shown) < len(occurring) else ""
    panel.set(title=f"Where {best} puts each true class's pixels{which}", xlabel="Predicted", ylabel="True")
    return chart


def _pictures(results: Results) -> dict[str, Arrays]:
    """Of each model's first seed."""
    return {model: results.store.arrays(results.runs_of(model)[0], "pictures") for model in results.table.index}


def _sheet(
    results: Results, cells: list[list[tuple[NDArray, str, str]]], labels: list[NDArray], titled_rows: bool
) -> Figure:
    """Rows of pictures, each with a title and the colour of its frame, above a legend of the classes that show."""
    seen = np.bincount(np.concatenate([part[part >= 0] for part in labels]), minlength=1)
    classes = [results.encoding.classes[i] for i in sorted(np.argsort(-seen)[:MOST_CLASSES]) if seen[i]]
    columns = max(map(len, cells))
    aspect = min(1.2, max(pixels.shape[0] / pixels.shape[1] for row in cells for pixels, _, _ in row))
    picture, legend = WIDTH / columns * aspect, 0.2 * (2 + len(classes) // 6)
    pitch = picture + (TITLE_HEIGHT + 0.08 if titled_rows else 0.05)
    height = len(cells) * pitch + legend + (0 if titled_rows else TITLE_HEIGHT + 0.08)
    chart = Figure((WIDTH, height), dpi=100)
    for row, pictures in enumerate(cells):
        bottom = legend + (len(cells) - 1 - row) * pitch
        for column, (pixels, title, frame) in enumerate(pictures):
            panel = chart.add_axes(((column + 0.02) / columns, bottom / height, 0.96 / columns, picture / height))
            panel.imshow(pixels, interpolation="nearest")
            panel.set(xticks=[], yticks=[])
            panel.spines[:].set(visible=True, color=frame, linewidth=1.5)
            if titled_rows or row == 0:
                panel.set_title(title, fontsize=8, pad=3)
    patches = [
        Patch(facecolor=np.divide(c.colour, 255), edgecolor="black", label=shortened(c.name, 18)) for c in classes
    ]
    patches.append(Patch(facecolor="black", label="void"))
    chart.legend(handles=patches, loc="lower center", ncols=min(7, len(patches)), fontsize=8, borderpad=0)
    return chart


def predictions(results: Results) -> Figure | None:
    if not (by_model := _pictures(results)):
        return None
    first, palette = next(iter(by_model.values())), colour_table(results.encoding)
    cells, labels = [], []
    for image in first["examples"]:
        row = [(first[f"image{image}"], "Image", "white")]
        for model, pictures in by_model.items():
            title = model if len(model) < 16 or len(by_model) > 6 else "_\n".join(model.rsplit("_", 1))
            row.append((palette[pictures[f"labels{image}"][0]], title, colour(results, model)))
            labels.append(pictures[f"labels{image}"])
        cells.append([*row, (palette[first[f"labels{image}"][1]], "Truth", "white")])
    if len(by_model) <= 6:
        return _sheet(results, cells, labels, titled_rows=False)
    return _sheet(results, [list(row) for row in zip(*cells)], labels, titled_rows=True)  # many models go down the page


def worst(results: Results) -> Figure | None:
    names, cells, labels = results.comparison.dataset["test_names"], [], []
    for model, pictures in _pictures(results).items():
        row = []
        for image, miou in zip(pictures["worst"], pictures["worst_miou"]):
            title = f"{model}, mIoU {miou:.2f}\n{shortened(names[image], 48)}"
            row.append((picture_row(pictures, image, results.encoding), title, colour(results, model)))
            labels.append(pictures[f"labels{image}"])
        cells.append(row)
    return _sheet(results, cells, labels, titled_rows=True) if cells else None
