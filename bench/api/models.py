"""List the models that a study can name, and put a trained one to work."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.api.faults import explained
from bench.core.arguments import Labels, PathLike, checked_device, resolved
from bench.core.errors import InputError
from bench.store.project import Project

if TYPE_CHECKING:
    from bench.tasks.export import Exported
    from bench.tasks.objects.predictor import ObjectPredictor
    from bench.tasks.semantic.predictor import Predictor
    from bench.tasks.semantic.write_masks import Written


def load_model(
    checkpoint: PathLike | Sequence[PathLike],
    *,
    device: str = "auto",
    tile: bool | None = None,
    flips: bool | str = False,
    trust_code: bool = False,
) -> Predictor | ObjectPredictor:
    """`tile` covers an image with tiles at the training scale, instead of shrinking it to the working size.

    Several checkpoints are averaged, and with `flips`, so are mirrored views: "horizontal", which is True, or "both".
    A checkpoint of your own `module:function` is refused unless `trust_code` allows importing that.
    """
    from bench.tasks.semantic.ensemble import averaged
    from bench.tasks.semantic.predictor import Predictor
    from bench.train.device import select
    from bench.train.stored_model import load_model

    chosen, files = select(checked_device(device)), [checkpoint] if isinstance(checkpoint, str | Path) else checkpoint
    if not (loaded := [load_model(resolved(file), trust_code) for file in files]):
        raise InputError("Name at least one checkpoint.")
    model, card = loaded[0]
    if flips or len(loaded) > 1:
        return Predictor(averaged(loaded, flips), card, chosen, tile)
    if card.objects:
        from bench.tasks.objects.predictor import ObjectPredictor

        return ObjectPredictor(model, card, chosen, tile)
    return Predictor(model, card, chosen, tile)


def predict_files(
    model: Predictor | ObjectPredictor | PathLike | Sequence[PathLike],
    source: PathLike,
    out: PathLike,
    *,
    overlays: bool = False,
    probabilities: bool = False,
    ids: bool = False,
    region: PathLike | None = None,
    quiet: bool = False,
    **loading: Any,
) -> Written:
    """Write a mask for an image, or for each under a folder. `model` is a checkpoint, or what `load_model` returned."""
    from bench.core.progress import Display
    from bench.tasks.semantic import outputs

    inputs = outputs.find_inputs(resolved(source), resolved(out))

    from bench.tasks.semantic.predictor import Predictor
    from bench.tasks.semantic.write_masks import write_masks

    predictor = load_model(model, **loading) if isinstance(model, str | Path | Sequence) else model
    wanted = outputs.Wanted(overlays, probabilities, ids)
    plan = outputs.plan(inputs, resolved(out), predictor.card, wanted, resolved(region) if region else None)
    with explained(Project.at(out)), Display(quiet).bar("Predicting", "images") as advance:
        if isinstance(predictor, Predictor):
            return write_masks(predictor, plan, advance)

        from bench.tasks.objects.write_objects import write_objects

        return write_objects(predictor, plan, resolved(out), advance)


def evaluate(
    checkpoint: PathLike,
    data: PathLike,
    *,
    ignore: Labels = (),
    study: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    trust_code: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """A model's scores on a labelled folder, as `evaluate --json` prints them. Images that it saw are left out."""
    from bench.api.datasets import data_settings
    from bench.core.progress import Display
    from bench.tasks import evaluation
    from bench.train.device import select
    from bench.train.stored_model import load_model

    spec, chosen = data_settings(None, ignore, study, settings, ".").data, select(checked_device(device))
    with Display(quiet).bar("Evaluating", "images") as advance:
        return evaluation.evaluate(*load_model(resolved(checkpoint), trust_code), resolved(data), spec, chosen, advance)


def export_model(checkpoint: PathLike, out: PathLike, *, trust_code: bool = False) -> Exported:
    """Write ONNX, with preprocessing inside, and check it against PyTorch."""
    from bench.tasks.export import export_onnx
    from bench.train.stored_model import load_model

    if resolved(out).suffix.lower() != ".onnx" or resolved(out).is_dir():
        raise InputError(f"--out must name a file that ends in .onnx, not {out}.")
    with explained(Project.at(".")):
        return export_onnx(*load_model(resolved(checkpoint), trust_code), resolved(out))


def list_models(study: PathLike | None = None) -> dict[str, str]:
    """Each model's description, by name, with those of a study's own models and entries."""
    from bench.models.catalogue import BUILT_IN
    from bench.study import file
    from bench.study.command import as_toml

    descriptions = {name: built_in.description for name, built_in in BUILT_IN.items()}
    if study:
        spec = file.load_study(file.find_study(study, Project.at(".")), {"data.path": "."}).spec
        for name, model in spec.model.items():
            encoder = f" on {'pretrained' if model.pretrained else 'random'} {model.encoder}" if model.encoder else ""
            descriptions[name] = model.architecture + encoder
        for name, entry in spec.entry.items():
            changes = entry.recipe | ({"size": entry.size} if entry.size else {})
            descriptions[name] = ", ".join([entry.model, *(f"{key} = {as_toml(v)}" for key, v in changes.items())])
    return descriptions


def list_architectures() -> list[str]:
    from bench.models import smp

    return sorted(architecture.__name__ for architecture in smp.ARCHITECTURES.values())


def list_encoders(containing: str = "") -> list[str]:
    from bench.models import smp

    return smp.encoder_names(containing)
