"""Check a dataset, and score predictions against one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bench.api.faults import explained
from bench.core.arguments import Labels, PathLike, resolved, split_labels
from bench.core.files import cache_home
from bench.store.project import Project

if TYPE_CHECKING:
    from bench.core.spec import Study


def data_settings(
    task: str | None, ignore: Labels, study: PathLike | None, settings: Mapping[str, Any] | None, out: PathLike
) -> Study:
    """A study of which only the task and the [data] table count."""
    from bench.study import file

    table = file.read_table(file.find_study(study, Project.at(out))) if study else {}
    table = {"models": ["unet"]} | {key: table[key] for key in ("task", "data") if key in table}
    changes = file.nested(settings or {}) | ({"task": task} if task else {})
    spec = file.validate(file.merged(table, changes), str(study or "The options"))
    return spec.model_copy(update={"data": spec.data.ignoring(split_labels(ignore))})


def check(
    data: PathLike,
    *,
    task: str | None = None,
    ignore: Labels = (),
    study: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    out: PathLike = ".",
    quiet: bool = False,
) -> dict[str, Any]:
    """How a dataset reads, as `check --json` prints it. Bad files are listed under 'problems'."""
    from bench.core.progress import Display
    from bench.data.contact_sheet import write_contact_sheet
    from bench.data.dataset import read_dataset
    from bench.data.summary import summarise
    from bench.study.split_memory import open_split_memory
    from bench.tasks import TASKS

    root, project = resolved(data), Project.at(out)
    spec = data_settings(task, ignore, study, settings, out)
    kind = TASKS[spec.task]
    with explained(project), Display(quiet).bar("Checking", "pairs") as advance:
        # Nothing is ever written into a dataset, so from inside one, the user's cache stands in for the project.
        is_inside = project.reports.is_relative_to(root)
        memory = open_split_memory(Project.at(cache_home()) if is_inside else project, root, spec.data)
        dataset = read_dataset(root, spec.data, kind.read_labels, advance, False, memory, kind.has_objects)
        dataset = kind.working_view(dataset)
        if not dataset.problems:
            memory.remember(dataset.placed, trained=False)
        folder = cache_home() if is_inside else project.reports
        sheet = write_contact_sheet(
            dataset,
            lambda pixels, sample: kind.overlay(pixels, kind.truth(dataset.reader, sample), dataset.reader.encoding),
            folder / f"check-{root.name}.png",
        )
    return summarise(dataset) | {"task": spec.task, "contact_sheet": str(sheet)}


def score_masks(
    predicted: PathLike,
    true: PathLike,
    *,
    task: str | None = None,
    ignore: Labels = (),
    study: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The report's scores for a folder of predictions, as `score --json` prints them."""
    from bench.tasks import TASKS

    spec = data_settings(task, ignore, study, settings, ".")
    return TASKS[spec.task].score_folders(resolved(predicted), resolved(true), spec.data)
