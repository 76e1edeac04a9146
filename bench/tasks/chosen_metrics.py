"""What a report shows once the study has had its say on the metric that selects and the one that compares."""

from collections.abc import Sequence
from dataclasses import replace

from bench.core.errors import InputError
from bench.core.spec import Encoding, Study
from bench.tasks import TASKS
from bench.tasks.base import Metric, Shown


def shown_for(study: Study, encoding: Encoding) -> Shown:
    """Raises InputError for a metric that this task or dataset lacks."""
    task = TASKS[study.task]
    shown = task.shown(encoding)
    usual = (*shown.leading, *shown.beside)
    if key := study.recipe.select_by:
        metric = _named(key, "recipe.select_by", task.may_select_by(encoding), usual)
        shown = replace(shown, selects=metric, beside=shown.beside + (metric,) * (metric not in usual))
    if (key := study.compare_by) and key != shown.compares.key:
        metric = _named(key, "compare_by", task.may_compare_by(encoding), usual)
        in_verdict = tuple(other for other in (shown.compares, *shown.in_verdict) if other.key != key)
        shown = replace(shown, compared_instead=metric, in_verdict=in_verdict)
    return shown


def _named(key: str, setting: str, choices: Sequence[Metric], usual: Sequence[Metric]) -> Metric:
    """Under the title that it already has in the report, if it has one."""
    if key not in (keys := [metric.key for metric in choices]):
        raise InputError(f"{setting} cannot be '{key}' for this task and data. Choose from: {', '.join(keys)}.")
    return next(metric for metric in (*usual, *choices) if metric.key == key)
