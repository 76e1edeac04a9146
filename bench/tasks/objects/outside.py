"""Read predicted objects, whichever tool wrote them: COCO JSON, COCO panoptic, or masks of object ids."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.errors import InputError, some
from bench.core.identity import digest
from bench.core.spec import VOID
from bench.core.threads import in_threads
from bench.data.classfile import is_background
from bench.data.images.geometry import Shape
from bench.data.images.photos import DECODE_ERRORS
from bench.data.layouts.coco import Document, read_segment_ids
from bench.data.layouts.listing import Listing
from bench.data.masks.files import MaskFile
from bench.data.masks.patches import Patch, patches_by_value
from bench.data.masks.raw import TRANSPARENT
from bench.data.masks.shapes import check_stated_shape, patch_of
from bench.data.pairs import Pair
from bench.data.tables import read_json
from bench.tasks.objects.coco_files import DETECTIONS, OBJECTS, PANOPTIC
from bench.tasks.objects.reader import ObjectReader
from bench.tasks.objects.scene import Object, Scene
from bench.tasks.semantic.mask_folders import masks_in, match_names

ReadObjects = Callable[[], list[Object]]  # of one image, with any stuff
NO_SCORES = (
    "The predictions have no scores, so AP takes all as equally sure. That lowers it; COCO JSON can hold scores."
)


@dataclass(frozen=True)
class Predictions:
    by_image: list[ReadObjects]
    shapes: Sequence[Shape]
    reader: ObjectReader
    is_panoptic: bool
    threshold: float
    notes: list[str]
    fingerprint: str = ""

    def checked(self) -> Predictions:
        """With a fingerprint. Taking it reads all, and so finds any fault before a study trains."""

        def of_image(read: ReadObjects) -> str:
            return digest(
                [(o.label, o.score, o.patch.box, np.packbits(o.patch.inside).tobytes().hex()) for o in read()]
            )

        return replace(self, fingerprint=digest(list(map(of_image, self.by_image)), self.threshold))

    def __iter__(self) -> Iterator[Scene]:
        return in_threads(lambda item: self._scene(item[0](), item[1]), zip(self.by_image, self.shapes), ahead=2)

    def _scene(self, segments: list[Object], shape: Shape) -> Scene:
        encoding = self.reader.encoding
        objects = [found for found in segments if found.label in encoding.things and found.patch.area]
        if not self.is_panoptic:
            return Scene(shape, objects, None, self.threshold)
        rest = next((label for label in encoding.stuff if is_background(encoding.names[label])), VOID)
        classes = np.full(shape, rest, np.int16)
        for stuff in (found for found in segments if found.label in encoding.stuff):
            stuff.patch.paint(classes, stuff.label)
        return Scene(shape, objects, classes, self.threshold).merged()


def read_predictions(
    place: Path, truths: Sequence[Pair], shapes: Sequence[Shape], reader: ObjectReader, is_panoptic: bool
) -> Predictions:
    """`place` is a folder, or a JSON file."""
    if not (file := place if place.is_file() else _json_in(place, is_panoptic)):
        return Predictions(_from_masks(place, truths, shapes, reader), shapes, reader, is_panoptic, 0, [NO_SCORES])
    with _explained(file):
        document = _with_images_and_categories(file, truths)
        labels, annotations = _labels(document, reader, file), defaultdict(list)
        for annotation in document["annotations"]:
            annotations[annotation["image_id"]].append(annotation)
        by_image: list[ReadObjects] = [
            partial(_from_annotations, annotations[entry["id"]], labels, shape, file)
            for entry, shape in zip(_entries(document, truths, shapes, file), shapes)
        ]
        segments = (segment for each in document["annotations"] for segment in each.get("segments_info", [each]))
        lacks_scores = bool(document["annotations"]) and all("score" not in segment for segment in segments)
        threshold = float((document.get("info") or {}).get("threshold", 0))
    notes = [f"The predictions are read from {file.name}.", *[NO_SCORES] * lacks_scores]
    return Predictions(by_image, shapes, reader, is_panoptic, threshold, notes)


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The predictions in {file} lack or misuse the entry {error}.") from None
    except DECODE_ERRORS as error:
        raise InputError(f"Cannot score the predictions in {file}: {error}.") from None


def _json_in(folder: Path, is_panoptic: bool) -> Path | None:
    files = Listing(folder).with_suffix(".json")
    own = (PANOPTIC, DETECTIONS, OBJECTS) if is_panoptic else (DETECTIONS, OBJECTS)
    files = [name for name in own if name in files][:1] or [
        name for name in files if b'"image_id"' in (folder / name).read_bytes()
    ]
    if len(files) > 1:
        raise InputError(f"Several files in {folder} could hold the predictions: {some(files)}. Name the right one.")
    return folder / files[0] if files else None


def _with_images_and_categories(file: Path, truths: Sequence[Pair]) -> Document:
    """COCO's format for results has only the annotations, and takes the rest from the truth."""
    document = read_json(file)
    document = {"annotations": document} if isinstance(document, list) else document
    if {"images", "categories"} <= document.keys():
        return document
    true_files = {getattr(pair.label, "document", None) for pair in truths}
    if len(true_files) > 1 or not (true_file := true_files.pop()):
        raise InputError(
            f"{file} names images and classes by ids alone, which needs the truth in one COCO file. Add `images` with "
            "their file names, and `categories` with their names."
        )
    truth = read_json(true_file)
    if strangers := {each["image_id"] for each in document["annotations"]} - {each["id"] for each in truth["images"]}:
        raise InputError(f"{file} has the image ids {some(sorted(map(repr, strangers)))}, which {true_file} lacks.")
    return {"images": truth["images"], "categories": truth["categories"]} | document


