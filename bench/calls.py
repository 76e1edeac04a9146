"""What all functions of the Python interface share: reading their arguments, and explaining their errors."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.errors import InputError, RunError
from bench.project import Project

PathLike = str | Path
Labels = Sequence[str | int] | str | int


@contextmanager
def explained(project: Project) -> Iterator[None]:
    """Turn faults of the disk and the database into messages."""
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        from bench.store.database import explain

        if message := explain(error, project):
            raise RunError(message) from None
        raise


def resolved(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def split_labels(ignore: Labels) -> list[str]:
    """'11,12' is two labels, but '0,0,0' is one colour."""
    written = [str(label) for label in ([ignore] if isinstance(ignore, str | int) else ignore)]
    return [
        part
        for text in written
        for part in (text.split(",") if re.fullmatch(r"\d+,\d+|\d+(,\d+){3,}", text) else [text])
    ]


def checked_device(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device.lower()):
        raise InputError(f"Unknown device '{device}'. Choose auto, cpu, cuda or cuda:N.")
    return device.lower()
