"""What a layout is given, the folder's listing, and what it returns, the pairs."""

import os
import re
import unicodedata
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from bench.core.errors import InputError
from bench.data.classfile import CLASS_FILE_NAMES, ClassTable, read_class_file
from bench.data.images import IMAGE_SUFFIXES
from bench.data.masks import LabelSource, MaskFile

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
ROBOFLOW_COPY = re.compile(r"([^/]+)\.rf\.[0-9a-f]+")
SKIPPED_FOLDERS = ("__macosx", "$recycle.bin", "@eadir", "system volume information")


@dataclass(frozen=True)
class Pair:
    name: str  # the image's path inside the dataset
    image: Path
    label: LabelSource
    split: str | None = None

    @property
    def origin(self) -> str | None:
        """Shared by the augmented copies that Roboflow makes of one original."""
        copy = ROBOFLOW_COPY.search(self.name)
        return copy[1] if copy else None


@dataclass
class Found:
    description: str
    pairs: list[Pair] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    void: tuple[int, ...] = ()  # labels that the format defines as not scored
    table: ClassTable | None = None
    class_files: list[Path] = field(default_factory=list)
    lone_masks: dict[str, Pair] = field(default_factory=dict)  # by the problem that each is for training

    def add_lone_mask(self, root: Path, path: str) -> None:
        """A mask without an image cannot be trained on, but predictions can be scored against it."""
        problem = f"{path}: no image"
        self.problems.append(problem)
        self.lone_masks[problem] = Pair(path, root / path, MaskFile(root / path))

    def classes(self) -> ClassTable | None:
        if self.table or not self.class_files:
            return self.table
        tables = [read_class_file(file) for file in self.class_files]
        for file, table in zip(self.class_files, tables):
            if table.entries != tables[0].entries:
                raise InputError(
                    f"{self.class_files[0]} and {file} list different classes. Make them agree, or name the right one "
                    "in data.class_file."
                )
        return tables[0]


def fold(text: str) -> str:
    """The form in which names are compared, since desktops differ in letter case and in how they store accents."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def split_name(path: str) -> tuple[str, str, str]:
    """Folder, stem and lower-case suffix."""
    folder, _, name = path.rpartition("/")
    stem, dot, suffix = name.rpartition(".")
    return (folder, stem, f".{suffix.lower()}") if dot else (folder, name, "")


def stem_of(path: str) -> str:
    return fold(split_name(path)[1])


def without_suffix(path: str) -> str:
    """The folded path, less an image suffix."""
    suffix = split_name(path)[2]
    return fold(path[: -len(suffix)] if suffix in IMAGE_SUFFIXES else path)


def words(name: str) -> list[str]:
    """'JPEGImages' gives jpeg, images; 'train_labels2' gives train, labels, 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"\d+|[^\W\d_]+", fold(spaced))


@cache
def split_in(path: str) -> str | None:
    """The split that the innermost part of `path` to mention one names."""
    for part in reversed(path.split("/")):
        if named := {SPLIT_WORDS[word] for word in words(part) if word in SPLIT_WORDS}:
            return named.pop() if len(named) == 1 else None
    return None


class Listing:
    """Every visible file under a folder, as sorted relative paths with forward slashes."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder." if root.exists() else f"The folder {root} does not exist.")
        self.root = root
        self.files: list[str] = []
        for folder, folders, names in os.walk(root, followlinks=True):
            here = Path(folder)
            folders[:] = [name for name in folders if not _is_skipped(here, name)]
            prefix = "" if here == root else f"{here.relative_to(root).as_posix()}/"
            self.files += [prefix + name for name in names if not name.startswith((".", "~$"))]
        self.files.sort()

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [file for file in self.files if file.lower().endswith(suffixes)]

    @cached_property
    def images(self) -> list[str]:
        return self.with_suffix(*IMAGE_SUFFIXES)

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        return {fold(file): file for file in self.files} | {file: file for file in self.files}

    def locate(self, written: str, *bases: str) -> str | None:
        """The file that a list means, even if the list was written on another machine with other leading folders."""
        parts = [part for part in written.strip().replace("\\", "/").split("/") if part not in ("", ".", "..")]
        for start in range(len(parts)):
            for base in (*bases, ""):
                path = "/".join(([base] if base else []) + parts[start:])
                if found := self._by_folded.get(path) or self._by_folded.get(fold(path)):
                    return found
        return None

    def class_files(self) -> list[Path]:
        named = [(file.rpartition("/")[2].lower(), file) for file in self.with_suffix(*CLASS_FILE_NAMES)]
        for wanted in CLASS_FILE_NAMES:
            if files := [self.root / file for name, file in named if name == wanted]:
                return files
        return []


def _is_skipped(parent: Path, name: str) -> bool:
    folder = parent / name
    if name.startswith(".") or name.lower() in SKIPPED_FOLDERS:
        return True
    return folder.is_symlink() and any(above.resolve() == folder.resolve() for above in (parent, *parent.parents))
