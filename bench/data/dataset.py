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
from bench.core.spec import Bands, DataSpec
from bench.core.threads import Advance
from bench.data.bad_files import BadFiles
from bench.data.classfile import ClassTable, read_class_file, stated_classes
from bench.data.images import facts as image_facts
from bench.data.images.geometry import Shape, as_seen, exceeds, scaled
from bench.data.layouts import find_pairs
from bench.data.layouts.found import Found
from bench.data.marks import mark_of
from bench.data.masks.raw import GREY_TO_COLOUR, pack
from bench.data.pairs import Pair
from bench.data.reading import LabelReader, ReadLabels
from bench.data.splits import account
from bench.data.splits.assignment import LEFT_OUT, SPLITS, split_up
from bench.data.splits.dealing import deal
from bench.data.splits.groups import equal_sets, find_groups
from bench.data.splits.memory import Placed, SplitMemory
from bench.data.survey import Survey, survey

MAX_DEFAULT_SIDE = TILE_SIDE = 512


@dataclass(frozen=True)
class Sample:
    pair: Pair
    shape: Shape
    content: str  # identifies the image's and the labels' content
    split: str
    group: int
    mark: str = ""  # by which a checkpoint knows it again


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
    census: list[NDArray] | None  # for each sample, rows of an object's class and area, if the labels have objects
    bands: Bands | None  # None for ordinary photos
    band_count: int  # that are used
    placed: list[Placed]  # for the project to remember
    duplicates: list[list[str]]
    near_duplicates: list[list[str]]
    notes: list[str]
    warnings: list[str]
    problems: list[str]

    def indices(self, split: str) -> list[int]:
        return [index for index, sample in enumerate(self.samples) if sample.split == split]

    @property
    def objects(self) -> int | None:
        return None if self.census is None else sum(map(len, self.census))

    @property
    def split_sizes(self) -> dict[str, int]:
        sizes = Counter(sample.split for sample in self.samples)
        return {name: sizes[name] for name in (*SPLITS, LEFT_OUT) if sizes[name]}

    @cached_property
    def typical_shape(self) -> Shape:
        height, width = np.quantile([sample.shape for sample in self.samples], 0.75, axis=0, method="lower").tolist()
        return int(height), int(width)

    @cached_property
    def size(self) -> Shape:
        """The working size: as stated, or the typical image's, shrunk to at most 512 pixels a side."""
        if self.spec.size:
            return self.spec.size
        height, width = self.typical_shape
        scale = self.spec.crop_scale if self.spec.crop else min(1, MAX_DEFAULT_SIDE / max(height, width))

        def side(length: int) -> int:
            return min(MAX_DEFAULT_SIDE, max(16, round(length * scale)))

        return side(height), side(width)

    def at_size(self, size: Shape) -> Dataset:
        """The same samples and splits at another working size."""
        return self if size == self.size else replace(self, spec=self.spec.model_copy(update={"size": size}))

    def at_scale(self, scale: float, largest_whole_side: int) -> Dataset:
        """With a typical image resized by this factor: whole if it is then small enough, and otherwise in tiles."""
        height, width = (max(16, side) for side in scaled(self.typical_shape, scale))
        if max(height, width) <= largest_whole_side:
            return self.at_size((height, width))
        tiles = {"crop": True, "crop_scale": round(scale, 3), "size": (min(height, TILE_SIDE), min(width, TILE_SIDE))}
        return replace(self, spec=self.spec.model_copy(update=tiles))

    def seen(self, shape: Shape) -> Shape:
        """The shape that an image is resized to for training. Crops and panoramas exceed the working size."""
        return scaled(shape, self.spec.crop_scale) if self.spec.crop else as_seen(shape, self.size)

    @cached_property
    def panoramas(self) -> list[Sample]:
        tiled = {shape for shape in {sample.shape for sample in self.samples} if exceeds(self.seen(shape), self.size)}
        return [] if self.spec.crop else [sample for sample in self.samples if sample.shape in tiled]

    @cached_property
    def scale(self) -> float:
        """The factor by which a typical image is resized for training."""
        shapes = np.array([sample.shape for sample in self.samples])
        return self.spec.crop_scale if self.spec.crop else float(np.median((self.size / shapes).min(1)))

    @cached_property
    def fingerprint(self) -> str:
        content = [(sample.content, sample.split, sample.group) for sample in self.samples]
        return digest(
            content,
            self.reader.identity,
            self.size,
            self.spec.crop,
            decoding=if_revised(revisions.DECODING),
            bands=self.bands,
            panoramas=len(self.panoramas) or None,
            crop_scale=self.scale if self.spec.crop and self.scale != 1 else None,
        )

    def folds(self, count: int) -> list[Fold]:
        """The test split stays out of all of them."""
        if count == 1:
            return [Fold(self.indices("train"), self.indices("val"))]
        pool = sorted(self.indices("train") + self.indices("val"))
        groups, keys = [s.group for s in self.samples], [s.content for s in self.samples]
        if len({groups[index] for index in pool}) < count:
            raise InputError(
                f"The training and validation images form too few independent groups for {count} folds. Use fewer "
                "folds. Or group fewer images, with data.group = false or data.similarity = 1."
            )
        part = deal(pool, [1 / count] * count, groups, keys, self.pixels[:, :-1] > 0, self.spec.split_seed)
        return [Fold([i for i in pool if part[i] != k], [i for i in pool if part[i] == k]) for k in range(count)]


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
    root: Path,
    spec: DataSpec,
    read_labels: ReadLabels,
    advance: Advance | None = None,
    strict: bool = True,
    memory: SplitMemory | None = None,
    with_objects: bool = False,
) -> Dataset:
    """With `strict` off, bad files are listed in `problems` instead of raised."""
    root = root.expanduser().resolve()
    found = find_pairs(root, spec, with_objects)
    table = class_table(root, spec, found)
    usable, problems = _usable(survey(root, found.pairs, spec.lossy_masks, stated_colours(table), advance), spec)
    problems = found.problems + problems
    fatal = bool(problems) and not spec.skip_bad_files
    if not usable.pairs or (fatal and strict):
        raise BadFiles(root, problems)
    try:
        reader, label_notes = read_labels(usable, spec, table, found.void)
        dataset = _assemble(root, spec, usable, reader, found.band_files, memory)
    except InputError:
        if fatal:  # the bad files come first, and may well be the cause
            raise BadFiles(root, problems) from None
        raise
    skipped = [f"Skipped {counted(len(problems), 'bad file')}: {some(problems, 3)}."] if problems and not fatal else []
    notes = [f"Layout: {found.description}.", *found.notes, *label_notes, *dataset.notes]
    if panoramas := [sample.pair.title for sample in dataset.panoramas]:
        notes.append(f"Too elongated to be fitted whole, and so cut into tiles: {some(sorted(panoramas), 4)}.")
    return replace(dataset, notes=notes, warnings=dataset.warnings + skipped, problems=problems if fatal else [])


