"""The Python interface. The command line calls these same functions.

Each imports what it needs when it is called, so that none pays for another's libraries.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.errors import InputError, RunError, counted, some
from bench.project import Project

if TYPE_CHECKING:
    from pandas import DataFrame

    from bench.export import Exported
    from bench.housekeeping import Leftover
    from bench.label_folder import Written
    from bench.pipeline import Pipeline
    from bench.predict import Predictor
    from bench.report.results import Results
    from bench.spec import DataSpec
    from bench.store.records import Row, Store

PathLike = str | Path
Labels = Sequence[str | int] | str | int


@dataclass
class Comparison:
    """A study's results on one dataset. The tables are read from the database on first use."""

    report: Path
    _store: "Store" = field(repr=False)
    _row: "Row" = field(repr=False)
    failures: list[str] = field(default_factory=list)  # of the command that returned it

    @cached_property
    def _results(self) -> "Results":
        from bench.report.results import Results

        return Results(self._store, self._row)

    @property
    def is_demo(self) -> bool:
        return self._row.data_path is None

    @property
    def table(self) -> "DataFrame":
        """A row for each model, the best on validation first."""
        return self._results.table

    @property
    def runs(self) -> "DataFrame":
        return self._results.runs

    @property
    def history(self) -> "DataFrame":
        return self._results.history

    @property
    def trials(self) -> "DataFrame":
        return self._results.trials

    @property
    def class_iou(self) -> "DataFrame":
        return self._results.class_iou

    @property
    def verdict(self) -> str:
        from bench.report.verdict import verdict

        return re.sub(r"\*\*|`", "", " ".join(verdict(self._results)))

    @property
    def best_checkpoint(self) -> Path | None:
        """The recommended model's run that was best on validation."""
        from bench.report.verdict import recommended

        runs = self._results.complete[self._results.complete.model == recommended(self._results)]
        return self._store.project.root / runs.checkpoint[runs.val_dice.idxmax()] if len(runs) else None

    def write_report(self) -> Path:
        from bench.report import write_report

        with _explained(self._store.project):
            return write_report(self._store, self._row.id)


@contextmanager
def _explained(project: Project) -> Iterator[None]:
    """Turn faults of the disk and the database into messages."""
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        from bench.store.database import explain

        if message := explain(error, project):
            raise RunError(message) from None
        raise


