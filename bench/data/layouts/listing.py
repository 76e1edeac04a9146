"""The files of a dataset's folder."""

import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from bench.core.errors import InputError
from bench.data.classfile import CLASS_FILE_NAMES
from bench.data.images.source import ARRAY_SUFFIX, IMAGE_SUFFIXES
from bench.data.layouts.names import fold, path_parts, stem_of, without_suffix

SKIPPED_FOLDERS = ("__macosx", "$recycle.bin", "@eadir", "system volume information")


class Listing:
    """Every visible file under a folder, as sorted relative paths with forward slashes."""

    def __init__(self, root: Path, files: list[str] | None = None) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder." if root.exists() else f"The folder {root} does not exist.")
        self.root, self.files = root, sorted(_walk(root) if files is None else files)

    def with_all_arrays(self) -> Listing:
        listing = Listing(self.root, self.files)
        listing.images = self.with_suffix(*IMAGE_SUFFIXES)
        return listing

    def without(self, paths: Collection[str]) -> Listing:
        return Listing(self.root, [file for file in self.files if file not in paths]) if paths else self

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [file for file in self.files if file.lower().endswith(suffixes)]

    @cached_property
    def images(self) -> list[str]:
        """An array beside a picture of the same name is left out, since training tools cache pictures so."""
        images = self.with_suffix(*IMAGE_SUFFIXES)
        arrays = set(self.with_suffix(ARRAY_SUFFIX))
        pictures = {without_suffix(path) for path in images if path not in arrays} if arrays else set()
        return [path for path in images if path not in arrays or without_suffix(path) not in pictures]

    @cached_property
    def _image_stems(self) -> set[str]:
        return set(map(stem_of, self.images))

    def documents(self, *suffixes: str) -> list[str]:
        """The files of these kinds that describe the dataset, unlike those that are named after one image."""
        files = self.with_suffix(*suffixes)
        return [file for file in files if without_suffix(stem_of(file)) not in self._image_stems]

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        return {fold(file): file for file in self.files} | {file: file for file in self.files}

    def locate(self, written: str, *bases: str) -> str | None:
        """The file that a list means, even if the list was written on another machine with other leading folders."""
        parts = path_parts(written)
        for start in range(len(parts)):
            for base in (*bases, ""):
                path = "/".join(([base] if base else []) + parts[start:])
                if found := self._by_folded.get(path) or self._by_folded.get(fold(path)):
                    return found
        return None

    def relative(self, path: Path) -> str:
        """Also of a path that lies outside."""
        return Path(os.path.relpath(path, self.root)).as_posix()

    def class_files(self) -> list[Path]:
        named = [(file.rpartition("/")[2].lower(), file) for file in self.with_suffix(*CLASS_FILE_NAMES)]
        for wanted in CLASS_FILE_NAMES:
            if files := [self.root / file for name, file in named if name == wanted]:
                return files
        return []


def _walk(root: Path) -> list[str]:
    files = []
    for folder, folders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        folders[:] = [name for name in folders if not _is_skipped(here, name)]
        prefix = "" if here == root else f"{here.relative_to(root).as_posix()}/"
        files += [prefix + name for name in names if not name.startswith((".", "~$"))]
    return files


def _is_skipped(parent: Path, name: str) -> bool:
    folder = parent / name
    if name.startswith(".") or name.lower() in SKIPPED_FOLDERS:
        return True
    return folder.is_symlink() and any(above.resolve() == folder.resolve() for above in (parent, *parent.parents))
