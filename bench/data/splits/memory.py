"""What a project remembers of each image's split, so that no later change to the dataset moves it."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.core.errors import InputError
from bench.core.files import write_whole
from bench.core.identity import digest
from bench.core.spec import DataSpec
from bench.data.marks import mark_of
from bench.data.survey import Survey

FORMAT = 1


class Placed(NamedTuple):
    hash: str  # of the image alone, so that its mask and its name are free to change
    title: str
    split: str


def dealing_settings(spec: DataSpec) -> tuple:
    """A user who changes one of these asks for another split."""
    pattern = spec.group if isinstance(spec.group, str) else None
    return spec.split_seed, spec.val_share, spec.test_share, spec.own_splits, pattern, spec.similarity


class SplitMemory:
    """Splits that were only checked give way when grouping by names is turned off or on. A study's never do."""

    def __init__(self, folder: Path, dataset: str, project: Path, spec: DataSpec) -> None:
        """`dataset` is its path as the project stores it."""
        self.dataset, self.grouping = dataset, bool(spec.group)
        settings = digest(dealing_settings(spec))
        self.file = folder / f"{settings}-{digest(dataset)}.json"
        records = {file: _read(file) for file in sorted(folder.glob(f"{settings}-*.json"))}
        self.stored = records.pop(self.file, None)
        self.is_trained_on = bool(self.stored and self.stored["trained"])
        is_current = self.stored and (self.is_trained_on or self.stored["grouping"] == self.grouping)
        self.own = [Placed(*image) for image in self.stored["images"]] if self.stored and is_current else []
        # The same images may have come here from another folder, by a copy or a move.
        others = [
            record for record in records.values() if record["trained"] or not (project / record["dataset"]).exists()
        ]
        self.trained_elsewhere = _by_hash(record for record in others if record["trained"])
        self.checked_elsewhere = _by_hash(record for record in others if record["grouping"] == self.grouping)
        self.format_1_test_images: set[str] = set()
        self.binds = self.is_trained_on
        self.split_for_a_checkpoint: Callable[[str], str | None] | None = None  # by an image's mark

    def restore(self, facts: dict[str, Any]) -> None:
        """Take the splits from a stored comparison's facts, for a project that has trained but has no record."""
        self.binds = True
        self.own = [Placed("", _title(file), file["split"]) for file in facts.get("files", ())]
        self.format_1_test_images = set() if self.own else set(facts["test_names"])

    def recall(self, survey: Survey) -> list[str | None]:
        """An image is known by its content, or if that was edited or saved anew, by its name."""
        hashes = [fact.image.hash for fact in survey.facts]
        present, own = set(hashes), {image.hash: image.split for image in self.own}
        self.binds |= not present.isdisjoint(self.trained_elsewhere)
        by_hash = self.checked_elsewhere | own | self.trained_elsewhere | (own if self.is_trained_on else {})
        by_title = {image.title: image.split for image in self.own if image.hash not in present}
        recalled = [by_hash.get(key) or by_title.get(pair.title) for key, pair in zip(hashes, survey.pairs)]
        if not self.split_for_a_checkpoint:
            return recalled
        learnt = [self.split_for_a_checkpoint(mark_of(fact)) for fact in survey.facts]
        return [own or theirs for own, theirs in zip(recalled, learnt)] if self.binds else learnt

    def remember(self, images: Sequence[Placed], trained: bool) -> None:
        """Images that are gone stay on record, in case they come back."""
        present = {image.hash for image in images}
        gone = [image for image in self.own if image.hash and image.hash not in present]
        record = {
            "format": FORMAT,
            "dataset": self.dataset,
            "trained": trained or self.binds,
            "grouping": self.grouping,
            "images": [list(image) for image in (*gone, *images)],
        }
        if record != self.stored:
            write_whole(self.file, json.dumps(record).encode())


def _title(file: dict[str, Any]) -> str:
    return f"{file['image']}, page {file['page']}" if "page" in file else file["image"]


def _by_hash(records: Iterable[dict[str, Any]]) -> dict[str, str]:
    return {key: split for record in records for key, _, split in record["images"]}


def _read(file: Path) -> dict[str, Any]:
    try:
        record = json.loads(file.read_bytes())
        is_newer = record["format"] > FORMAT
    except ValueError, KeyError, TypeError:
        raise InputError(
            f"{file}, a record of splits, is damaged. Delete it: the splits then follow the last study's, by name."
        ) from None
    if is_newer:
        raise InputError(f"{file} was written by a newer segbench. Upgrade to read it.")
    return record
