"""The settings that each entry was really trained with, and which of them a reader needs to see."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bench.core.spec import Recipe, Space
from bench.store.records import ComparisonRecord, EntryRecord, Run

BASE_MODEL, SIZE = "base_model", "size"
SIZES = (SIZE, "crop_size")
TITLES = {"lr": "learning rate", "epochs": "most epochs"}


@dataclass(frozen=True)
class Chosen:
    by_entry: dict[str, dict[str, Any]]  # each field of the recipe, the size and the model
    # Both lists leave out the learning rate and weight decay, which are always shown.
    searched: list[str]
    notable: list[str]  # searched, or changed by an entry

    @classmethod
    def of(
        cls, comparison: ComparisonRecord, entries: dict[str, EntryRecord], runs: Iterable[Run], trials: list[Run]
    ) -> Chosen:
        by_entry = {}
        for run in runs:
            if not (entry := entries[run.spec.name]).is_outside:
                by_entry[entry.name] = {BASE_MODEL: entry.model, SIZE: entry.size, **dict(run.spec.recipe)}
        study = comparison.settings

        def was_searched(name: str) -> bool:
            """An entry may come from an earlier command, whose search only its trials tell of."""
            tried = {(trial.search, getattr(trial.spec.recipe, name)) for trial in trials}
            varied_within_a_search = len(tried) > len({trial.search for trial in trials})
            return varied_within_a_search or bool(study.search.trials and name in study.search.searched)

        searched = [name for name in Space.model_fields if name not in Space.RANGES and was_searched(name)]
        notable = set(searched)
        for entry_name, own in by_entry.items():
            stated = {BASE_MODEL: entry_name, SIZE: tuple(comparison.dataset["working_size"]), **dict(study.recipe)}
            notable |= {name for name, value in own.items() if value != stated[name]}
        in_order = [name for name in (BASE_MODEL, SIZE, *Recipe.model_fields) if name not in Space.RANGES]
        return cls(by_entry, searched, [name for name in in_order if name in notable])

    def shown(self, entry: str) -> dict[str, Any]:
        return {name: self.by_entry[entry][name] for name in (*Space.RANGES, *self.notable)}

    def cells(self, entry: str) -> dict[str, Any]:
        return {column_for(name): as_cell(name, value) for name, value in self.shown(entry).items()}


def column_for(name: str) -> str:
    return "most_epochs" if name == "epochs" else name  # the column `epochs` has those that ran


def as_cell(name: str, value: Any) -> Any:
    """For a CSV file, spelt as a study file takes it."""
    if name in SIZES and value:
        return "{}x{}".format(*value)
    return json.dumps(value) if isinstance(value, tuple) else value


def title_of(name: str) -> str:
    return TITLES.get(name, name.replace("_", " "))


def as_markdown(name: str, value: Any) -> str:
    """Every text value is a checked name or one of a few fixed words, so none holds markup."""
    if value is None:
        return "none"
    if name in SIZES:
        return "{}×{}".format(*value)
    if isinstance(value, tuple):
        return "{:g}–{:g}".format(*value)
    if isinstance(value, str | bool):
        return f"`{value}`" if isinstance(value, str) else f"`{json.dumps(value)}`"
    return f"{value:.2g}" if name in Space.RANGES else f"{value:g}"
