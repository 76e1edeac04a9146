"""What a layout returns: the pairs, and what is wrong with the files that it could not pair."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.core.errors import InputError
from bench.data.classfile import ClassTable, read_class_file
from bench.data.masks.numbered import NumberedObjects
from bench.data.pairs import Pair

NO_MASK, NO_IMAGE = ": no mask", ": no image"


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
    band_files: tuple[str, ...] = ()  # what marks each band's file, if an image has several
    split_lists: list[str] | None = None  # the only files that may give splits, where the format says so
    object_files: dict[str, Path] = field(default_factory=dict)  # by pair: a second mask, which numbers its objects
    first_object_number: int = 1

    def add_lone_image(self, path: str) -> None:
        self.problems.append(path + NO_MASK)

    def add_lone_mask(self, root: Path, path: str) -> None:
        """A mask without an image cannot be trained on, but predictions can be scored against it."""
        self.problems.append(path + NO_IMAGE)
        self.lone_masks[path + NO_IMAGE] = Pair.of_files(root, path, path)

    def use_object_files(self) -> None:
        """They are read only for a task that needs them."""
        if not self.object_files:
            return
        self.problems += [
            f"{pair.name}: no mask of objects" for pair in self.pairs if pair.name not in self.object_files
        ]
        self.pairs = [
            replace(pair, label=NumberedObjects(pair.label, self.object_files[pair.name], self.first_object_number))
            for pair in self.pairs
            if pair.name in self.object_files
        ]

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
