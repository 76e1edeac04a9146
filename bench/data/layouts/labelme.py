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
from bench.data.classfile import ClassTable, is_background
from bench.data.images.geometry import Shape
from bench.data.images.photos import open_image
from bench.data.images.source import ImageSource
from bench.data.layouts.found import NO_IMAGE, Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import folder_of, split_in, without_suffix
from bench.data.masks.raw import RawMask
from bench.data.masks.shapes import check_stated_shape, checked_points
from bench.data.pairs import Pair
from bench.data.tables import read_json

# The sizes at which LabelMe's own converter draws shapes that have no area.
LINE_WIDTH = 10
POINT_RADIUS = 5


@dataclass(frozen=True)
class LabelMeShapes:
    files: tuple[Path, ...]
    names: tuple[str, ...]

    @property
    def variant(self) -> str:
        return str(self.names)

    def read(self, shape: Shape, page: int | None = None) -> RawMask:
        document = read_json(self.files[0])
        check_stated_shape(document.get("imageHeight"), document.get("imageWidth"), shape)
        canvas, objects = Image.new("I", shape[::-1]), set()
        for number, drawn in enumerate(document["shapes"], 1):
            name = str(drawn.get("label"))
            try:
                _draw(canvas, drawn, 0 if is_background(name) else self.names.index(name))
            except (KeyError, TypeError, IndexError):
                raise ValueError(f"shape {number}, '{name}', is incomplete") from None
            except ValueError as error:
                raise ValueError(f"shape {number}, '{name}': {error}") from None
            if not is_background(name) and name != "__ignore__":  # shapes of one group are parts of one object
                objects.add(number if drawn.get("group_id") is None else (name, str(drawn["group_id"])))
        return RawMask("grey", np.asarray(canvas).astype(np.uint16), objects=len(objects))


def _draw(canvas: Image.Image, shape: dict[str, Any], label: int) -> None:
    draw = ImageDraw.Draw(canvas)
    points = [(x, y) for x, y in checked_points(shape["points"], canvas.size).tolist()]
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
    labelled, labels, kinds, seen = {}, set(), set(), False
    for file in listing.with_suffix(".json"):
        try:
            document = read_json(listing.root / file)
        except InputError as error:
            found.problems.append(str(error))
            continue
        if not isinstance(document, dict) or "shapes" not in document:
            continue
        seen, shapes = True, document["shapes"]
        if not isinstance(shapes, list) or not all(isinstance(shape, dict) for shape in shapes):
            found.problems.append(f"{file}: its shapes are not a list of objects")
            continue
        labels |= {str(shape.get("label")) for shape in shapes}
        kinds |= {str(shape.get("shape_type")) for shape in shapes}
        beside = by_stem.get(without_suffix(file[: -len(".json")]))
        if image := beside or listing.locate(str(document.get("imagePath") or ""), folder_of(file)):
            labelled[image] = file
        else:
            found.problems.append(file + NO_IMAGE)
    if not seen:
        return None
    if kinds == {"rectangle"}:
        raise InputError(f"The LabelMe files in {listing.root} hold boxes only. Segmentation needs polygons or masks.")
    names = ("background", *sorted(label for label in labels if not is_background(label)))
    for image, file in labelled.items():
        drawn = LabelMeShapes((listing.root / file,), names)
        found.pairs.append(Pair(image, ImageSource(listing.root / image), drawn, split_in(folder_of(image))))
    folders = {folder_of(image) for image in labelled}
    for image in listing.images:
        if image not in labelled and folder_of(image) in folders:
            found.add_lone_image(image)
    found.table = ClassTable.of("the LabelMe labels", dict(enumerate(names)))
    return found
