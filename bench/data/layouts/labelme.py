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
from bench.data.masks.patches import Part, Patch, union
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
        values, objects = np.zeros(shape, np.uint16), dict[Any, Part]()
        for number, drawn in enumerate(document["shapes"], 1):
            name = str(drawn.get("label"))
            try:
                label, patch = 0 if is_background(name) else self.names.index(name), _drawn(drawn, shape)
            except KeyError, TypeError, IndexError:
                raise ValueError(f"shape {number}, '{name}', is incomplete") from None
            except ValueError as error:
                raise ValueError(f"shape {number}, '{name}': {error}") from None
            patch.paint(values, label)
            if is_background(name) or name == "__ignore__":  # it cuts a hole in what is under it
                objects = {key: part._replace(patch=part.patch.without(patch)) for key, part in objects.items()}
            else:  # shapes of one group are pieces of one object
                key = number if drawn.get("group_id") is None else (name, str(drawn["group_id"]))
                objects[key] = Part(label, union([objects[key].patch, patch]) if key in objects else patch)
        return RawMask("grey", values, parts=[part for part in objects.values() if part.patch.area])


def _drawn(outline: dict[str, Any], shape: Shape) -> Patch:
    points = [(x, y) for x, y in checked_points(outline["points"], shape).tolist()]
    canvas = Image.new("1", shape[::-1])
    draw = ImageDraw.Draw(canvas)
    match outline.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle":
            draw.polygon(points, 1, 1)
        case "rectangle":
            xs, ys = zip(*points)
            draw.rectangle((min(xs), min(ys), max(xs), max(ys)), 1)
        case "circle":
            draw.circle(points[0], math.dist(points[0], points[1]), 1)
        case "point":
            draw.circle(points[0], POINT_RADIUS, 1)
        case "line" | "linestrip":
            draw.line(points, 1, LINE_WIDTH)
        case "mask":
            with open_image(io.BytesIO(base64.b64decode(outline["mask"]))) as bitmap:
                draw.bitmap((int(points[0][0]), int(points[0][1])), Image.fromarray(np.asarray(bitmap) > 0), 1)
        case other:
            raise ValueError(f"the shape type '{other}' is not known")
    left, top, right, bottom = canvas.getbbox() or (0, 0, 1, 1)
    return Patch.of(np.asarray(canvas.crop((left, top, right, bottom)).convert("L")) > 0, top, left)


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
