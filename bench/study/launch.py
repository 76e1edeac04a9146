"""From a study's options to the context that its stages work in.

Each library is imported only once it is needed, so that a mistake in the options is answered at once.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bench.core.arguments import checked_device, resolved, split_labels
from bench.core.durations import as_seconds
from bench.core.errors import InputError, counted
from bench.core.progress import Display
from bench.store.project import Project
from bench.study import file
from bench.study.budget.clock import Clock
from bench.study.options import Options
from bench.workers.process import started_early

if TYPE_CHECKING:
    from bench.data.dataset import Dataset
    from bench.study.context import Context
    from bench.study.fine_tuning import Start

DEMO_NOTICE = "This is a synthetic demo on a small budget. It shows how segbench works, and nothing about your data."

# Batches of 8 would give fewer training images than this under 50 steps an epoch, which is too few for rare classes.
SMALL_DATASET, SMALL_BATCH = 400, 4
MOST_WORKERS = 256


@contextmanager
def open_study(options: Options, only_planning: bool = False) -> Iterator[Context]:
    """Planning leaves no database behind where there was none."""
    started = time.time()
    options = replace(options, device=checked_device(options.device))
    project, display = Project.at(options.out, options.storage), Display(options.quiet)
    _check_places(options, project)
    study, start = _load_study(options, project)
    names = _chosen_names(options, study)
    _refuse_unused_weights(options, study, names)
    if study.spec.race and (options.trials or (options.seeds or 1) > 1):
        display.say(
            "A race has one seed and no search, so --seeds and --trials have no effect. Add --study unet for them."
        )
    if options.lr is not None and study.spec.search.trials and not study.spec.race:
        display.say("The search chooses the learning rate, so --lr has no effect. Add --trials 0 to use it.")
    with ExitStack() as cleanup:
        # Importing torch takes seconds, which count against a budget.
        worker = cleanup.enter_context(started_early()) if study.spec.budget and not options.ray else None
        dataset = _read_dataset(options, study, project, display, started, start, remember=not only_planning)
        _refuse_what_the_classes_rule_out(study, dataset)
        study = _with_batch_size_for(dataset, study, project)

        from bench.store.database import exists
        from bench.store.history import Store
        from bench.study.context import Context

        home = project
        if only_planning and not exists(project):
            home = Project.at(cleanup.enter_context(tempfile.TemporaryDirectory()))
        store = Store(home, create=True)
        cleanup.callback(store.close)
        yield Context(options, project, study, names, dataset, store, display, started, start, worker)


def _check_places(options: Options, project: Project) -> None:
    if project.root.is_file():
        raise InputError(f"--out {options.out} is a file. Name a folder.")
    if options.workers is not None and not 1 <= options.workers <= MOST_WORKERS:
        raise InputError(f"--workers must be at least 1, and at most {MOST_WORKERS}.")
    if project.storage:
        from bench.store.database import url_of

        url_of(project)


def _load_study(options: Options, project: Project) -> tuple[file.LoadedStudy, Start | None]:
    found, settings = file.find_study(options.study, project), _settings(options)
    study = file.load_study(found, settings, options.epochs)
    if not study.spec.init:
        return study, None

    from bench.study.fine_tuning import Start

    start = Start.at(study.path(study.spec.init))
    own = start.settings(study.spec, keeps_its_models=bool(options.models) or "models" in settings)
    study = file.load_study(found, own | settings, options.epochs)
    if all(study.entries[name].model != start.card.name for name in _chosen_names(options, study)):
        raise InputError(f"--init holds the model {start.card.name}, but that is not among the models. Add it to them.")
    return study, start


def _refuse_unused_weights(options: Options, study: file.LoadedStudy, names: tuple[str, ...]) -> None:
    if not study.weights:
        return
    if not study.weights.is_dir():
        hint = "is a file. To go on from a checkpoint, use --init" if study.weights.is_file() else "does not exist"
        raise InputError(f"--weights takes a folder of pretrained weights, but {study.weights} {hint}.")
    # A study file's folder may be for those of its models that this command leaves out.
    used = [study.entries[name].model for name in (*names, *(() if options.weights else study.spec.models))]
    if not any(study.models[name].takes_pretrained_weights for name in (*used, study.spec.search.model)):
        raise InputError(
            f"None of these models takes pretrained weights, so {study.weights} would go unused. Leave it out."
        )


def _refuse_what_the_classes_rule_out(study: file.LoadedStudy, dataset: Dataset) -> None:
    from bench.tasks.chosen_metrics import shown_for

    spec, encoding = study.spec, dataset.reader.encoding
    shown_for(spec, encoding)
    fits = spec.recipe.fit_threshold or any(entry.recipe.get("fit_threshold") for entry in spec.entry.values())
    if fits and (spec.task != "semantic" or len(encoding.classes) != 2):
        raise InputError("--fit-threshold is for the semantic task with two classes. Leave it out.")


def _settings(options: Options) -> dict[str, Any]:
    """The keys of the study file that the options override."""
    settings = dict(options.settings or {})
    settings |= {option.flag.setting: value for option, value in options.given() if option.flag.setting}
    if options.shared_params:
        settings["search.per_model"] = "shared"
    if options.budget is not None:
        try:
            settings["budget"] = as_seconds(options.budget)
        except ValueError as error:
            raise InputError(f"--budget {options.budget}: {error}.") from None
    # Unlike the file's own paths, these start from the working directory.
    for key, path in (("data.path", options.data), ("weights", options.weights), ("init", options.init)):
        if path is not None:
            settings[key] = str(resolved(path))
    return settings


def _chosen_names(options: Options, study: file.LoadedStudy) -> tuple[str, ...]:
    written = options.models.split(",") if isinstance(options.models, str) else options.models or ()
    names = [file.known_name(name, study.entries) for name in written if name.strip()]
    return tuple(dict.fromkeys(names)) or study.spec.models


def _read_dataset(
    options: Options,
    study: file.LoadedStudy,
    project: Project,
    display: Display,
    started: float,
    start: Start | None,
    remember: bool,
) -> Dataset:
    spec = study.spec.data.ignoring(split_labels(options.ignore))
    root = study.path(spec.path) if spec.path else None
    if root and root.is_dir() and project.root.is_relative_to(root):
        raise InputError(f"{project.root} lies inside the dataset, which segbench never writes to. Pass --out FOLDER.")

    from bench.data.dataset import read_dataset
    from bench.data.synthetic import ensure_sample
    from bench.study.race.view import race_view
    from bench.study.split_memory import open_split_memory
    from bench.tasks import TASKS

    if not root:
        display.say(DEMO_NOTICE)
    memory = open_split_memory(project, root.resolve(), spec) if root and root.is_dir() else None
    if memory and start:
        memory.split_for_a_checkpoint = start.split_of
    with display.bar("Checking", "pairs") as show:
        advance = Clock(study.spec.budget, started).watching(show) if study.spec.budget else show
        task = TASKS[study.spec.task]
        folder = root or ensure_sample(project.cache, task.has_objects)
        dataset = read_dataset(folder, spec, task.read_labels, advance, memory=memory, with_objects=task.has_objects)
    if start:
        dataset = start.view_of(dataset, has_a_record=bool(memory and memory.binds))
    if not task.has_objects:
        _refuse_a_single_class(dataset)
    dataset = race_view(dataset) if study.spec.race else task.working_view(dataset)
    if memory and remember:
        memory.remember(dataset.placed, trained=True)
    sizes = ", ".join(f"{count} {split}" for split, count in dataset.split_sizes.items())
    classes = counted(len(dataset.reader.encoding.classes), "class", "classes")
    display.say(f"{dataset.root.name}: {sizes}; {classes}; working size {dataset.size[0]}×{dataset.size[1]}.")
    for line in [*(dataset.notes if root else ()), *(f"Warning: {warning}" for warning in dataset.warnings)]:
        display.say(f"  {line}")
    return dataset


def _refuse_a_single_class(dataset: Dataset) -> None:
    """Datasets for anomaly detection keep every defect for testing."""
    taught = dataset.pixels[dataset.indices("train"), :-1].any(0)
    if taught.sum() == 1:
        raise InputError(
            f"The training images show only '{dataset.reader.encoding.names[taught.argmax()]}', so there is nothing to "
            "learn. If the dataset's own splits cause that, --set data.own_splits=false splits all images anew."
        )


def _with_batch_size_for(dataset: Dataset, study: file.LoadedStudy, project: Project) -> file.LoadedStudy:
    from bench.data.cache import Cache

    recipe, images = study.spec.recipe, Cache.of(dataset, project.cache).rows_of(dataset.indices("train"))
    if study.spec.race or "batch_size" in recipe.model_fields_set or len(images) >= SMALL_DATASET:
        return study
    return replace(study, spec=study.spec.model_copy(update={"recipe": recipe.changed({"batch_size": SMALL_BATCH})}))
