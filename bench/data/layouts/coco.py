"""COCO JSON: polygons and run-length masks, or panoptic pictures whose colours are segment ids."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.spec import DataSpec
from bench.data.classfile import ClassTable, is_background
from bench.data.images.geometry import Shape
from bench.data.images.photos import read_photo, to_rgb
from bench.data.images.source import ImageSource
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import folder_of, split_in, stem_of, words
from bench.data.masks.patches import Part, patches_by_value
from bench.data.masks.raw import LabelSource, RawMask, pack
from bench.data.masks.shapes import CocoShapes, Region
from bench.data.pairs import Pair
from bench.data.tables import read_json

OTHER_TASKS = {"captions", "keypoints", "stuff", "info"}
MOST_DOCUMENTS_SEARCHED = 20
Document = dict[str, Any]


class Segment(NamedTuple):
    id: int
    label: int
    is_thing: bool
    is_crowd: bool


@dataclass(frozen=True)
class PanopticMask:
    files: tuple[Path, ...]
    segments: tuple[Segment, ...]
    document: Path

    @property
    def variant(self) -> str:
        return str([tuple(segment) for segment in self.segments])

    def read(self, shape: Shape, page: int | None = None) -> RawMask:
        ids = read_segment_ids(self.files[0])
        listed, parts = {segment.id: segment for segment in self.segments}, []
        values, valid = np.zeros(ids.shape, np.uint16), ids > 0
        if 0 in listed:
            values[~valid], valid[:] = listed[0].label, True
        for number, patch in patches_by_value(ids):
            if not (segment := listed.get(number)):
                raise ValueError(f"the segment {number} is not in its segments_info")
            patch.paint(values, segment.label)
            if segment.is_thing:
                parts.append(Part(segment.label, patch, segment.is_crowd))
        return RawMask("grey", values, valid=valid, parts=parts)


def read_segment_ids(file: Path) -> NDArray:
    return pack(np.asarray(to_rgb(read_photo(file)[0]))[..., ::-1])  # red is the lowest byte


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
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise InputError(f"The COCO JSON in {listing.root} lacks or misuses the entry {error}.") from None


def _category_names(documents: dict[str, Document]) -> list[str]:
    """Files of one dataset may number their categories differently, so names decide."""
    categories = sorted({(c["id"], str(c["name"])) for document in documents.values() for c in document["categories"]})
    return list(dict.fromkeys(name for _, name in categories))


def _labels(document: Document, names: list[str]) -> dict[Any, int]:
    position = {name: index for index, name in enumerate(names)}
    return {category["id"]: position.get(str(category["name"]), 0) for category in document["categories"]}


def _things(document: Document) -> set[Any]:
    return {category["id"] for category in document["categories"] if category.get("isthing", 1)}


def _add_shapes(found: Found, listing: Listing, file: str, document: Document, names: list[str]) -> None:
    label_of, regions, boxes_only = _labels(document, names), defaultdict(list), set()
    things = _things(document)
    for number, annotation in enumerate(document["annotations"], 1):
        if outline := annotation.get("segmentation"):
            name, category = f"annotation {annotation.get('id', number)}", annotation["category_id"]
            is_crowd, is_stuff = _is_crowd(annotation), category not in things or not label_of[category]
            regions[annotation["image_id"]].append(Region(label_of[category], outline, name, is_crowd, is_stuff))
        else:
            boxes_only.add(annotation["image_id"])
    if boxes_only and not regions:
        raise InputError(f"{file} holds boxes only. Segmentation needs polygons or run-length masks.")

    def shapes(entry: Document) -> LabelSource | str:
        if entry["id"] in boxes_only:
            return f"an object in {file} has a box but no outline"
        stated_shape = entry.get("height"), entry.get("width")
        return CocoShapes((listing.root / file,), stated_shape, tuple(regions[entry["id"]]))

    _add_pairs(found, listing, file, document, shapes)


def _is_crowd(annotation: Document) -> bool:
    return annotation.get("iscrowd") in (1, "1")


def _add_segments(found: Found, listing: Listing, file: str, document: Document, names: list[str]) -> None:
    label_of, things = _labels(document, names), _things(document)
    annotations = {annotation["image_id"]: annotation for annotation in document["annotations"]}
    folders = sorted({folder_of(path) for path in listing.images}, key=lambda folder: "panoptic" not in folder.lower())
    bases = [file[: -len(".json")], *(folder for folder in folders if split_in(folder) in (split_in(file), None))]
    masks = {image: listing.locate(annotation["file_name"], *bases) for image, annotation in annotations.items()}

    def segments(entry: Document) -> LabelSource | str:
        if not (mask := masks.get(entry["id"])):
            return f"its picture of segments in {file} is not found"
        listed = annotations[entry["id"]]["segments_info"]
        own = (
            Segment(int(s["id"]), label_of[s["category_id"]], s["category_id"] in things, _is_crowd(s)) for s in listed
        )
        return PanopticMask((listing.root / mask,), tuple(own), listing.root / file)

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
