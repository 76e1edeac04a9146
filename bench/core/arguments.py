"""Read the arguments that several commands share."""

import re
from collections.abc import Sequence
from pathlib import Path

from bench.core.errors import InputError

PathLike = str | Path
Labels = Sequence[str | int] | str | int


def resolved(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def split_labels(ignore: Labels) -> list[str]:
    """'11,12' is two labels, but '0,0,0' is one colour."""
    labels = []
    for text in map(str, [ignore] if isinstance(ignore, str | int) else ignore):
        is_several = re.fullmatch(r"\d+,\d+|\d+(,\d+){3,}", text)
        labels += text.split(",") if is_several else [text]
    return labels


def checked_device(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device.lower()):
        raise InputError(f"Unknown device '{device}'. Choose auto, cpu, cuda, cuda:N or mps.")
    return device.lower()
