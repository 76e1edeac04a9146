"""The report, built from the database alone and without torch."""

import json
from pathlib import Path

from bench.files import replacing
from bench.spec import digest
from bench.store.records import Store

MANIFEST = ".segbench.json"
MARKDOWN = "README.md"


def write_report(store: Store, comparison_id: str, only_if_changed: bool = False) -> Path:
    comparison = next(row for row in store.comparisons() if row.id == comparison_id)
    entries = store.entries(comparison_id)
    runs = store.runs(family=[entry.family for entry in entries])
    state = digest(
        {name: value for name, value in comparison._asdict().items() if name != "updated"},
        [(*entry, bool(store.cost(entry.cost))) for entry in entries],
        [(run.id, run.updated) for run in runs],
        len(store.runs(search=[comparison.search, *(entry.search for entry in entries)])),
    )
    folder = store.project.reports / comparison.label
    try:
        before = json.loads((folder / MANIFEST).read_text())
    except (OSError, ValueError):
        before = {"state": None, "files": []}
    if only_if_changed and before["state"] == state and all((folder / name).exists() for name in before["files"]):
        return folder / MARKDOWN

    from bench.report.document import render  # pandas and matplotlib are slow to import
    from bench.report.results import Results

    files = render(Results(store, comparison))
    (folder / MANIFEST).unlink(missing_ok=True)
    for name in set(before["files"]) - files.keys():  # a chart of an earlier comparison must not linger
        (folder / Path(name).name).unlink(missing_ok=True)
    for name, content in {**files, MANIFEST: json.dumps({"state": state, "files": list(files)}).encode()}.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content)
    return folder / MARKDOWN
