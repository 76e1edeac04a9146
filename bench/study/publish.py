"""Record a comparison, and bring its report and dashboard up to date."""

import re

from bench.core.identity import digest
from bench.data.summary import summarise
from bench.report import dashboard
from bench.report.folder import Written, write_report
from bench.store.records import ComparisonRecord, Spending, Status
from bench.study.command import command_for
from bench.study.context import Context
from bench.study.costs import measure_costs
from bench.study.scheduler import Scheduler


def register(
    context: Context, shared_search: str | None, spending: Spending | None = None, validation_images: int | None = None
) -> None:
    dataset, test, label = context.dataset, context.held_out.samples, _label(context)
    known = context.store.comparisons()
    is_new = all(other.id != context.comparison_id for other in known)
    if is_new and not context.settings.race and any(other.label == label for other in known):
        context.display.say(
            "The data, recipe or budget differs from this study's last run, so this is a new comparison. "
            "The earlier results stay in the database; repeating their command brings their report back."
        )
    most = validation_images or context.settings.recipe.validation_images
    validated = [context.data.validation_samples(fold, most) for fold in context.folds]
    facts = summarise(dataset) | {
        "encoding": dataset.reader.encoding.model_dump(mode="json"),
        "test_names": [sample.pair.title for sample in test],
        "test_groups": [sample.group for sample in test],
        "caches": [data.dataset.fingerprint for data in context.data_by_size.values()],
        "validation_size": context.validation_size or dataset.size,
        "validation_amounts": [dataset.pixels[samples, :-1].sum(0).tolist() for samples in validated],
        "is_tiled": dataset.spec.crop,
    }
    comparison = ComparisonRecord(
        id=context.comparison_id,
        study=context.study.name,
        label=label,
        data_path=context.project.stored_path(dataset.root) if context.settings.data.path else None,
        dataset=facts,
        settings=context.settings.model_copy(update={"models": context.names}),
        command=command_for(context.options),
        search=shared_search,
        spending=spending,
    )
    context.store.save_comparison(comparison)


def _label(context: Context) -> str:
    """The name of the report's folder."""
    dataset, project = context.dataset, context.project
    if not context.settings.data.path:
        return context.study.name
    label = re.sub(r"[^\w.+-]+", "-", f"{context.study.name}-{dataset.root.name}")
    # Many datasets are called "data". One that is another in both place and content gets a folder of its own.
    for other in context.store.comparisons():
        if other.label == label and other.data_path and other.fingerprint != dataset.fingerprint:
            place = project.root / other.data_path
            if place != dataset.root and place.exists():
                return f"{label}-{digest(project.stored_path(dataset.root))[:4]}"
    return label


def publish(context: Context, scheduler: Scheduler) -> Written:
    store, comparison_id = context.store, context.comparison_id
    if scheduler.is_idle:
        measure_costs(context, scheduler)
    families = [entry.family for entry in store.entries(comparison_id).values() if not entry.is_outside]
    ended = store.runs(family=families, status=[Status.COMPLETE, Status.PRUNED, Status.DIVERGED])
    dashboard.show_runs(store, store.comparison(comparison_id), ended)
    return write_report(store, comparison_id, only_if_changed=True)
