"""Turn faults of the disk and the database into messages."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench.core.errors import InputError, RunError
from bench.store.project import Project


@contextmanager
def explained(project: Project) -> Iterator[None]:
    try:
        yield
    except InputError, RunError:
        raise
    except Exception as error:
        from bench.store.database import explain

        if message := explain(error, project):
            raise RunError(message) from None
        raise
