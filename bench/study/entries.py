"""An entry of a comparison, with its model identified by content."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from bench.core import revisions
from bench.core.errors import InputError
from bench.core.spec import ModelCard, ModelSpec, Recipe, Search, TaskName
from bench.data.images.geometry import Shape
from bench.models.sources import code_digests, weights_digest
from bench.store.history import Store
from bench.store.records import Tuning
from bench.study.file import LoadedStudy
from bench.study.working_data import WorkingData


@dataclass(frozen=True)
class Entry:
    name: str
    model_name: str
    model: ModelSpec
    changes: dict[str, Any]  # to the recipe; they overrule what any search chooses
    data: WorkingData

    def recipe(self, base: Recipe) -> Recipe:
        return base.changed(self.changes)

    def tuning(self, search: Search) -> Tuning:
        return Tuning.FIXED if not search.trials or "lr" in self.changes else Tuning(search.per_model)

    def uses_shared_search(self, search: Search) -> bool:
        leaves_something_open = any(name not in self.changes for name in search.searched)
        return bool(search.trials) and leaves_something_open and self.tuning(search) is not Tuning.FULL

    def card(self, task: TaskName, size: Shape | None = None) -> ModelCard:
        """`size` is what a race resizes the working size to."""
        dataset = self.data.dataset
        size = size or dataset.size
        return ModelCard(
            name=self.name,
            model=self.model,
            encoding=dataset.reader.encoding,
            size=size,
            crop=dataset.spec.crop,
            scale=dataset.scale * (max(size) / max(dataset.size)),
            bands=dataset.bands,
            region=dataset.spec.region,
            task=task,
            objects=self.data.task.object_sizes(dataset, size),
        )


def identified(model: ModelSpec, study: LoadedStudy, store: Store) -> ModelSpec:
    """The model with digests of the code and the weights behind it, so that a change to either makes new runs."""
    source = inputs = None
    if model.is_users_code:
        source, inputs = code_digests(model, study.folder)
    elif model.takes_pretrained_weights and study.weights:
        with suppress(InputError) if study.spec.race else nullcontext():  # a race leaves that model out, and says so
            inputs = weights_digest(model, study.weights)
    if model.is_users_code or model.pretrained:
        current = inputs or "none"
        unsaid = store.baseline(f"inputs of {model.architecture} {model.encoder} {source}", current) or "none"
        inputs = None if current == unsaid else current
    revision = revisions.ARCHITECTURES.get(model.architecture, revisions.OTHER_ARCHITECTURES)
    return model.model_copy(update={"source_digest": source, "inputs_digest": inputs, "revision": revision})