def _labels(document: Document, reader: ObjectReader, file: Path) -> dict[Any, int]:
    """By category id. Names decide, unless both sides have only one class of objects."""
    names, things = reader.encoding.names, reader.encoding.things
    known = dict.fromkeys(map(str.casefold, reader.ignored), VOID) | {n.casefold(): at for at, n in enumerate(names)}
    used = {s["category_id"] for each in document["annotations"] for s in each.get("segments_info", [each])}
    called = {category["id"]: str(category["name"]) for category in document["categories"]}
    labels = {number: known[called[number].casefold()] for number in used if called[number].casefold() in known}
    strangers = [number for number in used if number not in labels]
    if len(strangers) == len(things) == 1 and things[0] not in labels.values():
        return labels | {strangers[0]: things[0]}
    if strangers:
        raise InputError(
            f"{file} has the classes {some(sorted(called[number] for number in strangers))}, but the truth's are "
            f"{some(names, 24)}. Name them alike."
        )
    return labels


def _entries(document: Document, truths: Sequence[Pair], shapes: Sequence[Shape], file: Path) -> list[Document]:
    """The document's image for each true pair."""
    by_place = {
        (str(entry["file_name"]).replace("\\", "/"), entry.get("page", 1)): entry for entry in document["images"]
    }
    name_of = match_names(list(dict.fromkeys(name for name, _ in by_place)), truths, f"{file} needs exactly one image")
    entries = [by_place[name_of[pair.name], (pair.image.page or 0) + 1] for pair in truths]
    for entry, shape in zip(entries, shapes):
        try:
            check_stated_shape(entry.get("height"), entry.get("width"), shape)
        except ValueError as error:
            raise ValueError(f"for {entry['file_name']}, {error}") from None
    return entries


def _from_annotations(annotations: list[Document], labels: dict[Any, int], shape: Shape, file: Path) -> list[Object]:
    with _explained(file):
        objects = []
        for segment, patch in (pair for annotation in annotations for pair in _segments(annotation, shape, file)):
            if not math.isfinite(score := float(segment.get("score", 1))):
                raise ValueError(f"an object has the score {score}")
            if not segment.get("iscrowd") or "score" in segment:
                objects.append(Object(labels[segment["category_id"]], patch, score))
        return objects


def _segments(annotation: Document, shape: Shape, file: Path) -> list[tuple[Document, Patch]]:
    if "segments_info" not in annotation:
        name = f"an object of image {annotation['image_id']}"
        if not annotation.get("segmentation") and "bbox" in annotation:
            raise ValueError(f"{name} has a box but no outline")
        return [(annotation, patch_of(annotation["segmentation"], shape, name))]
    pictures = [folder / annotation["file_name"] for folder in (file.with_suffix(""), file.parent)]
    ids = read_segment_ids(next((picture for picture in pictures if picture.is_file()), pictures[0]))
    check_stated_shape(ids.shape[0], ids.shape[1], shape)
    listed = {segment["id"]: segment for segment in annotation["segments_info"]}
    return [(listed[number], patch) for number, patch in patches_by_value(ids)]


def _from_masks(
    folder: Path, truths: Sequence[Pair], shapes: Sequence[Shape], reader: ObjectReader
) -> list[ReadObjects]:
    if len(reader.encoding.things) > 1:
        raise InputError(
            f"{folder} holds no COCO JSON, and masks of object ids cannot say which class each object has."
        )
    name_of = match_names(masks_in(Listing(folder)), truths, f"{folder} needs exactly one predicted mask")

    def read(pair: Pair, shape: Shape) -> list[Object]:
        file = folder / name_of[pair.name]
        with _explained(file):
            mask = MaskFile(file).read(page=pair.image.page)
            check_stated_shape(mask.values.shape[0], mask.values.shape[1], shape)
            patches = dict(patches_by_value(np.where(mask.values == TRANSPARENT, 0, mask.values)))
            if mask.lossy or (mask.kind == "grey" and list(patches) == [255]):
                raise ValueError("it does not number its objects; give each a value of its own, and save it as PNG")
        return [Object(reader.encoding.things[0], patch) for patch in patches.values()]

    return [partial(read, pair, shape) for pair, shape in zip(truths, shapes)]
