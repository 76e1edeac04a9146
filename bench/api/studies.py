"""Run and plan studies, and look after the project that they are stored in."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.api.comparison import Comparison
from bench.api.faults import explained
from bench.core.arguments import PathLike, resolved
from bench.core.errors import InputError, some
from bench.core.files import delete
from bench.store.project import Project
from bench.study.options import Options

if TYPE_CHECKING:
    from bench.store.history import Store
    from bench.study.clean import Leftover
    from bench.study.plan import Plan
    from bench.study.status import Standing


def run_study(study: PathLike = "auto", data: PathLike | None = None, **keywords: Any) -> Comparison:
    """Tune, train and report, carrying on from wherever an earlier call stopped.

    The keywords are the command's options, which `bench.study.options.Options` lists. `settings` holds any other
    keys of the study file, such as {"recipe.loss": "cross_entropy"}. A run that fails raises nothing; it is listed in
    the result's `failures`.
    """
    from bench.study.launch import open_study

    options = Options(study, data, **keywords)
    with explained(Project.at(options.out, options.storage)), open_study(options) as context:
        from bench.study import pipeline
        from bench.study.scheduler import Scheduler

        with closing(Scheduler(context)) as scheduler:
            report = pipeline.run(context, scheduler)
        record = context.store.comparison(context.comparison_id)
        return Comparison(report.markdown, context.store, record, scheduler.failures)


def plan_study(study: PathLike = "auto", data: PathLike | None = None, **keywords: Any) -> Plan:
    """The work that `run_study` would do with the same arguments, with upper estimates of time and disk."""
    from bench.study.launch import open_study

    options = Options(study, data, **keywords)
    with explained(Project.at(options.out, options.storage)), open_study(options, only_planning=True) as context:
        from bench.study import pipeline
        from bench.study.scheduler import Scheduler

        with closing(Scheduler(context)) as scheduler:
            return pipeline.estimate(context, scheduler)


def _open(out: PathLike, storage: str | None) -> Store:
    from bench.store.history import Store

    return Store(Project.at(out, storage))


def load_results(
    study: PathLike = "auto", data: PathLike | None = None, *, out: PathLike = ".", storage: str | None = None
) -> Comparison:
    """A study's latest comparison, on `data` if that is given. Neither the dataset nor torch is needed."""
    from bench.report.folder import markdown_file

    store = _open(out, storage)
    name = Path(study).name.removesuffix(".toml").lower()
    everything = store.comparisons()
    found = [record for record in everything if name in (record.study.lower(), record.label.lower())]
    if data is not None:
        same_place = [record for record in found if record.data_path == store.project.stored_path(resolved(data))]
        same_name = [record for record in found if Path(record.data_path or "").name == resolved(data).name]
        found = same_place or same_name
    if not found:
        known = some(list(dict.fromkeys(record.label for record in everything)), 20) or "nothing yet"
        on_data = f" on {data}" if data else ""
        raise InputError(f"There are no results of '{study}'{on_data}. The database holds: {known}.")
    return Comparison(markdown_file(store, found[0]), store, found[0])


def status(*, out: PathLike = ".", storage: str | None = None) -> list[Standing]:
    with explained(Project.at(out, storage)):
        store = _open(out, storage)
        from bench.study.status import status

        return status(store)


def clean(confirm: Callable[[list[Leftover]], bool], *, out: PathLike = ".", storage: str | None = None) -> int:
    """Delete superseded files if `confirm`, which is shown them, agrees. Returns the bytes freed."""
    from bench.study.clean import leftovers

    with explained(Project.at(out, storage)), leftovers(_open(out, storage)) as found:
        if not confirm(found):
            return 0
        for leftover in found:
            delete(leftover.path)
        return sum(leftover.size for leftover in found)


def serve_dashboard(
    *, out: PathLike = ".", storage: str | None = None, port: int = 8080, announce: Callable[[str], None] = print
) -> None:
    from bench.report import server

    if not 0 <= port <= 65535:
        raise InputError("--port must be from 0 to 65535.")
    server.serve(_open(out, storage), port, announce)