def _resolved(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def _labels(ignore: Labels) -> list[str]:
    """'11,12' is two labels, but '0,0,0' is one colour."""
    written = [str(label) for label in ([ignore] if isinstance(ignore, str | int) else ignore)]
    return [
        part
        for text in written
        for part in (text.split(",") if re.fullmatch(r"\d+,\d+|\d+(,\d+){3,}", text) else [text])
    ]


def _check_device(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device.lower()):
        raise InputError(f"Unknown device '{device}'. Choose auto, cpu, cuda or cuda:N.")
    return device.lower()


@contextmanager
def _pipeline(
    study: PathLike,
    data: PathLike | None = None,
    *,
    out: PathLike = ".",
    models: Sequence[str] | str | None = None,
    rerun: bool = False,
    ignore: Labels = (),
    epochs: int | None = None,
    shared_params: bool = False,
    weights: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    workers: int | None = None,
    ray: str | None = None,
    storage: str | None = None,
    quiet: bool = False,
    **budget: Any,
) -> Iterator["Pipeline"]:
    from bench import studyfile
    from bench.data.dataset import read_dataset
    from bench.data.synthetic import ensure_sample
    from bench.pipeline import DEMO_NOTICE, Pipeline
    from bench.progress import Display
    from bench.session import Session
    from bench.store.database import url_of

    project, display, device = Project.at(out, storage), Display(quiet), _check_device(device)
    url_of(project)
    if project.root.is_file():
        raise InputError(f"--out {out} is a file. Name a folder.")
    if workers is not None and workers < 1:
        raise InputError("--workers must be at least 1.")
    changes = dict(settings or {}) | {SETTING_OF[name]: value for name, value in budget.items() if value is not None}
    changes |= {"search.per_model": "shared"} if shared_params else {}
    paths = {"data.path": data, "weights": weights}
    file = studyfile.find_study(study, project)
    resolved = {key: str(_resolved(path)) for key, path in paths.items() if path is not None}
    loaded = studyfile.load_study(file, changes | resolved, epochs)
    if budget.get("lr") is not None and loaded.spec.search.trials:
        display.say("The search chooses the learning rate, so --lr has no effect. Add --trials 0 to use it.")
    names = [name for name in (models.split(",") if isinstance(models, str) else models or ()) if name.strip()]
    chosen = list(dict.fromkeys(studyfile.model_name(name, loaded.models) for name in names or loaded.spec.models))
    spec = loaded.spec.data.model_copy(update={"ignore": (*loaded.spec.data.ignore, *_labels(ignore))})
    if spec.path and loaded.path(spec.path).is_dir() and project.root.is_relative_to(loaded.path(spec.path)):
        raise InputError(f"{project.root} lies inside the dataset, which segbench never writes to. Pass --out FOLDER.")
    with _explained(project):
        if not spec.path:
            display.say(DEMO_NOTICE)
        with display.bar("Checking", "pairs") as advance:
            dataset = read_dataset(loaded.path(spec.path) if spec.path else ensure_sample(project.cache), spec, advance)
        sizes = ", ".join(f"{count} {split}" for split, count in dataset.split_sizes.items())
        classes = counted(len(dataset.reader.encoding.classes), "class", "classes")
        display.say(f"{dataset.root.name}: {sizes}; {classes}; working size {dataset.size[0]}×{dataset.size[1]}.")
        for line in [*(dataset.notes if spec.path else ()), *(f"Warning: {warning}" for warning in dataset.warnings)]:
            display.say(f"  {line}")
        flags = {"study": study, **paths, "models": ",".join(chosen) if names else None, "epochs": epochs, **budget}
        command = _command(flags, spec.ignore[len(loaded.spec.data.ignore) :], shared_params, settings or {})
        session = Session(project, loaded, dataset, display, device, workers, ray)
        try:
            yield Pipeline(session, chosen, rerun, command, is_demo=not spec.path)
        finally:
            session.close()


SETTING_OF = {
    "trials": "search.trials",
    "seeds": "seeds",
    "lr": "recipe.lr",
    "size": "data.size",
    "batch_size": "recipe.batch_size",
}


def _command(flags: dict[str, Any], ignore: Sequence[str], shared_params: bool, settings: Mapping[str, Any]) -> str:
    """The command line that gives the same results. Where they ran and are stored, a password included, is no part."""
    from bench.studyfile import as_toml

    words = ["segbench"]
    for name, value in flags.items():
        if value is not None:
            text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
            words += [f"--{name.removesuffix('.path').replace('_', '-')}", text]
    words += [word for label in ignore for word in ("--ignore", label)] + ["--shared-params"] * shared_params
    return shlex.join(
        words + [word for key, value in settings.items() for word in ("--set", f"{key}={as_toml(value)}")]
    )


def run_study(
    study: PathLike,
    data: PathLike | None = None,
    *,
    out: PathLike = ".",
    models: Sequence[str] | str | None = None,
    rerun: bool = False,
    ignore: Labels = (),
    trials: int | None = None,
    epochs: int | None = None,
    seeds: int | None = None,
    lr: float | None = None,
    size: tuple[int, int] | str | None = None,
    batch_size: int | None = None,
    shared_params: bool = False,
    weights: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    workers: int | None = None,
    ray: str | None = None,
    storage: str | None = None,
    quiet: bool = False,
) -> Comparison:
    """Tune, train and report, carrying on from wherever an earlier call stopped.

    `settings` holds any other keys of the study file, such as {"recipe.loss": "cross_entropy"}. A run that fails
    raises nothing; it is listed in the result's `failures`.
    """
    with _pipeline(**locals()) as pipeline:
        report, store = pipeline.run(), pipeline.session.store
        row = next(row for row in store.comparisons() if row.id == pipeline.id)
        return Comparison(report, store, row, pipeline.session.failures)


def plan_study(study: PathLike, data: PathLike | None = None, **options: Any) -> dict[str, Any]:
    """The work that `run_study` would do with the same arguments, with upper estimates of time and disk."""
    with _pipeline(study, data, **options) as pipeline:
        return pipeline.estimate()


def _open(out: PathLike, storage: str | None) -> "Store":
    from bench.store.records import Store

    return Store(Project.at(out, storage))


def load_results(
    study: PathLike, data: PathLike | None = None, *, out: PathLike = ".", storage: str | None = None
) -> Comparison:
    """A study's latest comparison, on `data` if that is given. Neither the dataset nor torch is needed."""
    store = _open(out, storage)
    name = Path(study).name.removesuffix(".toml").lower()
    everything = store.comparisons()
    rows = [row for row in everything if name in (row.study.lower(), row.label.lower())]
    if data is not None:
        same_place = [row for row in rows if row.data_path == store.project.stored_path(_resolved(data))]
        rows = same_place or [row for row in rows if row.data_path and Path(row.data_path).name == _resolved(data).name]
    if not rows:
        known = some(list(dict.fromkeys(row.label for row in everything)), 20) or "nothing yet"
        raise InputError(
            f"There are no results of '{study}'{f' on {data}' if data else ''}. The database holds: {known}."
        )
    return Comparison(store.project.reports / rows[0].label / "README.md", store, rows[0])


def _data_spec(ignore: Labels, study: PathLike | None, settings: Mapping[str, Any] | None, out: PathLike) -> "DataSpec":
    from bench import studyfile

    table = studyfile.read_table(studyfile.find_study(study, Project.at(out))) if study else {}
    table = studyfile.merged({"models": ["unet"], "data": table.get("data", {})}, studyfile.nested(settings or {}))
    spec = studyfile.validate(table, str(study or "--set")).data
    return spec.model_copy(update={"ignore": (*spec.ignore, *_labels(ignore))})


def check(
    data: PathLike,
    *,
    ignore: Labels = (),
    study: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    out: PathLike = ".",
    quiet: bool = False,
) -> dict[str, Any]:
    """How a dataset reads, as `check --json` prints it. Bad files are listed under 'problems'."""
    from bench.data.check import summarise, write_contact_sheet
    from bench.data.dataset import read_dataset
    from bench.data.survey import cache_home
    from bench.progress import Display

    root, project = _resolved(data), Project.at(out)
    with _explained(project), Display(quiet).bar("Checking", "pairs") as advance:
        dataset = read_dataset(root, _data_spec(ignore, study, settings, out), advance, strict=False)
        sheet = (cache_home() if project.reports.is_relative_to(root) else project.reports) / f"check-{root.name}.png"
        write_contact_sheet(dataset, sheet)
    return summarise(dataset) | {"contact_sheet": str(sheet)}


def load_model(
    checkpoint: PathLike, *, device: str = "auto", tile: bool = False, trust_code: bool = False
) -> "Predictor":
    """`tile` covers an image with tiles at the training scale, instead of shrinking it to the working size.

    A checkpoint of your own `module:function` is refused unless `trust_code` allows importing that.
    """
    from bench import checkpoint as stored
    from bench import device as hardware
    from bench.predict import Predictor

    chosen = hardware.select(_check_device(device))
    return Predictor(*stored.load_model(_resolved(checkpoint), trust_code), chosen, tile)


def predict_files(
    model: "Predictor | PathLike",
    source: PathLike,
    out: PathLike,
    *,
    overlays: bool = False,
    quiet: bool = False,
    **loading: Any,
) -> "Written":
    """Write a mask for an image, or for each under a folder. `model` is a checkpoint, or what `load_model` returned."""
    from bench.label_folder import plan_outputs, write_masks
    from bench.progress import Display

    targets = plan_outputs(_resolved(source), _resolved(out))
    predictor = load_model(model, **loading) if isinstance(model, str | Path) else model
    with _explained(Project.at(out)), Display(quiet).bar("Predicting", "images") as advance:
        return write_masks(predictor, targets, overlays, advance)


def score_masks(
    predicted: PathLike,
    true: PathLike,
    *,
    ignore: Labels = (),
    study: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The report's scores for a folder of predicted masks, as `score --json` prints them."""
    from bench.score import score_folders

    return score_folders(_resolved(predicted), _resolved(true), _data_spec(ignore, study, settings, "."))


def export_model(checkpoint: PathLike, out: PathLike, *, trust_code: bool = False) -> "Exported":
    """Write ONNX, with preprocessing inside, and check it against PyTorch."""
    from bench import checkpoint as stored
    from bench.export import export_onnx

    if _resolved(out).suffix.lower() != ".onnx" or _resolved(out).is_dir():
        raise InputError(f"--out must name a file that ends in .onnx, not {out}.")
    with _explained(Project.at(".")):
        return export_onnx(*stored.load_model(_resolved(checkpoint), trust_code), _resolved(out))


def status(*, out: PathLike = ".", storage: str | None = None) -> list[dict[str, Any]]:
    from bench import housekeeping

    with _explained(Project.at(out, storage)):
        return housekeeping.status(_open(out, storage))


def clean(confirm: Callable[[list["Leftover"]], bool], *, out: PathLike = ".", storage: str | None = None) -> int:
    """Delete superseded files if `confirm`, which is shown them, agrees. Returns the bytes freed."""
    from bench import housekeeping

    with _explained(Project.at(out, storage)), housekeeping.leftovers(_open(out, storage)) as found:
        if not confirm(found):
            return 0
        housekeeping.delete(found)
        return sum(leftover.size for leftover in found)


def serve_dashboard(
    *, out: PathLike = ".", storage: str | None = None, port: int = 8080, announce: Callable[[str], None] = print
) -> None:
    from bench import dashboard

    if not 0 <= port <= 65535:
        raise InputError("--port must be from 0 to 65535.")
    dashboard.serve(_open(out, storage), port, announce)


def list_models(study: PathLike | None = None) -> dict[str, str]:
    """Each model's description, by name."""
    from bench import studyfile
    from bench.models.catalogue import BUILT_IN

    own = {}
    if study:
        file = studyfile.find_study(study, Project.at("."))
        for name, model in studyfile.load_study(file, {"data.path": "."}).spec.model.items():
            encoder = f" on {'pretrained' if model.pretrained else 'random'} {model.encoder}" if model.encoder else ""
            own[name] = model.architecture + encoder
    return {name: description for name, (_, description) in BUILT_IN.items()} | own


def list_architectures() -> list[str]:
    from bench.models import smp

    return sorted(architecture.__name__ for architecture in smp.ARCHITECTURES.values())


def list_encoders(containing: str = "") -> list[str]:
    from bench.models import smp

    return smp.encoder_names(containing)
