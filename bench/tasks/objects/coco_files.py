"""The files that list a folder's predicted objects. They grow as more images are predicted into it."""

import csv
import hashlib
import io
import json
from collections import defaultdict
from itertools import count
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.files import write_whole
from bench.core.seals import sealed
from bench.core.spec import Encoding
from bench.core.spreadsheets import as_text
from bench.data.images.geometry import Shape
from bench.data.layouts.coco import Document
from bench.tasks.objects.scene import Object, Scene
from bench.tasks.semantic.outputs import not_ours, refuse_unless_ours

OBJECTS, DETECTIONS, PANOPTIC, TABLE = "objects.json", "detections.json", "panoptic.json", "objects.csv"
COLUMNS = ("image", "page", "id", "class", "score", "area", "left", "top", "width", "height")
Place = tuple[str, int | None]  # an image's name, and its page from 1 if it is a stack


class CocoFile:
    def __init__(self, file: Path, encoding: Encoding, threshold: float) -> None:
        self.file, self.info = file, dict[str, Any](description="Predicted by segbench", threshold=threshold)
        self.categories = [
            {"id": label + 1, "name": own.name, "isthing": int(label in encoding.things), "color": list(own.colour)}
            for label, own in enumerate(encoding.classes)
            if label in encoding.things or file.name == PANOPTIC
        ]
        self.images: dict[Place, tuple[Shape, list[Document]]] = {}
        self.earlier_info: Document = {}
        self.has_other_model = False
        refuse_unless_ours(file)
        if file.exists() and file.stat().st_size:
            self._take_over(json.loads(file.read_bytes()))

    def _take_over(self, earlier: Document) -> None:
        self.earlier_info, annotations = earlier["info"], defaultdict(list)
        has_other_threshold = earlier["info"]["threshold"] != self.info["threshold"]
        self.has_other_model = has_other_threshold or earlier["categories"] != self.categories
        for annotation in earlier["annotations"]:
            annotations[annotation["image_id"]].append(annotation)
        for image in earlier["images"]:
            self.images[image["file_name"], image.get("page")] = (
                (image["height"], image["width"]),
                annotations[image["id"]],
            )

    def make_room_for(self, names: set[str]) -> None:
        """Forget these images, which are about to be predicted anew."""
        self.images = {place: entry for place, entry in self.images.items() if place[0] not in names}
        if self.images and self.has_other_model:
            raise InputError(
                f"{self.file} lists another model's objects, for {min(name for name, _ in self.images)} among others. "
                "Name another folder with --out."
            )

    def write(self) -> None:
        images, annotations, numbers = [], list[Document](), count(1)
        for image_id, ((name, page), ((height, width), own)) in enumerate(sorted(self.images.items()), 1):
            images.append({"id": image_id, "file_name": name, "height": height, "width": width})
            images[-1] |= {"page": page} if page else {}
            annotations += [annotation | {"id": next(numbers), "image_id": image_id} for annotation in own]
        document = {"info": self.info, "categories": self.categories, "images": images, "annotations": annotations}
        refuse_unless_ours(self.file)  # again: over many images, there was time to correct it
        write_whole(self.file, sealed(json.dumps(document).encode(), self.file))


class Lists:
    """`objects.json` and `objects.csv`, with `detections.json` or else `panoptic.json`."""

    def __init__(self, folder: Path, names: set[str], encoding: Encoding, threshold: float, is_panoptic: bool) -> None:
        """Raises before anything is written if that would replace anything but unchanged files of segbench's."""
        self.table, self.encoding = folder / TABLE, encoding
        self.objects = CocoFile(folder / OBJECTS, encoding, threshold)
        self.for_scoring = CocoFile(folder / (PANOPTIC if is_panoptic else DETECTIONS), encoding, threshold)
        if (other := folder / (DETECTIONS if is_panoptic else PANOPTIC)).exists():
            raise InputError(f"{other} is from a model for another task. Name another folder with --out.")
        self._refuse_a_foreign_table()
        self.objects.make_room_for(names)
        self.for_scoring.make_room_for(names)

    def _refuse_a_foreign_table(self) -> None:
        """A CSV file has no room for a seal, so objects.json holds its hash."""
        if self.table.exists() and _hash(self.table.read_bytes()) != self.objects.earlier_info.get("table_sha256"):
            raise not_ours(self.table)

    def add(self, place: Place, scene: Scene, panoptic: Document | None) -> None:
        counted = [_annotation(found, scene.shape) | {"object_id": n} for n, found in enumerate(scene.objects, 1)]
        faint = [_annotation(found, scene.shape) for found in scene.candidates if not scene.counts(found)]
        self.objects.images[place] = scene.shape, counted
        self.for_scoring.images[place] = scene.shape, [panoptic] if panoptic else counted + faint

    def write(self) -> None:
        text = io.StringIO()
        table = csv.writer(text, lineterminator="\n")
        table.writerow(COLUMNS)
        for (name, page), (_, annotations) in sorted(self.objects.images.items()):
            for each in annotations:
                label, score = as_text(self.encoding.names[each["category_id"] - 1]), f"{each['score']:.4f}"
                table.writerow((as_text(name), page, each["object_id"], label, score, each["area"], *each["bbox"]))
        content = text.getvalue().encode(errors="replace")
        self.objects.info["table_sha256"] = _hash(content)
        self._refuse_a_foreign_table()
        self.table.unlink(missing_ok=True)  # so that a kill leaves no table whose hash is lost
        self.objects.write()
        self.for_scoring.write()
        write_whole(self.table, content)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def described(found: Object) -> Document:
    box = found.patch.box
    bbox = [box.left, box.top, box.shape[1], box.shape[0]]
    return {"category_id": found.label + 1, "score": found.score, "area": found.patch.area, "bbox": bbox, "iscrowd": 0}


def _annotation(found: Object, shape: Shape) -> Document:
    from pycocotools import mask as rle

    packed = rle.frPyObjects({"size": list(shape), "counts": found.patch.runs(shape)}, *shape)["counts"]
    return described(found) | {"segmentation": {"size": list(shape), "counts": packed.decode()}}
