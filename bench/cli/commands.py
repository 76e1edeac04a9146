"""Each command: one call to the Python interface, and its result printed on standard output."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.api import datasets, studies
from bench.api import models as model_api
from bench.cli import show
from bench.core.errors import RunError, counted
from bench.core.files import readable_size

if TYPE_CHECKING:
    from bench.study.clean import Leftover


def _parsed(settings: list[str]) -> dict[str, Any]:
    from bench.study.file import parse_setting

    return dict(map(parse_setting, settings))


def study(plan: bool, settings: list[str], **options: Any) -> None:
    if plan:
        show.plan(studies.plan_study(settings=_parsed(settings), **options))
        return
    comparison = studies.run_study(settings=_parsed(settings), **options)
    show.comparison(comparison)
    if comparison.failures:
        raise RunError("Not everything finished; repeat the command to retry.\n  " + "\n  ".join(comparison.failures))


def check(as_json: bool, settings: list[str], **options: Any) -> None:
    from bench.data.dataset import BadFiles

    try:
        found = datasets.check(settings=_parsed(settings), **options)
    except BadFiles as error:
        if as_json:
            empty = {"pairs": 0, "splits": {}, "classes": [], "ignored_pixels": 0, "duplicates": []}
            show.as_json(empty | {"problems": error.problems})
        raise
    (show.as_json if as_json else show.dataset)(found)
    if found["problems"]:
        raise BadFiles(Path(options["data"]), found["problems"])


def report(**options: Any) -> None:
    comparison = studies.load_results(**options)
    comparison.write_report()
    show.comparison(comparison)


def dashboard(**options: Any) -> None:
    studies.serve_dashboard(**options, announce=lambda url: print(f"Dashboard at {url} (Ctrl-C stops it)", flush=True))


def status(**options: Any) -> None:
    show.status(studies.status(**options))


def clean(yes: bool, **options: Any) -> None:
    def confirm(found: list[Leftover]) -> bool:
        if not found:
            print("There is nothing to clean.")
            return False
        show.leftovers(found)
        if yes or (sys.stdin.isatty() and input("Delete these? [y/N] ").strip().lower() in ("y", "yes")):
            return True
        print("Nothing was deleted. Pass --yes to delete without being asked.")
        return False

    if freed := studies.clean(confirm, **options):
        print(f"Freed {readable_size(freed)}. Scores and curves stay in the database.")


def models(study: str | None, encoders: str | None) -> None:
    if encoders is not None:
        print("\n".join(model_api.list_encoders(encoders)))
        return
    show.table(["Model", "What it is"], model_api.list_models(study).items(), text_columns=2)
    print("A [model.NAME] table in a study file adds your own module:function, or one of smp's architectures:")
    print(f"  {', '.join(model_api.list_architectures())}")
    print("on any encoder that `segbench models --encoders [TEXT]` lists.")


def predict(checkpoint: str, others: list[str], out: str, **options: Any) -> None:
    written = model_api.predict_files([checkpoint, *others], out=out, **options)
    print(f"Wrote {counted(len(written.masks), 'mask')} to {out}")
    for note in written.notes:
        show.say(note)
    if written.unreadable:
        raise RunError(f"Skipped {counted(len(written.unreadable), 'image')}:\n  " + "\n  ".join(written.unreadable))


def score(as_json: bool, settings: list[str], **options: Any) -> None:
    scores = datasets.score_masks(settings=_parsed(settings), **options)
    (show.as_json if as_json else show.scores)(scores)


def evaluate(as_json: bool, settings: list[str], **options: Any) -> None:
    (show.as_json if as_json else show.scores)(model_api.evaluate(settings=_parsed(settings), **options))


def export(out: str, **options: Any) -> None:
    exported = model_api.export_model(out=out, **options)
    size = "any size" if not exported.fixed_size else "{}×{} only, as its layers need".format(*exported.fixed_size)
    print(f"Wrote {out}, for images of {size}.")
    if exported.weights_file:
        print(f"Its weights are too large for one ONNX file, so keep {exported.weights_file.name} beside it.")
    print(f"Under onnxruntime its scores differ from PyTorch's by at most {exported.difference:.1e} of the largest.")
    if exported.has_objects:
        print("It gives maps for each pixel. docs/objects.md says how to group them into objects.")


_ALL: tuple[Callable[..., None], ...] = (
    study,
    check,
    report,
    dashboard,
    status,
    clean,
    models,
    predict,
    score,
    evaluate,
    export,
)
BY_NAME = {command.__name__: command for command in _ALL}
