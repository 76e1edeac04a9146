"""Open what a project remembers of a dataset's splits."""

from pathlib import Path

from bench.core.spec import DataSpec
from bench.data.splits.memory import SplitMemory, dealing_settings
from bench.store.project import Project


def open_split_memory(project: Project, root: Path, spec: DataSpec) -> SplitMemory:
    """Format 1 kept no such record, and a colleague may share only the database. Then its comparisons tell."""
    path = project.stored_path(root)
    memory = SplitMemory(project.splits, path, project.root, spec)
    if memory.is_trained_on or not (project.storage or project.database.is_file()):
        return memory

    from bench.store.database import exists
    from bench.store.history import Store

    if exists(project):
        store = Store(project, create=True)
        earlier = [c for c in store.comparisons() if dealing_settings(c.settings.data) == dealing_settings(spec)]
        store.close()
        moved_here = [c for c in earlier if c.data_path and _has_moved_to(root, c.data_path, c.dataset, project)]
        if found := [comparison for comparison in earlier if comparison.data_path == path] or moved_here:
            memory.restore(found[0].dataset)
    return memory


def _has_moved_to(root: Path, stored_path: str, facts: dict, project: Project) -> bool:
    return not (project.root / stored_path).exists() and all((root / name).exists() for name in facts["test_names"])
