"""Assemble the report's files: markdown with its charts, the same as one HTML page, and the CSV files."""

import base64
import json
import textwrap
import warnings
from collections import defaultdict
from typing import Any

import jinja2
import matplotlib
from markdown_it import MarkdownIt

from bench.report import charts, pictures, style, tables, text
from bench.report.results import Results
from bench.report.verdict import recommended, verdict

CHARTS = (
    *(charts.summary, charts.differences, charts.pareto, charts.curves, charts.search, charts.rates),
    *(pictures.class_iou, pictures.confusion, pictures.predictions, pictures.worst),
)


def render(results: Results) -> dict[str, bytes]:
    files = {}
    with matplotlib.rc_context(style.SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables spell every name
        for draw in CHARTS:
            if chart := draw(results):
                files[f"{draw.__name__}.png"] = style.png(chart)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bench.report"),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"escaped": text.escaped, "fenced": text.fenced}
    markdown = templates.get_template("report.md.j2").render(_content(results), charts=files)
    page = templates.get_template("page.html.j2").render(title=results.comparison.label, body=_html(markdown, files))
    return files | {
        "results.csv": text.csv(results.runs),
        "history.csv": text.csv(results.history),
        "trials.csv": text.csv(results.trials),
        "class_iou.csv": text.csv(results.class_iou.reset_index()),
        "report.html": page.encode(errors="replace"),
        "README.md": markdown.encode(errors="replace"),
    }


def _content(results: Results) -> dict[str, Any]:
    best, marks = recommended(results), tables.TimeMarks(results)
    versions = defaultdict(set)
    for run in results.records.values():
        for name, version in (run.environment or {}).items():
            versions[name].add(version)
    planned = sum(e.seeds * (1 if e.tuning == "outside" else results.settings.folds) for e in results.entries.values())
    settings = results.settings.model_dump(mode="json", include={"recipe", "search"})
    settings["recipe"] = {
        name: value for name, value in settings["recipe"].items() if name not in ("lr", "weight_decay")
    }
    settings["data"] = results.settings.data.model_dump(mode="json", exclude_defaults=True, exclude={"path"})
    return {
        "comparison": results.comparison,
        "data": results.comparison.dataset,
        "study": results.settings,
        "best": best,
        "verdict": verdict(results),
        "caveats": tables.caveats(results),
        "runs_left": max(0, planned - len(results.runs)),
        "main_table": tables.main_table(results, marks),
        "times": marks.legend,
        "failures": tables.failures(results),
        "differences": tables.differences(results, best) if best else "",
        "pretraining": tables.pretraining(results),
        "costs": tables.costs(results, marks),
        "class_iou": tables.class_iou(results),
        "search_notes": tables.search_notes(results),
        "own_rates": tables.own_rates(results),
        "settings": "\n".join(f"{name}: {_spelt(keys)}" for name, keys in settings.items() if keys),
        "versions": ", ".join(f"{name} {' and '.join(sorted(seen))}" for name, seen in versions.items()),
    }


def _spelt(settings: dict[str, Any]) -> str:
    pairs = (f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in settings.items() if value != [])
    return textwrap.fill(", ".join(pairs), 100, subsequent_indent="    ", break_long_words=False)


def _html(markdown: str, files: dict[str, bytes]) -> str:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(markdown)
    for token in tokens:
        for child in token.children or ():
            if child.type == "image":
                child.attrSet(
                    "src", "data:image/png;base64," + base64.b64encode(files[str(child.attrs["src"])]).decode()
                )
    return parser.renderer.render(tokens, parser.options, {})
