"""Scores without the background, which is easy and so flatters any mean that includes it."""

from dataclasses import replace

from bench.core.spec import Encoding
from bench.data.classfile import is_background
from bench.tasks.base import Shown
from bench.tasks.semantic import metrics


def background_of(encoding: Encoding) -> int | None:
    """The class of that name, or else the first of two."""
    for index, name in enumerate(encoding.names):
        if is_background(name):
            return index
    return 0 if len(encoding.classes) == 2 else None


def shown(encoding: Encoding) -> Shown:
    marks = "Orange marks the wrong pixels."
    if background_of(encoding) is not None:
        marks = "Blue marks what the model took for background, and orange its other wrong pixels."
    return replace(_metrics(encoding), on_mistakes=marks)


def _metrics(encoding: Encoding) -> Shown:
    background = background_of(encoding)
    if background is None:
        return Shown(metrics.DICE, metrics.MAIN)
    if len(encoding.classes) > 2:
        mean_iou = replace(metrics.FOREGROUND_IOU, title="foreground mIoU")
        note = f"Foreground scores are means over the classes other than “{encoding.names[background]}”."
        return Shown(metrics.DICE, metrics.MAIN, (metrics.FOREGROUND_DICE, mean_iou), (mean_iou,), note)
    mean_dice, name = replace(metrics.DICE, title="mean Dice"), encoding.names[1 - background]
    note = "Mean Dice and mIoU include the background." + f" The foreground is “{name}”." * (name != "foreground")
    return Shown(mean_dice, metrics.FOREGROUND, (mean_dice, metrics.MIOU), (metrics.FOREGROUND_DICE,), note)
