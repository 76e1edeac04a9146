"""COCO JSON: polygons and run-length masks, rasterised by pycocotools."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.errors import InputError
from bench.core.spec import DataSpec
from bench.data.classfile import ClassTable, read_text
from bench.data.images import Shape
from bench.data.layouts.base import Found, Listing, Pair, split_in, split_name, stem_of, words
from bench.data.masks import RawMask

OTHER_TASKS = {"captions", "keypoints", "panoptic", "stuff", "info"}


@dataclass(frozen=True)
class CocoShapes:
    file: Path
    variant: str
    shape: Shape
    regions: tuple[tuple[int, Any], ...]  # label and COCO segmentation

    def read(self, shape: Shape) -> RawMask:
        from pycocotools import mask as rle

        encoded = []
        for label, region in self.regions:
            if isinstance(region, list):
                # pycocotools would take a polygon of two points for a box.
                if polygons := [polygon for polygon in region if len(polygon) >= 6]:
                    encoded.append((label, rle.merge(rle.frPyObjects(polygons, *self.shape))))
            elif tuple(region["size"]) != self.shape:
                raise ValueError(f"a run-length mask of size {region['size']} is on an image of size {self.shape}")
            else:
                listed = isinstance(region["counts"], list)
                encoded.append((label, rle.frPyObjects(region, *self.shape) if listed else region))
        values = np.zeros(self.shape, np.uint16)
        for label, region in sorted(encoded, key=lambda item: -int(rle.area(item[1]))):  # small objects stay on top
            values[rle.decode(region).astype(bool)] = label
        return RawMask("grey", values)


def read_json(file: Path) -> Any:
    try:
        return json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise InputError(f"{file} is not valid JSON: {error}.") from None


def find(listing: Listing, spec: DataSpec) -> Found | None:
    image_stems = {stem_of(path) for path in listing.images}
    files = [f for f in listing.with_suffix(".json") if stem_of(f) not in image_stems]
    documents = {f: read_json(listing.root / f) for f in files if not OTHER_TASKS & set(words(stem_of(f)))}
    documents = {f: d for f, d in documents.items() if isinstance(d, dict) and {"images", "annotations"} <= d.keys()}
    if not documents:
        return None
    found = Found(f"COCO JSON in {', '.join(documents)}; pixels outside every shape are background")
    try:
        # Files of one dataset may number their categories differently, so names decide.
        categories = sorted({(c["id"], str(c["name"])) for d in documents.values() for c in d["categories"]})
        names = list(dict.fromkeys(["background", *(name for _, name in categories)]))
        for file, document in documents.items():
            _add_pairs(found, listing, file, document, names)
    except (KeyError, TypeError) as error:
        raise InputError(f"The COCO JSON in {listing.root} lacks or misuses the entry {error}.") from None
    found.table = ClassTable.of("the COCO categories", dict(enumerate(names)))
    return found


def _add_pairs(found: Found, listing: Listing, file: str, document: dict[str, Any], names: list[str]) -> None:
    label_of = {category["id"]: names.index(str(category["name"])) for category in document["categories"]}
    regions, boxes_only = defaultdict(list), set()
    for annotation in document["annotations"]:
        if annotation.get("segmentation"):
            regions[annotation["image_id"]].append((label_of[annotation["category_id"]], annotation["segmentation"]))
        else:
            boxes_only.add(annotation["image_id"])
    if boxes_only and not regions:
        raise InputError(f"{file} holds boxes only. Segmentation needs polygons or run-length masks.")
    split = split_in(file)
    folders = sorted({split_name(path)[0] for path in listing.images})
    bases = [
        split_name(file)[0],
        *(f for f in folders if split_in(f) == split),
        *(f for f in folders if not split_in(f)),
    ]
    for entry in document["images"]:
        path = listing.locate(entry["file_name"], *bases)
        if not path:
            found.problems.append(f"{entry['file_name']}: listed in {file}, but not found")
        elif entry["id"] in boxes_only:
            found.problems.append(f"{path}: an object in {file} has a box but no outline")
        else:
            drawn = tuple(regions[entry["id"]])
            labels = ",".join(str(label) for label, _ in drawn)
            shapes = CocoShapes(listing.root / file, labels, (entry["height"], entry["width"]), drawn)
            own_split = split or split_in(split_name(path)[0])
            found.pairs.append(Pair(path, listing.root / path, shapes, own_split))
