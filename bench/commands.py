"""Each command: one call to the Python interface, and its result printed on standard output."""

import json as json_module
import math
import sys
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench import api
from bench.errors import RunError, counted, some
from bench.files import readable_size

if TYPE_CHECKING:
    from bench.housekeeping import Leftover


def _table(headers: str, rows: Iterable[Iterable[object]], text_columns: int = 1) -> None:
    names = headers.split("|")
    columns = [
        Column(name, justify="left" if i < text_columns else "right", overflow="fold") for i, name in enumerate(names)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(table)


def _score(value: float | None) -> str:
    return "n/a" if value is None or math.isnan(value) else f"{value:.3f}"


def _settings(written: list[str]) -> dict[str, Any]:
    from bench.studyfile import parse_setting

    return dict(map(parse_setting, written))


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _show(comparison: api.Comparison) -> None:
    rows = [
        (model, *map(_score, (row.val_dice, row.val_miou, row.test_dice, row.test_miou)), row.runs)
        for model, row in comparison.table.iterrows()
    ]
    if rows:
        _table("Model|Val Dice|Val mIoU|Test Dice|Test mIoU|Runs", rows)
    print(("Synthetic demo. " if comparison.is_demo else "") + comparison.verdict + "\n")
    if checkpoint := comparison.best_checkpoint:
        print(f"Checkpoint: {_short(checkpoint)}")
    print(f"Report:     {_short(comparison.report)}")


def study(plan: bool, set: list[str], **options: Any) -> None:
    if plan:
        _show_plan(api.plan_study(settings=_settings(set), **options))
        return
    comparison = api.run_study(settings=_settings(set), **options)
    _show(comparison)
    if comparison.failures:
        raise RunError("Not everything finished; repeat the command to retry.\n  " + "\n  ".join(comparison.failures))


def _show_plan(plan: dict[str, Any]) -> None:
    def clock(seconds: float) -> timedelta:
        return timedelta(seconds=math.ceil(seconds))

    if not plan["work"]:
        print("Everything is already trained.")
        return
    rows = [
        (item["stage"], item["model"], item["runs"], item["epochs"], clock(item["seconds"])) for item in plan["work"]
    ]
    _table("Stage|Model|Runs|Most epochs|Most time", rows, text_columns=2)
    print(
        f"Time: up to {clock(plan['seconds'])} with {counted(plan['workers'], 'worker')}, "
        "if nothing is pruned or stops early."
    )
    print(f"Disk: up to {readable_size(plan['disk_bytes'])}, of {readable_size(plan['free_bytes'])} free.")


def check(json: bool, set: list[str], **options: Any) -> None:
    from bench.data.dataset import BadFiles

    try:
        found = api.check(settings=_settings(set), **options)
    except BadFiles as error:
        if json:
            empty = {"pairs": 0, "splits": {}, "classes": [], "ignored_pixels": 0, "duplicates": []}
            print(json_module.dumps(empty | {"problems": error.problems}, indent=2))
        raise
    if json:
        print(json_module.dumps(found, indent=2))
    else:
        _show_dataset(found)
    if found["problems"]:
        raise BadFiles(Path(options["data"]), found["problems"])


def _show_dataset(found: dict[str, Any]) -> None:
    splits = ", ".join(f"{count:,} {name}" for name, count in found["splits"].items())
    print(f"{counted(found['pairs'], 'pair')}: {splits}. Working size {'×'.join(map(str, found['working_size']))}.")
    print("\n".join(found["notes"]))
    total = found["ignored_pixels"] + sum(label["pixels"] for label in found["classes"])
    rows = [(c["name"], f"{c['pixels']:,}", f"{c['pixels'] / total:.2%}", f"{c['images']:,}") for c in found["classes"]]
    rows.append(("(void)", f"{found['ignored_pixels']:,}", f"{found['ignored_pixels'] / total:.2%}", ""))
    _table("Class|Pixels|Share|Images", rows)
    for key, title in (("duplicates", "identical images"), ("near_duplicates", "similar images")):
        if groups := found[key]:
            print(f"{counted(len(groups), 'group')} of {title}, which no split separates:")
            print("".join(f"  {some(group, 3)}\n" for group in groups[:5]) + "  …\n" * (len(groups) > 5), end="")
    for warning in found["warnings"]:
        print(f"Warning: {warning}")
    print(f"Contact sheet: {_short(Path(found['contact_sheet']))}")


def report(**options: Any) -> None:
    comparison = api.load_results(**options)
    comparison.write_report()
    _show(comparison)


def dashboard(**options: Any) -> None:
    api.serve_dashboard(**options, announce=lambda url: print(f"Dashboard at {url} (Ctrl-C stops it)", flush=True))


def status(**options: Any) -> None:
    rows = api.status(**options)
    for label in dict.fromkeys(row["report"] for row in rows):
        print(label)
        own = [list(row.values())[1:] for row in rows if row["report"] == label]
        _table("Stage|Model|Done|Running|Left|Failed|", own, text_columns=2)
    if not rows:
        print("No study has started here.")


def clean(yes: bool, **options: Any) -> None:
    def confirm(found: list["Leftover"]) -> bool:
        if not found:
            print("There is nothing to clean.")
            return False
        _table("To delete|Why|Size", [(_short(f.path), f.reason, readable_size(f.size)) for f in found], text_columns=2)
        if yes or (sys.stdin.isatty() and input("Delete these? [y/N] ").strip().lower() in ("y", "yes")):
            return True
        print("Nothing was deleted. Pass --yes to delete without being asked.")
        return False

    if freed := api.clean(confirm, **options):
        print(f"Freed {readable_size(freed)}. Scores and curves stay in the database.")


def models(study: str | None, encoders: str | None) -> None:
    if encoders is not None:
        print("\n".join(api.list_encoders(encoders)))
        return
    _table("Model|What it is", api.list_models(study).items(), text_columns=2)
    print("A [model.NAME] table in a study file adds your own module:function, or one of smp's architectures:")
    print(f"  {', '.join(api.list_architectures())}")
    print("on any encoder that `segbench models --encoders [TEXT]` lists.")


def predict(checkpoint: str, out: str, **options: Any) -> None:
    written = api.predict_files(checkpoint, out=out, **options)
    print(f"Wrote {counted(len(written.masks), 'mask')} to {out}")
    if written.unreadable:
        raise RunError(f"Skipped {counted(len(written.unreadable), 'image')}:\n  " + "\n  ".join(written.unreadable))


def score(json: bool, set: list[str], **options: Any) -> None:
    scores = api.score_masks(settings=_settings(set), **options)
    if json:
        print(json_module.dumps(scores, indent=2))
        return
    print(" ".join([f"{counted(scores['images'], 'image')}.", *scores["notes"]]))
    _table("Class|IoU", [(name, _score(iou)) for name, iou in scores["iou"].items()])
    titles = {"miou": "mIoU", "dice": "Dice", "pixel_accuracy": "pixel accuracy", "boundary_iou": "boundary IoU"}
    print(", ".join(f"{title} {_score(scores[key])}" for key, title in titles.items()))


def export(out: str, **options: Any) -> None:
    exported = api.export_model(out=out, **options)
    size = "any size" if not exported.fixed_size else "{}×{} only, as its layers need".format(*exported.fixed_size)
    print(f"Wrote {out}, for images of {size}.")
    print(f"Under onnxruntime its scores differ from PyTorch's by at most {exported.difference:.1e} of the largest.")
