"""Ultralytics: a data.yaml that names the splits, with mask files or one text file of polygons for each image."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from bench.core.errors import InputError, counted
from bench.core.spec import MAX_CLASSES, DataSpec
from bench.data.classfile import ClassEntry, ClassTable, read_class_file
from bench.data.images.geometry import Shape
from bench.data.images.source import ImageSource
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import SPLIT_WORDS, fold, folder_of, path_parts, split_in, stem_of, without_suffix
from bench.data.masks.files import MaskFile
from bench.data.masks.raw import LabelSource, RawMask
from bench.data.masks.shapes import Region, draw
from bench.data.pairs import Pair
from bench.data.tables import read_text, reason

LABEL_LINE = re.compile(r"\s*(\d{1,9})(?:\.0*)?(?:[ \t]+-?[\d.]+(?:e-?\d+)?){4,}\s*")


@dataclass(frozen=True)
class YoloPolygons:
    """As in Ultralytics, background is one more class after the named ones, or 0 if only one is named."""

    files: tuple[Path, ...]  # without one, the image shows background alone
    ids: tuple[int, ...]

    @property
    def variant(self) -> str:
        return str(self.ids)

    def read(self, shape: Shape, page: int | None = None) -> RawMask:
        regions = []
        lines = [line for file in self.files for line in file.read_text(encoding="utf-8-sig").splitlines()]
        for number, line in enumerate(lines, 1):
            if row := [float(cell) for cell in line.split()]:
                if len(row) < 7 or len(row) % 2 == 0:
                    raise ValueError(f"line {number} is no polygon; boxes cannot serve as masks")
                if row[0] not in self.ids or max(row[1:]) > 1.5:
                    raise ValueError(f"line {number} needs the id of a named class, and coordinates from 0 to 1")
                points = np.array(row[1:]).reshape(-1, 2) * shape[::-1]
                label = int(row[0]) if len(self.ids) > 1 else 1
                regions.append(Region(label, [points.ravel().tolist()], f"line {number}"))
        return draw(tuple(regions), shape, background=max(self.ids) + 1 if len(self.ids) > 1 else 0)


@dataclass(frozen=True)
class _Described:
    """A dataset's YAML file."""

    file: str
    settings: dict[str, Any]
    listing: Listing

    @property
    def names(self) -> dict[int, str]:
        listed = self.settings.get("names", self.settings.get("classes"))
        try:
            if listed is None:
                listed = [f"class_{index}" for index in range(min(int(self.settings["nc"]), MAX_CLASSES + 1))]
            names = {
                int(key): str(name) for key, name in (listed.items() if isinstance(listed, dict) else enumerate(listed))
            }
        except KeyError, TypeError, ValueError, OverflowError:
            names = {}
        if not names or not 0 <= min(names) <= max(names) < 65535:
            raise InputError(f"{self.file} needs `names`: a list of the classes, or their ids with their names.")
        return names

    def files_in(self, source: str) -> list[str]:
        """The pictures of a folder, or of a list. Paths may start from `path` or the file, or be another machine's."""
        listing, here = self.listing, folder_of(self.file)
        bases = ["/".join(path_parts(f"{here}/{self.settings.get('path') or ''}")), here]
        if source.lower().endswith(".txt") and (file := listing.locate(source, *bases)):
            lines = filter(None, map(str.strip, read_text(listing.root / file).splitlines()))
            return [listing.locate(line, folder_of(file), *bases) or line for line in lines]
        parts = path_parts(fold(source))
        exact = ["/".join(["", *path_parts(fold(base)), *parts, ""]) for base in bases]
        for folder in exact:
            if inside := [path for path in listing.images if f"/{fold(path)}".startswith(folder)]:
                return inside
        if source.startswith("..") and (outside := (listing.root / here / source).resolve()).is_dir() and parts:
            return [listing.relative(outside / path) for path in Listing(outside).images]
        for start in range(len(parts)):
            folder = "/{}/".format("/".join(parts[start:]))
            if inside := [p for p in listing.images if folder in f"/{fold(p)}" and "/images/" in f"/{fold(p)}"]:
                return inside
        return []


def _described(listing: Listing) -> _Described | None:
    found = []
    for file in listing.with_suffix(".yaml", ".yml"):
        try:
            settings = yaml.safe_load(read_text(listing.root / file))
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            if stem_of(file) in ("data", "dataset"):
                raise InputError(f"{listing.root / file} is not valid YAML: {reason(error)}") from None
            continue
        if isinstance(settings, dict) and settings.keys() & {"names", "nc", "classes"}:
            training = settings.get("train")
            if isinstance(training, str | list) or (isinstance(training, dict) and "images" in training):
                found.append(_Described(file, settings, listing))
    preferred = [item for item in found if stem_of(item.file) == "data"] or found
    if len(preferred) > 1:
        raise InputError(
            f"{preferred[0].file} and {preferred[1].file} both describe a dataset. Keep one, as data.yaml."
        )
    return preferred[0] if preferred else None


def _sibling(image: str, folder: str) -> str:
    """Its path with the last images/ replaced. Without such a folder, labels lie beside their images."""
    before, found, after = f"/{without_suffix(image)}".rpartition("/images/")
    return f"{before}/{fold(folder)}/{after}"[1:] if found else without_suffix(image)


class _Labels:
    """Finds an image's mask file or its text file."""

    def __init__(self, listing: Listing) -> None:
        self.masks = {without_suffix(path): path for path in listing.images}
        self.texts = {fold(path[:-4]): path for path in listing.with_suffix(".txt")}

    def text_of(self, image: str) -> str | None:
        return self.texts.get(_sibling(image, "labels")) or self.texts.get(without_suffix(image))

    def mask_of(self, image: str, folder: str) -> str | None:
        mask = self.masks.get(_sibling(image, folder))
        return None if mask == image else mask


