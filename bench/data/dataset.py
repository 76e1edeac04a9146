"""Read a folder into a Dataset: its pairs, classes, groups and splits, with an account of how it was read."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core import revisions
from bench.core.errors import InputError, counted, some
from bench.core.identity import digest, if_revised
from bench.core.spec import DataSpec
from bench.core.threads import Advance
from bench.data import duplicates, splits
from bench.data.classfile import ClassTable, read_class_file, stated_classes
from bench.data.images import Shape, white_level
from bench.data.layouts import find_pairs
from bench.data.layouts.base import Found, Pair
from bench.data.masks import GREY_TO_COLOUR, pack
from bench.data.reading import LabelReader, ReadLabels
from bench.data.survey import Facts, survey

MAX_DEFAULT_SIDE = 512
MOST_PROBLEMS_SHOWN = 40


@dataclass(frozen=True)
class Sample:
    pair: Pair
    shape: Shape
    content: str  # identifies the image's and the labels' content
    split: str
    group: int


class Fold(NamedTuple):
    """Indices of samples."""

    train: list[int]
    val: list[int]


@dataclass(frozen=True)
class Dataset:
    root: Path
    spec: DataSpec
    samples: list[Sample]  # ordered by content, so that names and listing order change nothing
    reader: LabelReader
    pixels: NDArray  # [samples, classes + 1], with void last
    white: int | None  # the level that 16-bit images are scaled from
    duplicates: list[list[str]]
    near_duplicates: list[list[str]]
    notes: list[str]
    warnings: list[str]
    problems: list[str]

    def indices(self, split: str) -> list[int]:
        return [index for index, sample in enumerate(self.samples) if sample.split == split]

    @property
    def split_sizes(self) -> dict[str, int]:
        sizes = Counter(sample.split for sample in self.samples)
        return {name: sizes[name] for name in (*splits.SPLITS, splits.LEFT_OUT) if sizes[name]}

    @cached_property
    def size(self) -> Shape:
        """The working size: as stated, or the typical image's, shrunk to at most 512 pixels a side."""
        if self.spec.size:
            return self.spec.size
        height, width = np.quantile([sample.shape for sample in self.samples], 0.75, axis=0, method="lower")
        scale = 1 if self.spec.crop else min(1, MAX_DEFAULT_SIDE / max(height, width))

        def side(length: int) -> int:
            return min(MAX_DEFAULT_SIDE, max(16, round(length * scale)))

        return side(height), side(width)

    def at_size(self, size: Shape) -> "Dataset":
        """The same samples and splits at another working size."""
        return self if size == self.size else replace(self, spec=self.spec.model_copy(update={"size": size}))

    @cached_property
    def scale(self) -> float:
        """The factor by which a typical image is resized for training."""
        shapes = np.array([sample.shape for sample in self.samples])
        return 1.0 if self.spec.crop else float(np.median((self.size / shapes).min(1)))

    @cached_property
    def fingerprint(self) -> str:
        content = [(sample.content, sample.split, sample.group) for sample in self.samples]
        return digest(content, self.reader.identity, self.size, self.spec.crop, decoding=if_revised(revisions.DECODING))

    def folds(self, count: int) -> list[Fold]:
        """The test split stays out of all of them."""
        if count == 1:
            return [Fold(self.indices("train"), self.indices("val"))]
        pool = sorted(self.indices("train") + self.indices("val"))
        groups, keys = [s.group for s in self.samples], [s.content for s in self.samples]
        part = splits.deal(pool, [1 / count] * count, groups, keys, self.pixels[:, :-1] > 0, self.spec.split_seed)
        return [Fold([i for i in pool if part[i] != k], [i for i in pool if part[i] == k]) for k in range(count)]


class BadFiles(InputError):
    def __init__(self, root: Path, problems: list[str]) -> None:
        lines = problems[:MOST_PROBLEMS_SHOWN]
        if len(problems) > len(lines):
            lines.append(f"and {len(problems) - len(lines):,} more, which `check --json` lists")
        super().__init__(
            f"{counted(len(problems), 'problem')} in {root}:\n"
            + "".join(f"  {line}\n" for line in lines)
            + "Fix or remove these files, or go on without them with --set data.skip_bad_files=true."
        )
        self.problems = problems


def class_table(root: Path, spec: DataSpec, found: Found) -> ClassTable | None:
    if spec.classes:
        return stated_classes(spec.classes)
    return read_class_file(root / spec.class_file) if spec.class_file else found.classes()


