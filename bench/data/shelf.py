"""Arrays on disk that can always be computed again, within a bound on their size."""

import io
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.core.files import PARTIAL, bytes_under, write_whole

MOST_SHARE_OF_FREE_DISK = 0.25
MEASURED_TIMES = 50  # on the way to the bound, since other workers write too


def is_a_shelf(folder: Path) -> bool:
    """Whether it holds nothing but a shelf's files, and so may be deleted."""
    return folder.is_dir() and all(file.suffix == ".npy" or file.name.startswith(PARTIAL) for file in folder.iterdir())


class Shelf:
    """One file for each array. The bound is on all the shelves in `folder`'s parent together."""

    def __init__(self, folder: Path, most_bytes: float) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        sizes = {shelf: bytes_under(shelf) for shelf in folder.parent.iterdir() if is_a_shelf(shelf)}
        self.measured, self.written = sum(sizes.values()), 0
        self.most_bytes = min(most_bytes, MOST_SHARE_OF_FREE_DISK * (shutil.disk_usage(folder).free + self.measured))
        self.is_full = False
        self._make_room(sizes)

    def _make_room(self, sizes: dict[Path, int]) -> None:
        """The other shelves may keep half of the room. Those that were used longest ago go first."""
        others = sorted(sizes.keys() - {self.folder}, key=lambda shelf: shelf.stat().st_mtime)
        while others and self.measured - sizes.get(self.folder, 0) > self.most_bytes / 2:
            self.measured -= sizes[others[0]]
            shutil.rmtree(others.pop(0), ignore_errors=True)

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.npy"

    def get(self, name: str) -> NDArray | None:
        """Mapped, so that only the part that is used is read. None if it is missing or cut short."""
        try:
            return np.load(self._file(name), mmap_mode="r")
        except OSError, ValueError, EOFError:
            return None

    def has(self, name: str) -> bool:
        return self._file(name).exists()

    def put(self, name: str, array: NDArray) -> None:
        """Does nothing if there is no room."""
        with suppress(OSError):
            if self.written > self.most_bytes / MEASURED_TIMES:
                self.measured, self.written = bytes_under(self.folder.parent), 0
            self.is_full = self.measured + self.written + array.nbytes >= self.most_bytes
            if not self.is_full:
                np.save(content := io.BytesIO(), array)
                write_whole(self._file(name), content.getvalue())
                self.written += content.tell()
