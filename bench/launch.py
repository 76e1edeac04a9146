"""From a study's options to a pipeline that is ready to run."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from bench import studyfile
from bench.calls import Labels, PathLike, checked_device, explained, resolved, split_labels
from bench.errors import InputError, counted
from bench.progress import Display
from bench.project import Project

if TYPE_CHECKING:
    from bench.pipeline import Pipeline

DEMO_NOTICE = "This is a synthetic demo on a small budget. It shows how segbench works, and nothing about your data."
SETTING_OF = {
    "trials": "search.trials",
    "seeds": "seeds",
    "lr": "recipe.lr",
    "size": "data.size",
    "batch_size": "recipe.batch_size",
}


@contextmanager
def open_pipeline(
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
    project, display, device = Project.at(out, storage), Display(quiet), checked_device(device)
    if project.root.is_file():
        raise InputError(f"--out {out} is a file. Name a folder.")
    if workers is not None and workers < 1:
        raise InputError("--workers must be at least 1.")
    changes = dict(settings or {}) | {SETTING_OF[name]: value for name, value in budget.items() if value is not None}
    changes |= {"search.per_model": "shared"} if shared_params else {}
    paths = {"data.path": data, "weights": weights}
    file = studyfile.find_study(study, project)
    absolute = {key: str(resolved(path)) for key, path in paths.items() if path is not None}
    loaded = studyfile.load_study(file, changes | absolute, epochs)
    if budget.get("lr") is not None and loaded.spec.search.trials:
        display.say("The search chooses the learning rate, so --lr has no effect. Add --trials 0 to use it.")
    names = [name for name in (models.split(",") if isinstance(models, str) else models or ()) if name.strip()]
    chosen = list(dict.fromkeys(studyfile.model_name(name, loaded.models) for name in names or loaded.spec.models))
    spec = loaded.spec.data.model_copy(update={"ignore": (*loaded.spec.data.ignore, *split_labels(ignore))})
    if spec.path and loaded.path(spec.path).is_dir() and project.root.is_relative_to(loaded.path(spec.path)):
        raise InputError(f"{project.root} lies inside the dataset, which segbench never writes to. Pass --out FOLDER.")
    # Each library is imported only once it is needed, so that a mistake in the options is answered at once.
    if project.storage:
        from bench.store.database import url_of

        url_of(project)
    from bench.data.dataset import read_dataset
    from bench.data.synthetic import ensure_sample

    with explained(project):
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
        from bench.pipeline import Pipeline
        from bench.session import Session

        session = Session(project, loaded, dataset, display, device, workers, ray)
        try:
            yield Pipeline(session, chosen, rerun, command, is_demo=not spec.path)
        finally:
            session.close()


def _command(flags: dict[str, Any], ignore: Sequence[str], shared_params: bool, settings: Mapping[str, Any]) -> str:
    """The command line that gives the same results. Where they ran and are stored, a password included, is no part."""
    words = ["segbench"]
    for name, value in flags.items():
        if value is not None:
            text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
            words += [f"--{name.removesuffix('.path').replace('_', '-')}", text]
    words += [word for label in ignore for word in ("--ignore", label)] + ["--shared-params"] * shared_params
    return shlex.join(
        words + [word for key, value in settings.items() for word in ("--set", f"{key}={studyfile.as_toml(value)}")]
    )