def _usable(surveyed: Survey, spec: DataSpec) -> tuple[Survey, list[str]]:
    """The pairs without a problem, in order of content, and the others' problems."""
    readable = surveyed.where(lambda fact: not fact.problem)
    pairs, facts = readable.pairs, readable.facts
    odd = image_facts.odd_band_counts([fact.image for fact in facts], spec.bands)
    kept = [index for index in range(len(pairs)) if index not in odd]
    kept.sort(key=lambda i: (facts[i].image.hash, facts[i].label_hash, pairs[i].split or "", pairs[i].name))
    return readable.part(kept), surveyed.problems + [f"{pairs[i].title}: {reason}" for i, reason in odd.items()]


def _assemble(
    root: Path,
    spec: DataSpec,
    usable: Survey,
    reader: LabelReader,
    band_files: tuple[str, ...],
    memory: SplitMemory | None,
) -> Dataset:
    pairs, facts, images = usable.pairs, usable.facts, [fact.image for fact in usable.facts]
    titles, hashes = [pair.title for pair in pairs], [image.hash for image in images]
    pixels = reader.pixel_counts(facts)
    groups = find_groups(usable, pixels[:, :-1] > 0, spec)
    assignment = split_up(usable, groups, pixels[:, :-1] > 0, spec, memory)
    warnings = account.warnings(titles, assignment, groups, pixels, reader.encoding.names)
    copies, alike = equal_sets(hashes), equal_sets(groups.alike)
    if relabelled := [titles[same[0]] for same in copies if len({facts[i].label_hash for i in same}) > 1]:
        warnings.append(f"Copies of one image have different masks: {some(relabelled, 4)}.")
    training = [index for index, split in enumerate(assignment.splits) if split == "train"]
    bands = image_facts.choose_bands(images, training, spec.bands, band_files)
    notes = [image_facts.describe(bands)] if bands else []
    if stacks := {pair.name for pair in pairs if pair.image.page is not None}:
        notes.append(f"Each page of the {counted(len(stacks), 'stack')} is a sample.")
    return Dataset(
        root=root,
        spec=spec,
        samples=[
            Sample(pair, (fact.shape[0], fact.shape[1]), fact.image.hash + fact.label_hash, split, group, mark_of(fact))
            for pair, fact, split, group in zip(pairs, facts, assignment.splits, groups.scenes)
        ],
        reader=reader,
        pixels=pixels,
        census=reader.census(facts),
        bands=bands,
        band_count=len(bands.used) if bands else max(image_facts.band_counts(images, ())),
        placed=list(map(Placed, hashes, titles, assignment.homes)),
        duplicates=sorted(sorted(titles[i] for i in same) for same in copies),
        near_duplicates=sorted(sorted(titles[i] for i in near) for near in alike if len({hashes[i] for i in near}) > 1),
        notes=notes + account.notes(titles, assignment, groups),
        warnings=warnings,
        problems=[],
    )
