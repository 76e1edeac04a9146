"""A table with a row for each mask, which can describe any dataset."""

import os
from collections import defaultdict
from dataclasses import replace

from bench.core.errors import InputError, counted
from bench.core.spec import DataSpec
from bench.data.classfile import ClassTable, is_background
from bench.data.images.source import IMAGE_SUFFIXES, ImageSource
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import fold, folder_of, naturally, split_name, stem_of
from bench.data.layouts.roles import read_folder
from bench.data.layouts.split_lists import IMAGE_HEADINGS, SPLIT_HEADINGS, split_called
from bench.data.masks.files import MaskFile, MaskParts
from bench.data.masks.raw import LabelSource
from bench.data.pairs import Pair
from bench.data.tables import TABLE_SUFFIXES, Row, read_rows, read_text

HEADINGS = {
    "image": IMAGE_HEADINGS,
    "mask": ("mask", "maskpath", "maskfile", "maskname", "maskfilename", "masks", "label", "labelpath"),
    "split": SPLIT_HEADINGS,
    "group": ("group",),
    "class": ("class",),
}
BETWEEN_BAND_FILES = "+"


def find(listing: Listing, spec: DataSpec) -> Found | None:
    tables = _tables(listing, spec)
    if not tables:
        return None
    found = Found(f"the manifest {', '.join(tables)}")
    rows_of: dict[tuple[tuple[str, ...], str | None], list[Row]] = defaultdict(list)
    by_name = _by_bare_name(listing)
    for file, rows in tables.items():
        for row in rows:
            if located := _located(row, file, listing, by_name, found):
                rows_of[located[0], _split(row, file, spec)].append(row | {"mask": located[1]})
    labels = _Labels([list({row["mask"]: row for row in rows}.values()) for rows in rows_of.values()], listing, found)
    for ((image, *more_bands), split), rows, label in zip(rows_of, rows_of.values(), labels.sources()):
        source = ImageSource(listing.root / image, more_bands=tuple(listing.root / path for path in more_bands))
        found.pairs.append(Pair(image, source, label, split, rows[0].get("group") or None))
    if any(pair.split for pair in found.pairs):
        found.split_lists = []
        # In a manifest, a split left blank is plainly one for segbench to choose.
        found.pairs = [pair if pair.split else replace(pair, split="train") for pair in found.pairs]
    if unlabelled := sum(not row["mask"] for rows in tables.values() for row in rows):
        found.notes.append(f"The manifest gives no mask in {counted(unlabelled, 'row')}.")
    return found


def _tables(listing: Listing, spec: DataSpec) -> dict[str, list[Row]]:
    """The stated one; or else manifest.csv; or else each whose image and mask columns name files that are here."""
    files = listing.documents(*TABLE_SUFFIXES)
    chosen = [spec.manifest] if spec.manifest else [file for file in files if stem_of(file) == "manifest"]
    tables = {}
    for file in chosen or files:
        is_empty = bool(chosen) and not read_text(listing.root / file).strip()
        rows = read_rows(listing.root / file, HEADINGS, lambda roles: {"image", "mask"} <= roles)
        if is_empty or (chosen and rows == []) or (spec.manifest and not rows):
            raise InputError(f"{file} needs a header with the columns image and mask, and a row under it.")
        rows = rows or []
        masks = (_locate(row["mask"], file, listing) for row in rows)
        if rows and (chosen or any(mask and split_name(mask)[2] in IMAGE_SUFFIXES for mask in masks)):
            tables[file] = rows
    return tables


def _locate(written: str, file: str, listing: Listing) -> str | None:
    """From the manifest's own folder, even outside the dataset, or else as a list's paths are found."""
    path = listing.root / folder_of(file) / written.replace("\\", "/")
    is_there = split_name(written)[2] in IMAGE_SUFFIXES and os.path.isfile(path)  # noqa: PTH113 (Path's raises)
    return listing.relative(path) if is_there else listing.locate(written, folder_of(file))


def _by_bare_name(listing: Listing) -> dict[tuple[str, str], str]:
    """For a manifest that leaves out folders: each file whose name no other image, or no other mask, has."""
    paths = defaultdict(list)
    for path in listing.images:
        paths[read_folder(folder_of(path)).role or "image", fold(path.rpartition("/")[2])].append(path)
    return {key: own[0] for key, own in paths.items() if len(own) == 1}


def _located(
    row: Row, file: str, listing: Listing, by_name: dict[tuple[str, str], str], found: Found
) -> tuple[tuple[str, ...], str] | None:
    """The paths of a row's image files, and of its mask."""
    if not row["mask"]:
        return None
    whole = _locate(row["image"], file, listing)
    written = [*([row["image"]] if whole else row["image"].split(BETWEEN_BAND_FILES)), row["mask"]]
    roles = ["image"] * (len(written) - 1) + ["mask"]
    paths = [
        _locate(path.strip(), file, listing) or by_name.get((role, fold(path))) for path, role in zip(written, roles)
    ]
    found.problems += [f"{name}: listed in {file}, but not found" for name, path in zip(written, paths) if not path]
    *images, mask = [path for path in paths if path] or [""]
    return (tuple(images), mask) if all(paths) else None


def _split(row: Row, file: str, spec: DataSpec) -> str | None:
    if not row.get("split"):
        return split_called(stem_of(file), spec)
    if split := split_called(row["split"], spec):
        return split
    raise InputError(f"{file} puts {row['image']} in the split '{row['split']}'. Write train, val or test.")


class _Labels:
    """One mask for an image holds its labels. Several are binary: each an object, or of the class in its row."""

    def __init__(self, by_image: list[list[Row]], listing: Listing, found: Found) -> None:
        self.by_image, self.root = by_image, listing.root
        names = {row.get("class", "") for rows in by_image for row in rows}
        self.has_parts = any(len(rows) > 1 for rows in by_image)
        self.classes = []
        if self.has_parts and any(names):
            if "" in names:
                raise InputError("The manifest gives a class for some masks and not for others. Give one for each.")
            self.classes = ["background", *sorted((name for name in names if not is_background(name)), key=naturally)]
            found.table = ClassTable.of("the manifest", dict(enumerate(self.classes)))

    def sources(self) -> list[LabelSource]:
        return [
            self._parts(rows) if self.has_parts else MaskFile(self.root / rows[0]["mask"]) for rows in self.by_image
        ]

    def _parts(self, rows: list[Row]) -> MaskParts:
        files = tuple(self.root / row["mask"] for row in rows)
        if not self.classes:
            return MaskParts(files, tuple(range(1, len(files) + 1)), are_objects=True)
        return MaskParts(files, tuple(0 if is_background(r["class"]) else self.classes.index(r["class"]) for r in rows))
