"""Kaggle's tables of run lengths: starts that count from 1, each followed by a length."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import counted
from bench.core.spec import DataSpec
from bench.data.classfile import ClassTable
from bench.data.images.geometry import Shape
from bench.data.images.photos import DECODE_ERRORS
from bench.data.images.source import ImageSource, as_levels
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import folder_of, naturally, path_parts, split_in, stem_of, without_suffix
from bench.data.masks.files import joined
from bench.data.masks.patches import Part, Patch
from bench.data.masks.raw import RawMask
from bench.data.pairs import Pair
from bench.data.tables import TABLE_SUFFIXES, Row, read_rows

HEADINGS = {
    "image": ("imageid", "imageidclassid", "imagelabel", "id", "img", "image", "filename"),
    "runs": ("encodedpixels", "rle", "rlemask", "encoding", "annotation", "segmentation", "pixels"),
    "class": ("classid", "class", "category", "categoryid", "celltype", "organ", "label"),
}
IMAGE_AND_CLASS = re.compile(r"(.+\.(?:jpe?g|png|tiff?))_(.+)", re.IGNORECASE)
NO_RUNS = ("", "-1", "nan", "na", "1 0")
SAMPLES = 16
CLEARLY_BETTER = 1.2


@dataclass(frozen=True)
class RunLengths:
    files: tuple[Path, ...]
    regions: tuple[tuple[int, str], ...]  # label and runs
    are_objects: bool
    along_rows: bool = False

    @property
    def variant(self) -> str:
        return str(([label for label, _ in self.regions], self.are_objects, self.along_rows))

    def read(self, shape: Shape, page: int | None = None) -> RawMask:
        parts = [Part(label, Patch.of(self._decoded(runs, shape))) for label, runs in self.regions]
        return joined(shape, parts, self.are_objects)

    def _decoded(self, runs: str, shape: Shape) -> NDArray:
        if not re.fullmatch(r"[\d\s]+", runs) or len(numbers := np.array(runs.split(), float)) % 2:
            raise ValueError(f"'{runs[:30]}' is not pairs of a start and a length")
        starts, ends, size = numbers[::2] - 1, numbers[::2] - 1 + numbers[1::2], shape[0] * shape[1]
        if starts.min() < 0 or ends.max() > size:
            raise ValueError(f"its runs span {starts.min() + 1:.0f} to {ends.max():.0f}, not 1 to {size} at most")
        changes = np.zeros(size + 1, np.int8)
        np.add.at(changes, starts.astype(int), 1)
        np.add.at(changes, ends.astype(int), -1)
        return (changes[:-1].cumsum(dtype=np.int8) > 0).reshape(shape, order="C" if self.along_rows else "F")


def find(listing: Listing, spec: DataSpec) -> Found | None:
    tables = {file: rows for file in listing.documents(*TABLE_SUFFIXES) if (rows := _rows(listing, file))}
    if not tables:
        return None
    found = Found(f"run lengths in {', '.join(tables)}; pixels outside every run are background")
    names = sorted({row.get("class") or "foreground" for rows in tables.values() for row in rows}, key=naturally)
    found.table = ClassTable.of("the table of run lengths", dict(enumerate(["background", *names])))
    found.split_lists = [file for file in listing.documents(".txt", *TABLE_SUFFIXES) if file not in tables]
    labelled = {file: _by_image(file, rows, listing, found) for file, rows in tables.items()}
    listed = {path for by_image in labelled.values() for path in by_image}
    for file, by_image in labelled.items():
        regions = {
            path: tuple((1 + names.index(row.get("class") or "foreground"), row["runs"]) for row in rows if row["runs"])
            for path, rows in by_image.items()
        }
        regions |= dict.fromkeys(_left_out_as_empty(regions, listed, file, listing, found), ())
        are_objects = any(len(own) > len(dict(own)) for own in regions.values())
        for path, own in regions.items():
            label = RunLengths((listing.root / file,), own, are_objects)
            found.pairs.append(
                Pair(path, ImageSource(listing.root / path), label, split_in(file) or split_in(folder_of(path)))
            )
    if _runs_go_along_rows(found.pairs):
        found.notes.append("The runs go along rows, not down columns: only so do they fit the images.")
        found.pairs = [replace(pair, label=_along_rows(pair)) for pair in found.pairs]
    return found


def _rows(listing: Listing, file: str) -> list[Row]:
    if "submission" in stem_of(file):
        return []
    rows = read_rows(listing.root / file, HEADINGS, lambda roles: {"image", "runs"} <= roles) or []
    for row in rows:
        row["runs"] = "" if row["runs"].lower() in NO_RUNS else row["runs"]
        if both := IMAGE_AND_CLASS.fullmatch(row["image"]):
            row["image"], row["class"] = both.groups()
    return rows if any(re.match(r"\d+\s+\d+", row["runs"]) for row in rows) else []


def _by_image(file: str, rows: list[Row], listing: Listing, found: Found) -> dict[str, list[Row]]:
    by_stem, by_image = defaultdict(list), defaultdict(list)
    for path in listing.images:
        by_stem[stem_of(path)].append(path)
    for row in rows:
        paths = by_stem[without_suffix("".join(path_parts(row["image"])[-1:]))]
        paths = [path for path in paths if split_in(folder_of(path)) == split_in(file)] or paths
        if len(paths) == 1:
            by_image[paths[0]].append(row)
        else:
            found.problems.append(f"{row['image']}: listed in {file}, but {'not unique' if paths else 'not found'}")
    return by_image


def _left_out_as_empty(
    regions: dict[str, tuple], listed: set[str], file: str, listing: Listing, found: Found
) -> list[str]:
    """A table either has rows for images with nothing in them, or leaves those out."""
    folders = {folder_of(path) for path in regions if split_in(folder_of(path))}
    if not all(regions.values()):
        return []
    empty = [path for path in listing.images if path not in listed and folder_of(path) in folders]
    if empty:
        found.notes.append(f"Taken as background alone: {counted(len(empty), 'image')} that {file} leaves out.")
    return empty


def _along_rows(pair: Pair) -> RunLengths:
    assert isinstance(pair.label, RunLengths)
    return replace(pair.label, along_rows=True)


def _runs_go_along_rows(pairs: list[Pair]) -> bool:
    """Most competitions count down columns and some along rows, and no table says which.

    Read rightly, outlines are short and lie on the images' edges.
    """
    drawn = [pair for pair in pairs if isinstance(pair.label, RunLengths) and pair.label.regions]
    contrast, length = np.zeros(2), np.ones(2)
    for pair in drawn[:: 1 + len(drawn) // SAMPLES]:
        with suppress(*DECODE_ERRORS):  # the survey names it
            image, shape = pair.image.decode()
            grey = np.nan_to_num(as_levels(image).values[..., :3].mean(2, dtype=np.float32))
            for order, label in enumerate((pair.label, _along_rows(pair))):
                inside = label.read(shape).values > 0
                for axis in (0, 1):
                    outline = np.diff(inside, axis=axis)
                    contrast[order] += np.abs(np.diff(grey, axis=axis))[outline].sum()
                    length[order] += outline.sum()
    down_columns, along_rows = contrast / length**2
    return bool(along_rows > CLEARLY_BETTER * down_columns)
