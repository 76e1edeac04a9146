"""Write a report into its folder, replacing only files that segbench wrote and nobody has changed."""

import hashlib
import importlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.core.files import at_or_beside, write_whole
from bench.core.identity import digest
from bench.store.history import Store
from bench.store.records import ComparisonRecord

MANIFEST = ".segbench.json"
MARKDOWN = "README.md"


@dataclass(frozen=True)
class Written:
    markdown: Path
    notes: list[str] = field(default_factory=list)  # on files that were kept


@dataclass
class Manifest:
    state: str | None = None  # a digest of what the report shows; None while it is being written
    hashes: dict[str, list[str]] = field(default_factory=dict)  # what segbench wrote under each name
    moved: dict[str, str] = field(default_factory=dict)  # the names in place of those that are the user's now

    def save(self, folder: Path) -> None:
        write_whole(folder / MANIFEST, json.dumps(asdict(self)).encode())

    def is_unchanged(self, file: Path) -> bool:
        return file.is_file() and _hash(file.read_bytes()) in self.hashes.get(file.name, ())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def load_libraries() -> None:
    """For a moment when there is nothing else to do, so that the report is quick later."""
    importlib.import_module("bench.report.document")


def markdown_file(store: Store, comparison: ComparisonRecord) -> Path:
    folder = store.project.reports / comparison.label
    return folder / _read(folder).get("moved", {}).get(MARKDOWN, MARKDOWN)


def write_report(store: Store, comparison_id: str, only_if_changed: bool = False) -> Written:
    comparison = store.comparison(comparison_id)
    folder, state = store.project.reports / comparison.label, _state(store, comparison)
    notes = _set_format_1_aside(folder)
    manifest = Manifest(**_read(folder))
    is_current = manifest.state == state and all((folder / name).exists() for name in manifest.hashes)
    if not (only_if_changed and is_current):
        manifest = _write(store, comparison, folder, manifest, state)
    for usual, actual in manifest.moved.items():
        notes.append(
            f"{folder / usual} holds changes that are not segbench's, so it was kept. The new one is {actual}."
        )
    return Written(folder / manifest.moved.get(MARKDOWN, MARKDOWN), notes)


def _state(store: Store, comparison: ComparisonRecord) -> str:
    entries = list(store.entries(comparison.id).values())
    return digest(
        vars(comparison),
        [(asdict(entry), bool(store.cost(entry.cost))) for entry in entries],
        [(run.id, run.updated) for run in store.runs(family=[entry.family for entry in entries])],
        len(store.runs(search=[comparison.search, *(entry.search for entry in entries)])),
        store.complete_runs(entry.name for entry in entries),  # a final fit is in no entry's family
    )


def _write(store: Store, comparison: ComparisonRecord, folder: Path, before: Manifest, state: str) -> Manifest:
    from bench.report.document import render  # pandas and matplotlib are slow to import
    from bench.report.results import Results

    after, files = Manifest(state), {}

    def place(name: str, content: bytes) -> str:
        def may_replace(file: Path) -> bool:
            return not file.exists() or before.is_unchanged(file) or (file.is_file() and file.read_bytes() == content)

        actual = at_or_beside(folder / name, may_replace).name
        files[actual], after.hashes[actual] = content, [_hash(content)]
        if actual != name:
            after.moved[name] = actual
        return actual

    render(Results(store, comparison), place)
    # Until all are written, a file may have either content, and a kill must not make it pass for the user's.
    either = {name: before.hashes.get(name, []) + after.hashes.get(name, []) for name in before.hashes | after.hashes}
    Manifest(None, either, after.moved).save(folder)
    for name in before.hashes.keys() - files.keys():  # a chart of an earlier comparison must not linger
        if before.is_unchanged(stale := folder / Path(name).name):
            stale.unlink()
    for name, content in files.items():
        write_whole(folder / name, content)
    after.save(folder)
    return after


def _read(folder: Path) -> dict:
    try:
        return json.loads((folder / MANIFEST).read_text())
    except OSError, ValueError:
        return {}


def _set_format_1_aside(folder: Path) -> list[str]:
    """Its manifest has names but no hashes, so nothing tells whether its files were edited."""
    names = _read(folder).get("files")
    if names is None:
        return []
    files = [file for name in names if (file := folder / Path(name).name).is_file()]
    aside = at_or_beside(folder / "earlier", lambda path: not path.exists())
    aside.mkdir()
    for file in files:
        file.rename(aside / file.name)
    (folder / MANIFEST).unlink()
    return [f"The report from an earlier version of segbench, with any edits to it, is now in {aside}."]