def find(listing: Listing, spec: DataSpec) -> Found | None:
    if not (described := _described(listing)):
        return None
    settings, names, labels = described.settings, described.names, _Labels(listing)
    sources = [
        (source, split)
        for key, split in SPLIT_WORDS.items()
        for source in (settings[key] if isinstance(settings.get(key), list) else [settings.get(key)])
        if isinstance(source, str) or (isinstance(source, dict) and "images" in source)
    ]
    found, partners = Found("", split_lists=[]), []
    for source, split in sources:
        images, masks, texts = _partners(source, described, labels)
        if masks or texts:
            partners.append((images, masks, texts, split))
        elif split != "test":
            found.problems.append(f"{source}: named in {described.file}, but it holds no labelled images")
    if not partners and "names" not in settings:
        return None
    has_masks = any(masks for _, masks, _, _ in partners)
    skips_unlabelled = bool(settings.get("skip_if_label_file_missing"))
    for images, masks, texts, split in partners:
        for image in images:
            label: LabelSource
            if image in masks:
                label = MaskFile(listing.root / masks[image])
            elif has_masks:
                found.add_lone_image(image)
                continue
            elif image in texts or not skips_unlabelled:
                label = YoloPolygons((listing.root / texts[image],) if image in texts else (), tuple(names))
            else:
                continue
            found.pairs.append(Pair(image, ImageSource(listing.root / image), label, split))
    if not has_masks and (unlabelled := len({i for images, _, texts, _ in partners for i in images if i not in texts})):
        fate = f"Skipped, as {described.file} says" if skips_unlabelled else "Taken as background alone"
        found.notes.append(f"{fate}: {counted(unlabelled, 'image')} without a label file.")
    found.pairs = _without_a_repeated_training_split(found.pairs)
    found.description = f"Ultralytics {described.file} with {'masks' if has_masks else 'polygons'}"
    found.table = _table(described.file, names, settings.get("label_mapping") or {}, has_masks)
    found.void = (255,) if has_masks and len(names) > 1 else ()
    return found


def _partners(source: Any, described: _Described, labels: _Labels) -> tuple[list[str], dict[str, str], dict[str, str]]:
    """A split's images, and by image their masks, or else their text files."""
    images = described.files_in(str(source["images"] if isinstance(source, dict) else source))
    if isinstance(source, dict) and source.get("masks"):
        by_stem = {stem_of(path): path for path in described.files_in(str(source["masks"]))}
        return images, {image: by_stem[stem_of(image)] for image in images if stem_of(image) in by_stem}, {}
    stated_folder = described.settings.get("masks_dir")
    masks = {image: mask for image in images if (mask := labels.mask_of(image, str(stated_folder or "masks")))}
    texts = {} if stated_folder else {image: text for image in images if (text := labels.text_of(image))}
    taken = set(masks.values())
    return [image for image in images if image not in taken], {} if texts else masks, texts


def _without_a_repeated_training_split(pairs: list[Pair]) -> list[Pair]:
    """Ultralytics demands `val`, so a dataset without one names its training folder there too."""
    training = {pair.name for pair in pairs if pair.split == "train"}
    repeats = {pair.name for pair in pairs if pair.split == "val"} == training
    return [pair for pair in pairs if not (repeats and pair.split == "val")]


def find_without_yaml(listing: Listing, spec: DataSpec) -> Found | None:
    """As labelling tools export it, with the names in classes.txt or nowhere."""
    labels = _Labels(listing)
    texts = {image: text for image in listing.images if (text := labels.text_of(image))}
    ids = set()
    for text in texts.values():
        lines = (listing.root / text).read_text(encoding="utf-8-sig", errors="replace").splitlines()
        ids |= {int(line[1]) for line in map(LABEL_LINE.fullmatch, lines) if line}
    if not ids:
        return None
    class_files = [listing.root / spec.class_file] if spec.class_file else listing.class_files()
    entries = read_class_file(class_files[0]).entries if class_files else ()
    names = {index if entry.id is None else entry.id: entry.name for index, entry in enumerate(entries)}
    names = names or {value: f"class_{value}" for value in sorted(ids) if value < MAX_CLASSES}
    found = Found("YOLO polygons", table=_table(class_files[0].name if entries else "their ids", names, {}, False))
    folders = {folder_of(image) for image in texts}
    images = [image for image in listing.images if folder_of(image) in folders]
    for image in images:
        label = YoloPolygons((listing.root / texts[image],) if image in texts else (), tuple(names))
        found.pairs.append(Pair(image, ImageSource(listing.root / image), label, split_in(folder_of(image))))
    if unlabelled := len(images) - len(texts):
        found.notes.append(f"Taken as background alone: {counted(unlabelled, 'image')} without a label file.")
    return found


def _table(file: str, names: dict[int, str], mapping: dict[Any, Any], has_masks: bool) -> ClassTable:
    if len(names) == 1 and not mapping:
        return ClassTable.of(file, {0: "background", 1: next(iter(names.values()))})
    if not has_masks:
        return ClassTable.of(file, names | {max(names) + 1: "background"})
    try:
        mapped = {int(value): names.get(target, "void") for value, target in mapping.items() if int(value) >= 0}
    except AttributeError, TypeError, ValueError, OverflowError:
        raise InputError(f"{file}: `label_mapping` must give, for each value in the masks, a class's id.") from None
    return ClassTable(file, tuple(ClassEntry(name, value) for value, name in sorted((names | mapped).items())))
