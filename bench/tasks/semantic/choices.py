"""The metrics that a study may select and compare by, in place of the usual ones."""

from bench.core.spec import Encoding
from bench.tasks.base import Metric
from bench.tasks.semantic import by_image, metrics
from bench.tasks.semantic.foreground import background_of


def may_select_by(encoding: Encoding) -> tuple[Metric, ...]:
    foreground = metrics.FOREGROUND if background_of(encoding) is not None else ()
    return *metrics.MAIN, *foreground, by_image.DICE


def may_compare_by(encoding: Encoding) -> tuple[Metric, ...]:
    return *may_select_by(encoding), by_image.IOU, by_image.NSD
