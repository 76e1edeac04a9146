"""Charts of classes and of predictions. Each returns None when there is nothing to draw."""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from bench.core.spec import VOID
from bench.report.results import Results
from bench.report.style import WIDTH, colour, figure, shortened, stand_ins
from bench.report.verdict import recommended
from bench.tasks.pictures import Picture, Pictures

MOST_WORST = 10
MOST_CLASSES = 30  # in a chart; the table and its CSV file have all
MOST_NUMBERED_CELLS = 400
TITLE_HEIGHT = 0.3  # inches


def _legible(results: Results, classes: Iterable[str]) -> list[str]:
    instead = stand_ins(results)
    return [instead.get(name, name) for name in classes]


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


def by_class(results: Results) -> Figure | None:
    frame, metric = results.class_scores.dropna(how="all"), results.task.by_class.title
    if frame.empty:
        return None
    title = f"Test {metric} by class"
    if len(frame) > MOST_CLASSES:
        title = f"Test {metric} of the {MOST_CLASSES} hardest of {len(frame)} classes"
        frame = frame.iloc[np.argsort(frame.max(axis=1).to_numpy(), kind="stable")[:MOST_CLASSES]]
    chart, [[panel]] = figure(1.4 + 0.24 * len(frame))
    _heatmap(panel, frame.to_numpy(), _legible(results, frame.index), list(frame.columns))
    if len(frame.columns) <= 5:
        panel.tick_params(axis="x", labelrotation=0)
        for label in panel.get_xticklabels():
            label.set_horizontalalignment("center")
    panel.set_title(title)
    return chart


def confusion(results: Results) -> Figure | None:
    if not (best := recommended(results)):
        return None
    if not (by_run := [found for found in map(results.confusion, results.runs_of(best)) if found is not None]):
        return None
    matrix = np.sum(by_run, axis=0)
    wrong = matrix.sum(0) + matrix.sum(1) - 2 * matrix.diagonal()
    occurring = np.flatnonzero(matrix.sum(0) + matrix.sum(1))
    shown = np.sort(occurring[np.argsort(-wrong[occurring], kind="stable")[:MOST_CLASSES]])
    shares = (matrix / matrix.sum(1, keepdims=True).clip(min=1))[np.ix_(shown, shown)]
    names = _legible(results, (results.encoding.names[index] for index in shown))
    chart, [[panel]] = figure(1.6 + 0.24 * len(names))
    _heatmap(panel, shares, names, names, hide_below=0.005 if shares.size <= MOST_NUMBERED_CELLS else 0.05)
    which = f", for the {len(shown)} most confused classes" if len(shown) < len(occurring) else ""
    panel.set(title=f"Where {best} puts each true class's pixels{which}", xlabel="Predicted", ylabel="True")
    return chart


class Cell(NamedTuple):
    pixels: NDArray
    title: str
    frame: str = "white"


def _pictures(results: Results) -> dict[str, Pictures]:
    """Of each entry's first seed."""
    return {entry: results.pictures(results.runs_of(entry)[0]) for entry in results.table.index}


def _sheet(
    results: Results, cells: list[list[Cell]], shown: list[Picture], titled_rows: bool, dpi: int = 100
) -> Figure:
    """Rows of pictures above a legend of the classes that show."""
    labels = [part for picture in shown for part in (picture.predicted, picture.truth)]
    order = {name: place for place, name in enumerate(results.encoding.names)}
    most_important = list(results.task.legend(labels, results.encoding).items())[:MOST_CLASSES]
    classes = sorted(most_important, key=lambda item: order.get(item[0], len(order)))
    columns = max(map(len, cells))
    aspect = min(1.2, max(cell.pixels.shape[0] / cell.pixels.shape[1] for row in cells for cell in row))
    picture, legend = WIDTH / columns * aspect, 0.2 * (2 + len(classes) // 6)
    pitch = picture + (TITLE_HEIGHT + 0.08 if titled_rows else 0.05)
    height = len(cells) * pitch + legend + (0 if titled_rows else TITLE_HEIGHT + 0.08)
    chart = Figure((WIDTH, height), dpi=dpi)
    for row, row_cells in enumerate(cells):
        bottom = legend + (len(cells) - 1 - row) * pitch
        for column, cell in enumerate(row_cells):
            panel = chart.add_axes(((column + 0.02) / columns, bottom / height, 0.96 / columns, picture / height))
            panel.imshow(cell.pixels, interpolation="nearest")
            panel.set(xticks=[], yticks=[])
            panel.spines[:].set(visible=True, color=cell.frame, linewidth=1.5)
            if titled_rows or row == 0:
                panel.set_title(cell.title, fontsize=8, pad=3)
    patches = [
        Patch(facecolor="#{:02x}{:02x}{:02x}".format(*rgb), edgecolor="black", label=shortened(name, 18))
        for name, rgb in zip(_legible(results, dict(classes)), dict(classes).values())
    ]
    if results.task.has_objects:
        patches.append(Patch(facecolor="black", label="void"))
    elif any((picture.truth == VOID).any() for picture in shown):
        patches.append(Patch(facecolor="#e1e1e1", edgecolor="#969696", hatch="//////", label="void"))
    chart.legend(handles=patches, loc="lower center", ncols=min(7, len(patches)), fontsize=8, borderpad=0)
    return chart


def predictions(results: Results) -> Figure | None:
    if not (by_entry := _pictures(results)):
        return None
    first, few_entries = next(iter(by_entry.values())), len(by_entry) <= 6
    paint = partial(results.task.paint, encoding=results.encoding)
    cells, shown = [], []
    for image in first.examples:
        row = [Cell(first.by_image[image].pixels, "Image")]
        for entry, pictures in by_entry.items():
            title = "_\n".join(entry.rsplit("_", 1)) if few_entries and len(entry) >= 16 else entry
            row.append(Cell(paint(pictures.by_image[image].predicted), title, colour(results, entry)))
            shown.append(pictures.by_image[image])
        cells.append([*row, Cell(paint(first.by_image[image].truth), "Truth")])
    if few_entries:
        return _sheet(results, cells, shown, titled_rows=False)
    return _sheet(results, [list(row) for row in zip(*cells)], shown, titled_rows=True)  # many go down the page


def worst(results: Results) -> Figure | None:
    """A row for each image, so that thin things can be seen."""
    names, cells, shown = results.comparison.dataset["test_names"], [], []
    task, encoding, best = results.task, results.encoding, recommended(results) or next(iter(results.table.index), None)
    for entry, pictures in _pictures(results).items():
        for image, score in islice(pictures.worst.items(), None if entry == best else 1):
            picture, frame = pictures.by_image[image], colour(results, entry)
            cells.append(
                [
                    Cell(task.mistakes(*picture, encoding), shortened(names[image], 48), frame),
                    Cell(task.paint(picture.predicted, encoding), f"{entry}, {task.compares.title} {score:.2f}", frame),
                    Cell(task.paint(picture.truth, encoding), "Truth", frame),
                ]
            )
            shown.append(picture)
    return _sheet(results, cells[:MOST_WORST], shown[:MOST_WORST], titled_rows=True, dpi=150) if cells else None