def stated_colours(table: ClassTable | None) -> list[int]:
    """The label colours that a lossy mask is known to have held."""
    entries = table.entries if table else ()
    ids = sorted(entry.id for entry in entries if entry.id is not None and entry.id < 256)
    greys = [value * GREY_TO_COLOUR for value in ids] if len(ids) > 1 and np.diff(ids).min() > 16 else []
    return [int(pack(np.array(entry.colour))) for entry in entries if entry.colour] or greys


def read_dataset(
    root: Path, spec: DataSpec, read_labels: ReadLabels, advance: Advance | None = None, strict: bool = True
) -> Dataset:
    """With `strict` off, bad files are listed in `problems` instead of raised."""
    root = root.expanduser().resolve()
    found = find_pairs(root, spec)
    table = class_table(root, spec, found)
    all_facts, anchors = survey(root, found.pairs, spec.lossy_masks, stated_colours(table), advance)
    problems = found.problems + [fact.problem for fact in all_facts if fact.problem]
    usable = [(pair, fact) for pair, fact in zip(found.pairs, all_facts) if not fact.problem]
    fatal = bool(problems) and not spec.skip_bad_files
    if not usable or (fatal and strict):
        raise BadFiles(root, problems)
    usable.sort(key=lambda item: (item[1].image_hash, item[1].label_hash, item[0].split or "", item[0].name))
    pairs, facts = [pair for pair, _ in usable], [fact for _, fact in usable]
    try:
        reader, label_notes = read_labels(facts, [pair.name for pair in pairs], spec, table, found.void, anchors)
        notes = [f"Layout: {found.description}.", *found.notes, *label_notes]
        return _assemble(root, spec, pairs, facts, reader, notes, problems)
    except InputError:
        if fatal:  # the bad files come first, and may well be the cause
            raise BadFiles(root, problems) from None
        raise


def _assemble(
    root: Path,
    spec: DataSpec,
    pairs: list[Pair],
    facts: list[Facts],
    reader: LabelReader,
    notes: list[str],
    problems: list[str],
) -> Dataset:
    names, hashes = [pair.name for pair in pairs], [fact.image_hash for fact in facts]
    pixels = reader.pixel_counts(facts)
    copies = duplicates.equal_sets(hashes)
    groups = duplicates.find_groups(pairs, facts, spec)
    alike = duplicates.equal_sets(groups.alike)
    assigned, made = splits.assign([pair.split for pair in pairs], groups, hashes, pixels[:, :-1] > 0, spec)
    if made:
        notes.append(f"Made a seeded {' and '.join(made)} split, keeping similar images together.")
    warnings = _split_warnings(names, assigned, pixels, reader)
    if groups.aligned:
        warnings.append(
            "Most images look alike, as from a fixed camera, so they were compared by how they differ from the "
            "average. If several show the same object or moment, keep those together with data.group."
        )
    if relabelled := [names[same[0]] for same in copies if len({facts[i].label_hash for i in same}) > 1]:
        warnings.append(f"Copies of one image have different masks: {some(relabelled, 4)}.")
    if problems and spec.skip_bad_files:
        warnings.append(f"Skipped {counted(len(problems), 'bad file')}: {some(problems, 3)}.")
    peaks = [fact.peak for fact in facts if fact.peak is not None]
    return Dataset(
        root=root,
        spec=spec,
        samples=[
            Sample(pair, (fact.shape[0], fact.shape[1]), fact.image_hash + fact.label_hash, split, group)
            for pair, fact, split, group in zip(pairs, facts, assigned, groups.scenes)
        ],
        reader=reader,
        pixels=pixels,
        white=white_level(max(peaks)) if peaks else None,
        duplicates=sorted(sorted(names[i] for i in same) for same in copies),
        near_duplicates=sorted(sorted(names[i] for i in near) for near in alike if len({hashes[i] for i in near}) > 1),
        notes=notes,
        warnings=warnings,
        problems=[] if spec.skip_bad_files else problems,
    )


def _split_warnings(names: list[str], assigned: list[str], pixels: NDArray, reader: LabelReader) -> list[str]:
    warnings = []
    if left_out := sorted(name for name, split in zip(names, assigned) if split == splits.LEFT_OUT):
        warnings.append(
            f"Left out of training and tuning: {counted(len(left_out), 'image')} with a copy, near-copy or group "
            f"member in a held-out split ({some(left_out, 4)})."
        )
    for split in splits.SPLITS:
        counts = pixels[np.array(assigned) == split, :-1].sum(0)
        if not counts.any():
            raise InputError(f"Every pixel of the {split} split is void, so it can neither teach nor score.")
        if absent := [name for name, count in zip(reader.encoding.names, counts) if not count]:
            warnings.append(f"Classes missing from the {split} split: {some(absent, 20)}.")
    return warnings
