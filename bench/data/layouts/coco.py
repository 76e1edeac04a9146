"""COCO JSON: polygons and run-length masks, or panoptic pictures whose colours are segment ids."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.errors import InputError
from bench.core.spec import DataSpec
from bench.data.classfile import ClassTable, is_background
from bench.data.images.geometry import Shape
from bench.data.images.photos import read_photo, to_rgb
from bench.data.images.source import ImageSource
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import folder_of, split_in, stem_of, words
from bench.data.masks.raw import LabelSource, RawMask, pack
from bench.data.masks.shapes import CocoShapes, Region
from bench.data.pairs import Pair
from bench.data.tables import read_json

OTHER_TASKS = {"captions", "keypoints", "stuff", "info"}
MOST_DOCUMENTS_SEARCHED = 20
Document = dict[str, Any]


@dataclass(frozen=True)
class PanopticMask:
    files: tuple[Path, ...]
    classes: tuple[tuple[int, int], ...]  # segment id and class
    objects: int

    @property
    def variant(self) -> str:
        return str((self.classes, self.objects))

    def read(self, shape: Shape, page: int | None = None) -> RawMask:
        ids = pack(np.asarray(to_rgb(read_photo(self.files[0])[0]))[..., ::-1])  # red is the lowest byte
        present, index = np.unique(ids, return_inverse=True)
        class_of = dict(self.classes)
        if unlisted := set(present.tolist()) - class_of.keys() - {0}:
            raise ValueError(f"the segment {min(unlisted)} is not in its segments_info")
        classes = np.array([class_of.get(segment, -1) for segment in present.tolist()])[index.reshape(ids.shape)]
        return RawMask("grey", classes.clip(0).astype(np.uint16), valid=classes >= 0, objects=self.objects)


def find(listing: Listing, spec: DataSpec) -> Found | None:
    files = [file for file in listing.documents(".json") if not OTHER_TASKS & set(words(stem_of(file)))]
    if not (documents := _documents(listing, files)):
        return None
    found = Found(f"COCO JSON in {', '.join(documents)}; pixels outside every shape are background")
    with _explained(listing):
        names = ["background", *(name for name in _category_names(documents) if not is_background(name))]
        for file, document in documents.items():
            _add_shapes(found, listing, file, document, names)
    found.table = ClassTable.of("the COCO categories", dict(enumerate(names)))
    return found


def find_panoptic(listing: Listing, spec: DataSpec) -> Found | None:
    files = listing.documents(".json")[:MOST_DOCUMENTS_SEARCHED]
    documents = _documents(listing, [f for f in files if b'"segments_info"' in (listing.root / f).read_bytes()])
    if not documents:
        return None
    found = Found(f"COCO panoptic in {', '.join(documents)}; pixels outside every segment are void")
    with _explained(listing):
        names = _category_names(documents)
        for file, document in documents.items():
            _add_segments(found, listing, file, document, names)
    found.table = ClassTable.of("the COCO categories", dict(enumerate(names)))
    return found


def _documents(listing: Listing, files: list[str]) -> dict[str, Document]:
    documents = {file: read_json(listing.root / file) for file in files}
    return {f: d for f, d in documents.items() if isinstance(d, dict) and {"images", "annotations"} <= d.keys()}


@contextmanager
def _explained(listing: Listing) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The COCO JSON in {listing.root} lacks or misuses the entry {error}.") from None


def _category_names(documents: dict[str, Document]) -> list[str]:
    """Files of one dataset may number their categories differently, so names decide."""
    categories = sorted({(c["id"], str(c["name"])) for document in documents.values() for c in document["categories"]})
    return list(dict.fromkeys(name for _, name in categories))


def _labels(document: Document, names: list[str]) -> dict[Any, int]:
    position = {name: index for index, name in enumerate(names)}
    return {category["id"]: position.get(str(category["name"]), 0) for category in document["categories"]}


def _add_shapes(found: Found, listing: Listing, file: str, document: Document, names: list[str]) -> None:
    label_of, regions, boxes_only = _labels(document, names), defaultdict(list), set()
    for number, annotation in enumerate(document["annotations"], 1):
        if outline := annotation.get("segmentation"):
            name = f"annotation {annotation.get('id', number)}"
            regions[annotation["image_id"]].append(Region(label_of[annotation["category_id"]], outline, name))
        else:
            boxes_only.add(annotation["image_id"])
    if boxes_only and not regions:
        raise InputError(f"{file} holds boxes only. Segmentation needs polygons or run-length masks.")

    def shapes(entry: Document) -> LabelSource | str:
        if entry["id"] in boxes_only:
            return f"an object in {file} has a box but no outline"
        return CocoShapes(
            (listing.root / file,), (entry.get("height"), entry.get("width")), tuple(regions[entry["id"]])
        )

    _add_pairs(found, listing, file, document, shapes)


def _add_segments(found: Found, listing: Listing, file: str, document: Document, names: list[str]) -> None:
    label_of = _labels(document, names)
    things = {category["id"] for category in document["categories"] if category.get("isthing", 1)}
    annotations = {annotation["image_id"]: annotation for annotation in document["annotations"]}
    folders = sorted({folder_of(path) for path in listing.images}, key=lambda folder: "panoptic" not in folder.lower())
    bases = [file[: -len(".json")], *(folder for folder in folders if split_in(folder) in (split_in(file), None))]
    masks = {image: listing.locate(annotation["file_name"], *bases) for image, annotation in annotations.items()}

    def segments(entry: Document) -> LabelSource | str:
        if not (mask := masks.get(entry["id"])):
            return f"its picture of segments in {file} is not found"
        listed = annotations[entry["id"]]["segments_info"]
        classes = tuple((segment["id"], label_of[segment["category_id"]]) for segment in listed)
        objects = sum(segment["category_id"] in things and not segment.get("iscrowd") for segment in listed)
        return PanopticMask((listing.root / mask,), classes, objects)

    _add_pairs(found, listing.without({mask for mask in masks.values() if mask}), file, document, segments)


def _add_pairs(
    found: Found, listing: Listing, file: str, document: Document, labels: Callable[[Document], LabelSource | str]
) -> None:
    """`labels` gives those of an image's entry, or what is wrong with them."""
    split, folders = split_in(file), sorted({folder_of(path) for path in listing.images})
    bases = [folder_of(file), *(f for f in folders if split_in(f) == split), *(f for f in folders if not split_in(f))]
    bases += [] if split else folders
    for entry in document["images"]:
        if not (path := listing.locate(entry["file_name"], *bases)):
            found.problems.append(f"{entry['file_name']}: listed in {file}, but not found")
        elif isinstance(label := labels(entry), str):
            found.problems.append(f"{path}: {label}")
        else:
            found.pairs.append(Pair(path, ImageSource(listing.root / path), label, split or split_in(folder_of(path))))
