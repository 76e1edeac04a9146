"""LabelMe: a JSON file of shapes for each image, later shapes on top."""

import base64
import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from bench.core.errors import InputError
from bench.core.spec import DataSpec
from bench.data.classfile import ClassTable
from bench.data.images import Shape, open_image
from bench.data.layouts.base import Found, Listing, Pair, split_in, split_name, without_suffix
from bench.data.layouts.coco import read_json
from bench.data.masks import RawMask

BACKGROUND = "_background_"
# The sizes at which LabelMe's own converter draws shapes that have no area.
LINE_WIDTH = 10
POINT_RADIUS = 5


@dataclass(frozen=True)
class LabelMeShapes:
    file: Path
    variant: str
    names: tuple[str, ...]

    def read(self, shape: Shape) -> RawMask:
        document = read_json(self.file)
        size = (document.get("imageWidth") or shape[1], document.get("imageHeight") or shape[0])
        canvas = Image.new("I", size)
        for drawn in document["shapes"]:
            try:
                _draw(canvas, drawn, self.names.index(drawn["label"]))
            except (KeyError, TypeError, IndexError):
                raise ValueError(f"the shape '{drawn['label']}' is incomplete") from None
        return RawMask("grey", np.asarray(canvas).astype(np.uint16))


def _draw(canvas: Image.Image, shape: dict[str, Any], label: int) -> None:
    draw, points = ImageDraw.Draw(canvas), [tuple(point) for point in shape["points"]]
    match shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle":
            draw.polygon(points, label, label)
        case "rectangle":
            xs, ys = zip(*points)
            draw.rectangle((min(xs), min(ys), max(xs), max(ys)), label)
        case "circle":
            draw.circle(points[0], math.dist(points[0], points[1]), label)
        case "point":
            draw.circle(points[0], POINT_RADIUS, label)
        case "line" | "linestrip":
            draw.line(points, label, LINE_WIDTH)
        case "mask":
            with open_image(io.BytesIO(base64.b64decode(shape["mask"]))) as patch:
                draw.bitmap((int(points[0][0]), int(points[0][1])), Image.fromarray(np.asarray(patch) > 0), label)
        case other:
            raise ValueError(f"the shape type '{other}' is not known")


def find(listing: Listing, spec: DataSpec) -> Found | None:
    found = Found("LabelMe JSON; pixels outside every shape are background")
    by_stem = {without_suffix(path): path for path in listing.images}
    labelled, labels, seen = {}, set(), False
    for file in listing.with_suffix(".json"):
        try:
            document = read_json(listing.root / file)
        except InputError as error:
            found.problems.append(str(error))
            continue
        if isinstance(document, dict) and "shapes" in document:
            seen = True
            beside = by_stem.get(without_suffix(file[: -len(".json")]))
            image = beside or listing.locate(document.get("imagePath") or "", split_name(file)[0])
            labels |= {str(shape.get("label")) for shape in document["shapes"]}
            if image:
                labelled[image] = file
            else:
                found.problems.append(f"{file}: no image")
    if not seen:
        return None
    names = (BACKGROUND, *sorted(labels - {BACKGROUND}))
    for image, file in labelled.items():
        shapes = LabelMeShapes(listing.root / file, str(names), names)
        found.pairs.append(Pair(image, listing.root / image, shapes, split_in(split_name(image)[0])))
    folders = {split_name(image)[0] for image in labelled}
    found.problems += [
        f"{p}: no JSON file" for p in listing.images if p not in labelled and split_name(p)[0] in folders
    ]
    found.table = ClassTable.of("the LabelMe labels", dict(enumerate(("background", *names[1:]))))
    return found
