"""Print results on standard output."""

import json
import math
import sys
import textwrap
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench.core.errors import counted, some
from bench.core.files import readable_size
from bench.core.lettering import printable

if TYPE_CHECKING:
    from bench.api.comparison import Comparison
    from bench.study.clean import Leftover
    from bench.study.plan import Plan
    from bench.study.status import Standing


def say(text: str, end: str = "\n") -> None:
    print(printable(text), end=end)


def table(headers: Sequence[str], rows: Iterable[Iterable[object]], text_columns: int = 1) -> None:
    columns = [
        Column(name, justify="left" if i < text_columns else "right", overflow="fold") for i, name in enumerate(headers)
    ]
    drawn = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        drawn.add_row(*map(printable, row))
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(drawn)


def as_json(found: dict[str, Any]) -> None:
    print(json.dumps(found, indent=2))


def _score(value: float | None) -> str:
    return "n/a" if value is None or math.isnan(value) else f"{value:.3f}"


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _lower_first(text: str) -> str:
    return text[:1].lower() + text[1:]


def comparison(found: Comparison) -> None:
    titles = found.score_titles
    rows = [(name, *(_score(row[column]) for column in titles), row.runs) for name, row in found.table.iterrows()]
    if (baseline := found.baseline) is not None:
        rows.append((_lower_first(found.baseline_title), *(_score(baseline[column]) for column in titles), ""))
        table(["Model", *(textwrap.fill(title, 10) for title in titles.values()), "Runs"], rows)
    say(("Synthetic demo. " if found.is_demo else "") + found.verdict + "\n")
    if checkpoint := found.best_checkpoint:
        say(f"Checkpoint: {_short(checkpoint)}")
    if found.checkpoint_summary:
        say(f"            {found.checkpoint_summary}")
    say(f"Report:     {_short(found.report)}")
    if found.fair_command:
        say(f"A race is no fair comparison of architectures. This is one:\n  {found.fair_command}")


def plan(found: Plan) -> None:
    def clock(seconds: float) -> timedelta:
        return timedelta(seconds=math.ceil(seconds))

    for note in found.notes:
        say(note)
    if not found.seconds:
        say("Everything is already trained.")
        return
    rows = [
        (item.work.stage.name, item.work.entry.name, item.work.runs, item.work.epochs, clock(item.seconds))
        for item in found.items
    ]
    if rows:
        table(["Stage", "Model", "Runs", "Most epochs", "Most time"], rows, text_columns=2)
    workers = counted(found.workers, "worker")
    say(f"Time: up to {clock(found.seconds)} with {workers}, if nothing is pruned or stops early.")
    say(f"Disk: up to {readable_size(found.disk_bytes)}, of {readable_size(found.free_bytes)} free.")


def dataset(found: dict[str, Any]) -> None:
    splits = ", ".join(f"{count:,} {name}" for name, count in found["splits"].items())
    say(f"{counted(found['pairs'], 'pair')}: {splits}. Working size {'×'.join(map(str, found['working_size']))}.")
    if found["objects"] is not None:
        hint = " To find each one, use --task instance." if found["task"] == "semantic" else ""
        say(
            f"The labels mark {counted(found['objects'], 'object')}, up to {found['most_objects']:,} in an image.{hint}"
        )
    say("\n".join(found["notes"]))
    total = found["ignored_pixels"] + sum(label["pixels"] for label in found["classes"])
    rows = [(c["name"], f"{c['pixels']:,}", f"{c['pixels'] / total:.2%}", f"{c['images']:,}") for c in found["classes"]]
    rows.append(("(void)", f"{found['ignored_pixels']:,}", f"{found['ignored_pixels'] / total:.2%}", ""))
    table(["Class", "Pixels", "Share", "Images"], rows)
    if things := [label for label in found["classes"] if label.get("objects")]:
        sizes = [(c["name"], *(f"{number:,}" for number in (c["objects"], *c["areas"]))) for c in things]
        table(["Class", "Objects", "Least area", "Median area", "Greatest area"], sizes)
    for key, title in (("duplicates", "identical images"), ("near_duplicates", "similar images")):
        if groups := found[key]:
            say(f"{counted(len(groups), 'group')} of {title}, which no split separates:")
            say("".join(f"  {some(group, 3)}\n" for group in groups[:5]) + "  …\n" * (len(groups) > 5), end="")
    for warning in found["warnings"]:
        say(f"Warning: {warning}")
    say(f"Contact sheet: {_short(Path(found['contact_sheet']))}")


def status(standings: list[Standing]) -> None:
    for report in dict.fromkeys(standing.report for standing in standings):
        say(report)
        rows = [
            (s.stage, s.entry, s.done, s.running, s.left, s.failed, s.note) for s in standings if s.report == report
        ]
        table(["Stage", "Model", "Done", "Running", "Left", "Failed", ""], rows, text_columns=2)
    if not standings:
        say("No study has started here.")


def leftovers(found: list[Leftover]) -> None:
    rows = [(_short(leftover.path), leftover.reason, readable_size(leftover.size)) for leftover in found]
    table(["To delete", "Why", "Size"], rows, text_columns=2)


def scores(found: dict[str, Any]) -> None:
    say(" ".join([f"{counted(found['images'], 'image')}.", *found["notes"]]))
    (_class_scores if "iou" in found else _object_scores)(found)


def _object_scores(found: dict[str, Any]) -> None:
    key = "pq" if "pq" in found else "ap"
    table(["Class", key.upper()], [(name, _score(score)) for name, score in found[f"class_{key}"].items()])
    if key == "pq":
        parts = {"All": "", "Things": "_things", "Stuff": "_stuff"}
        rows = [(part, *(_score(found[name + end]) for name in ("pq", "sq", "rq"))) for part, end in parts.items()]
        table(["", "PQ", "SQ", "RQ"], rows)
    means = {"ap": "Mask AP", "ap50": "AP50", "ap75": "AP75", "box_ap": "box AP", "count_error": "count error"}
    say(", ".join(f"{title} {_score(found[name])}" for name, title in means.items()))


def _class_scores(found: dict[str, Any]) -> None:
    table(["Class", "IoU"], [(name, _score(iou)) for name, iou in found["iou"].items()])
    means = {"miou": "mIoU", "dice": "Dice", "pixel_accuracy": "pixel accuracy", "boundary_iou": "boundary IoU"}
    if "foreground_iou" in found:
        say(f"Foreground: IoU {_score(found['foreground_iou'])}, Dice {_score(found['foreground_dice'])}")
        say("With the background: ", end="")
    say(", ".join(f"{title} {_score(found[key])}" for key, title in means.items()))
    by_image = {"image_dice": "Dice", "image_iou": "IoU", "image_precision": "precision", "image_recall": "recall"}
    by_image |= {"nsd": "surface Dice", "hd95": "HD95"}
    say("By image: " + ", ".join(f"{title} {_score(found[key])}" for key, title in by_image.items()))
    say(found["distances"])
    if "roc_auc" in found:
        say(f"Areas under the curves: precision-recall {_score(found['pr_auc'])}, ROC {_score(found['roc_auc'])}")
