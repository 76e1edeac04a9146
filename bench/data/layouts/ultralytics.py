"""Ultralytics: a data.yaml that names the splits, with mask files or one text file of polygons for each image."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from bench.core.errors import InputError
from bench.core.spec import DataSpec
from bench.data.classfile import ClassEntry, ClassTable, read_text
from bench.data.images import Shape
from bench.data.layouts.base import SPLIT_WORDS, Found, Listing, Pair, fold, stem_of, without_suffix
from bench.data.layouts.coco import CocoShapes
from bench.data.masks import LabelSource, MaskFile, RawMask


@dataclass(frozen=True)
class YoloPolygons:
    """As in Ultralytics, background is one more class after the named ones, or 0 if only one is named."""

    file: Path
    variant: str
    classes: int

    def read(self, shape: Shape) -> RawMask:
        regions = []
        # An image without a label file shows background alone.
        lines = self.file.read_text(encoding="utf-8-sig").splitlines() if self.file.exists() else []
        for number, line in enumerate(lines, 1):
            if row := [float(cell) for cell in line.split()]:
                if len(row) < 7 or len(row) % 2 == 0:
                    raise ValueError(f"line {number} is no polygon; boxes cannot serve as masks")
                if not 0 <= row[0] < self.classes or max(row[1:]) > 1.5:
                    raise ValueError(f"line {number} needs a class below {self.classes} and coordinates from 0 to 1")
                points = np.array(row[1:]).reshape(-1, 2) * shape[::-1]
                regions.append((int(row[0]) + 1, [points.ravel().tolist()]))
        values = CocoShapes(self.file, "", shape, tuple(regions)).read(shape).values
        return RawMask("grey", values if self.classes == 1 else np.where(values, values - 1, self.classes))


def _settings(listing: Listing) -> tuple[str, dict[str, Any]] | None:
    found = []
    for file in listing.with_suffix(".yaml", ".yml"):
        try:
            settings = yaml.safe_load(read_text(listing.root / file))
        except yaml.YAMLError as error:
            if stem_of(file) in ("data", "dataset"):
                raise InputError(f"{listing.root / file} is not valid YAML: {error}") from None
            continue
        if isinstance(settings, dict) and {"train", "names"} <= settings.keys():
            found.append((file, settings))
    preferred = [item for item in found if stem_of(item[0]) == "data"] or found
    if len(preferred) > 1:
        raise InputError(f"{preferred[0][0]} and {preferred[1][0]} both describe a dataset. Keep one, as data.yaml.")
    return preferred[0] if preferred else None


def _images(listing: Listing, source: str, base: str) -> list[str]:
    if source.lower().endswith(".txt") and (file := listing.locate(source, base)):
        lines = read_text(listing.root / file).splitlines()
        return [listing.locate(line, base) or line for line in lines if line.strip()]
    parts = [part for part in fold(source).replace("\\", "/").split("/") if part not in ("", ".", "..")]
    for start in range(len(parts)):  # the file's own leading folders may be another machine's
        folder = "/{}/".format("/".join(parts[start:]))
        if inside := [p for p in listing.images if folder in f"/{fold(p)}" and "/images/" in f"/{fold(p)}"]:
            return inside
    return []


def _sibling(image: str, folder: str) -> str:
    before, _, after = f"/{without_suffix(image)}".rpartition("/images/")
    return f"{before}/{fold(folder)}/{after}"[1:]


def find(listing: Listing, spec: DataSpec) -> Found | None:
    if not (described := _settings(listing)):
        return None
    file, settings = described
    listed = settings["names"]
    names = {int(k): str(name) for k, name in (listed.items() if isinstance(listed, dict) else enumerate(listed))}
    masks = {without_suffix(path): path for path in listing.images}
    polygons = {fold(path[:-4]): path for path in listing.with_suffix(".txt")}
    masks_dir = settings.get("masks_dir")
    found = Found(f"Ultralytics {file} with {'masks' if masks_dir else 'polygons'}")
    for key, split in SPLIT_WORDS.items():
        sources = settings.get(key) or []
        for source in [sources] if isinstance(sources, str) else sources:
            images = _images(listing, source, file.rpartition("/")[0])
            partners = [_sibling(image, masks_dir or "labels") for image in images]
            if not any(partner in (masks if masks_dir else polygons) for partner in partners):
                if split != "test":
                    found.problems.append(f"{source}: named in {file}, but it holds no labelled images")
                continue
            for image, partner in zip(images, partners):
                label: LabelSource
                if not masks_dir:
                    label = YoloPolygons(
                        listing.root / polygons.get(partner, partner + ".txt"), str(len(names)), len(names)
                    )
                elif partner in masks:
                    label = MaskFile(listing.root / masks[partner])
                else:
                    found.problems.append(f"{image}: no mask")
                    continue
                found.pairs.append(Pair(image, listing.root / image, label, split))
    found.table = _table(file, names, settings.get("label_mapping") or {}, bool(masks_dir))
    found.void = (255,) if masks_dir and len(names) > 1 else ()
    return found


def _table(file: str, names: dict[int, str], mapping: dict[Any, Any], has_masks: bool) -> ClassTable:
    if len(names) == 1 and not mapping:
        return ClassTable.of(file, {0: "background", 1: next(iter(names.values()))})
    if not has_masks:
        return ClassTable.of(file, names | {len(names): "background"})
    mapped = {int(value): names.get(target, "void") for value, target in mapping.items() if int(value) >= 0}
    return ClassTable(file, tuple(ClassEntry(name, value) for value, name in sorted((names | mapped).items())))
