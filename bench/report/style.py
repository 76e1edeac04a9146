"""What all charts share: colours, type, and turning a figure into a PNG."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from bench.core.lettering import USUAL_FAMILY, font_for, printable
from bench.report.results import Results

WIDTH = 9.6  # inches; at 100 dots an inch, about the width of a page on GitHub
# From the Okabe-Ito and Paul Tol schemes, which stay distinct under colour blindness. Marks are labelled as well.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9"),
    *("#332288", "#999933", "#882255", "#44AA99", "#000000", "#999999"),
)
GREY = "#555555"
SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a class named $x$ stays text
    "axes.formatter.use_mathtext": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
}


def colour(results: Results, entry: str) -> str:
    return COLOURS[list(results.entries).index(entry) % len(COLOURS)]


def figure(height: float, rows: int = 1, columns: int = 1, **shared: Any) -> tuple[Figure, NDArray]:
    chart = Figure((WIDTH, height), dpi=100, layout="constrained")
    return chart, np.asarray(chart.subplots(rows, columns, squeeze=False, **shared))


def log_axis(axes: Axes, which: str, low: float, high: float) -> None:
    """A log scale with plain labels, since the usual ones are mathtext."""
    steps = (1,) if high / low > 100 else (1, 3) if high / low > 30 else (1, 2, 5) if high / low > 5 else range(1, 10)
    decades = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))) + 1)
    ticks = [tick for decade in decades for step in steps if low <= (tick := step * 10.0**decade) <= high]
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.minorticks_off()


def font_families(results: Results) -> list[str]:
    """The usual one, and those that the names need. matplotlib takes each character from the first that has it."""
    names = [*results.entries, *results.encoding.names, *results.comparison.dataset["test_names"]]
    fonts = (font_for(printable(name)) for name in names if not name.isascii())
    return list(dict.fromkeys([USUAL_FAMILY, *(font.family for font in fonts if font)]))


def stand_ins(results: Results) -> dict[str, str]:
    """What charts call the classes whose names no installed font can show."""
    numbered = enumerate(results.encoding.names, 1)
    return {name: f"class {n}" for n, name in numbered if not name.isascii() and not font_for(printable(name))}


def shortened(text: str, most: int = 28) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def png(chart: Figure) -> bytes:
    buffer = io.BytesIO()
    chart.savefig(buffer, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 4})
    return buffer.getvalue()
