"""Assemble the report's files: markdown with its charts, the same as one HTML page, and the CSV files."""

import base64
import json
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from bench.core.durations import spelt
from bench.core.spec import Space
from bench.report import charts, handover, images, pictures, race, style, tables, text, tuning
from bench.report.results import Results
from bench.report.settings import SIZE, as_cell
from bench.report.verdict import recommended, verdict

Place = Callable[[str, bytes], str]  # takes a file's usual name and its content, and returns the name that it gets


def render(results: Results, place: Place) -> None:
    drawn = _draw_charts(results)
    sheets = {
        "results": results.runs,
        "history": results.history,
        "trials": results.trials,
        f"class_{results.task.by_class.key}": results.class_scores.reset_index(),
    }
    if len(by_image := images.every_score(results)):
        sheets["images"] = by_image
    if files := results.comparison.dataset.get("files"):  # which format 1 did not store
        sheets["splits"] = pd.DataFrame(files).convert_dtypes()
    chart_files = {name: place(f"{name}.png", png) for name, png in drawn.items()}
    csv_files = [place(f"{name}.csv", text.csv(frame)) for name, frame in sheets.items()]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bench.report"),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"escaped": text.escaped, "fenced": text.fenced}
    csv_links = text.listed([f"[{name}]({name})" for name in csv_files])
    name, own = ("race", _race_content(results)) if results.settings.race else ("report", _comparison_content(results))
    markdown = templates.get_template(f"{name}.md.j2").render(
        _content(results) | own, charts=chart_files, csv_links=csv_links
    )
    body = _html(markdown, {chart_files[name]: png for name, png in drawn.items()})
    page = templates.get_template("page.html.j2").render(title=results.comparison.label, body=body)
    place("report.html", page.encode(errors="replace"))
    place("README.md", markdown.encode(errors="replace"))


def _draw_charts(results: Results) -> dict[str, bytes]:
    comparing: dict[str, Callable[[Results], Figure | None]] = {
        "summary": charts.summary,
        "differences": charts.differences,
        "pareto": charts.pareto,
        "curves": charts.curves,
        "search": charts.search,
        "rates": charts.rates,
    }
    drawers = ({"race": race.progress_chart} if results.settings.race else comparing) | {
        f"class_{results.task.by_class.key}": pictures.by_class,
        "confusion": pictures.confusion,
        "predictions": pictures.predictions,
        "worst": pictures.worst,
    }
    settings: dict[Any, Any] = style.SETTINGS | {"font.family": style.font_families(results)}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in a file's name
        return {name: style.png(chart) for name, draw in drawers.items() if (chart := draw(results))}


def _content(results: Results) -> dict[str, Any]:
    marks, best = tables.TimeMarks(results), recommended(results)
    return {
        "best": best,
        "comparison": results.comparison,
        "data": results.comparison.dataset,
        "study": results.settings,
        "task": results.task,
        "shown": results.shown,
        "notable": results.chosen.notable,
        "verdict": verdict(results),
        "main_table": tables.main_table(results, marks),
        "times": marks.legend,
        "further_scores": tables.further_scores(results),
        "class_scores": tables.class_scores(results),
        "image_means": images.means_by_model(results),
        "image_class_means": images.means_by_class(results, best) if best and len(results.encoding.classes) > 2 else "",
        "ruler": images.ruler(results),
        "labels_to_check": images.labels_to_check(results),
        "handover": handover.sentences(results),
        "ensembles": handover.ensembles(results),
        "stand_ins": style.stand_ins(results),
        "settings": _settings(results),
        "versions": _versions(results),
    }


def _comparison_content(results: Results) -> dict[str, Any]:
    best, spending = recommended(results), results.comparison.spending
    planned = sum(entry.planned_runs(results.settings) for entry in results.entries.values())
    cuts = [text.escaped(note) for note in spending.notes] if spending else []
    return {
        "one_seed": not all(gap.covers_seeds for gap in results.differences.values()),
        "caveats": cuts + tables.still_improving(results) + tuning.caveats(results),
        "runs_left": max(0, planned - len(results.runs)),
        "settings_table": tuning.settings_table(results),
        "failures": tables.failures(results),
        "differences": tables.differences(results, best) if best else "",
        "pretraining": tables.pretraining(results),
        "costs": tables.costs(results, tables.TimeMarks(results)),
        "search_notes": tuning.search_notes(results),
        "own_rates": tuning.own_rates(results),
        "budgets_differ": tuning.budgets_differ(results),
    }


def _race_content(results: Results) -> dict[str, Any]:
    return {
        "budget": spelt(results.settings.budget or 0),
        "candidates": race.candidates_table(results),
        "validated_on": race.validated_on(results),
        "not_fair": race.NOT_FAIR,
    }


def _settings(results: Results) -> str:
    """What all entries share, and then what each was given or chose, in full precision."""
    study, chosen = results.settings, results.chosen
    shared = {
        "recipe": study.recipe.model_dump(mode="json", exclude={*Space.RANGES, *chosen.notable}),
        "search": study.search.model_dump(mode="json"),
        "data": study.data.model_dump(mode="json", exclude_defaults=True, exclude={"path"}),
    }
    if study.race:
        del shared["search"]
    lines = [f"{name}: {_spelt(keys)}" for name, keys in shared.items() if keys]
    for entry in chosen.by_entry:
        own = {name: as_cell(name, value) if name == SIZE else value for name, value in chosen.shown(entry).items()}
        lines.append(f"{entry}: {_spelt(own)}")
    return "\n".join(lines)


def _spelt(settings: dict[str, Any]) -> str:
    pairs = (
        f"{key}={json.dumps(value, separators=(',', ':'))}"
        for key, value in settings.items()
        if value not in ([], None)
    )
    return textwrap.fill(", ".join(pairs), 100, subsequent_indent="    ", break_long_words=False)


def _versions(results: Results) -> str:
    versions = defaultdict(set)
    for run in results.records.values():
        for name, version in (run.environment or {}).items():
            versions[name].add(version)
    return ", ".join(f"{name} {' and '.join(sorted(seen))}" for name, seen in versions.items())


def _html(markdown: str, images: dict[str, bytes]) -> str:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(markdown)
    for token in tokens:
        for child in token.children or ():
            if child.type == "image":
                content = base64.b64encode(images[str(child.attrs["src"])]).decode()
                child.attrSet("src", f"data:image/png;base64,{content}")
    return parser.renderer.render(tokens, parser.options, {})
