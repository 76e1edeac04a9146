"""The Python interface. The command line calls these same functions.

Each imports what it needs when it is called, so that none pays for another's libraries.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.calls import Labels, PathLike, checked_device, explained, resolved, split_labels
from bench.comparison import Comparison
from bench.errors import InputError, some
from bench.project import Project

if TYPE_CHECKING:
    from bench.export import Exported
    from bench.housekeeping import Leftover
    from bench.label_folder import Written
    from bench.predict import Predictor
    from bench.spec import DataSpec
    from bench.store.records import Store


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
    options = dict(locals())
    from bench.launch import open_pipeline

    with open_pipeline(**options) as pipeline:
        report, store = pipeline.run(), pipeline.session.store
        row = next(row for row in store.comparisons() if row.id == pipeline.id)
        return Comparison(report, store, row, pipeline.session.failures)


def plan_study(study: PathLike, data: PathLike | None = None, **options: Any) -> dict[str, Any]:
    """The work that `run_study` would do with the same arguments, with upper estimates of time and disk."""
    from bench.launch import open_pipeline

    with open_pipeline(study, data, **options) as pipeline:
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
        same_place = [row for row in rows if row.data_path == store.project.stored_path(resolved(data))]
        rows = same_place or [row for row in rows if row.data_path and Path(row.data_path).name == resolved(data).name]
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
    return spec.model_copy(update={"ignore": (*spec.ignore, *split_labels(ignore))})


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

    root, project = resolved(data), Project.at(out)
    with explained(project), Display(quiet).bar("Checking", "pairs") as advance:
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

    chosen = hardware.select(checked_device(device))
    return Predictor(*stored.load_model(resolved(checkpoint), trust_code), chosen, tile)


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

    targets = plan_outputs(resolved(source), resolved(out))
    predictor = load_model(model, **loading) if isinstance(model, str | Path) else model
    with explained(Project.at(out)), Display(quiet).bar("Predicting", "images") as advance:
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

    return score_folders(resolved(predicted), resolved(true), _data_spec(ignore, study, settings, "."))


def export_model(checkpoint: PathLike, out: PathLike, *, trust_code: bool = False) -> "Exported":
    """Write ONNX, with preprocessing inside, and check it against PyTorch."""
    from bench import checkpoint as stored
    from bench.export import export_onnx

    if resolved(out).suffix.lower() != ".onnx" or resolved(out).is_dir():
        raise InputError(f"--out must name a file that ends in .onnx, not {out}.")
    with explained(Project.at(".")):
        return export_onnx(*stored.load_model(resolved(checkpoint), trust_code), resolved(out))


def status(*, out: PathLike = ".", storage: str | None = None) -> list[dict[str, Any]]:
    from bench import housekeeping

    with explained(Project.at(out, storage)):
        return housekeeping.status(_open(out, storage))


def clean(confirm: Callable[[list["Leftover"]], bool], *, out: PathLike = ".", storage: str | None = None) -> int:
    """Delete superseded files if `confirm`, which is shown them, agrees. Returns the bytes freed."""
    from bench import housekeeping

    with explained(Project.at(out, storage)), housekeeping.leftovers(_open(out, storage)) as found:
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
