"""The layouts of well-known datasets, with the label conventions that their makers define."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.core.spec import DataSpec
from bench.data.classfile import ClassTable
from bench.data.images.geometry import Shape
from bench.data.images.photos import open_image
from bench.data.images.source import ARRAY_SUFFIX
from bench.data.layouts import folders
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import fold, folder_of, split_in, stem_of, without_suffix
from bench.data.layouts.split_lists import named_lists
from bench.data.layouts.unread import NothingPairs
from bench.data.masks.files import MaskFile
from bench.data.masks.raw import RawMask
from bench.data.pairs import Pair

VOC_CLASSES = (
    "background,aeroplane,bicycle,bird,boat,bottle,bus,car,cat,chair,cow,diningtable,dog,horse,motorbike,person,"
    "pottedplant,sheep,sofa,train,tvmonitor"
)
CITYSCAPES_CLASSES = (
    "road,sidewalk,building,wall,fence,pole,traffic light,traffic sign,vegetation,terrain,sky,person,rider,car,truck,"
    "bus,train,motorcycle,bicycle"
)
CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)


def _under(listing: Listing, folder: str) -> dict[str, str]:
    """The images inside any folder of this name, by their path without that folder and without a suffix."""
    marker = f"/{folder}/"
    inside = (path for path in listing.images if marker in f"/{path.lower()}")
    return {f"/{without_suffix(path)}".replace(marker, "/", 1): path for path in inside}


def _join(listing: Listing, description: str, images: dict[str, str], masks: dict[str, str]) -> Found:
    found = Found(description)
    for key, path in images.items():
        if key in masks:
            found.pairs.append(Pair.of_files(listing.root, path, masks[key]))
    for key, path in masks.items():
        if key not in images:
            found.add_lone_mask(listing.root, path)
    return found


def _object_files(listing: Listing, images: dict[str, str], files: dict[str, str]) -> dict[str, Path]:
    return {path: listing.root / files[key] for key, path in images.items() if key in files}


def _report_unmasked(found: Found, images: dict[str, str], masks: dict[str, str]) -> None:
    for key, path in images.items():
        if key not in masks and "train_extra" not in path:  # Cityscapes labels those only coarsely
            found.add_lone_image(path)


def voc(listing: Listing, spec: DataSpec) -> Found | None:
    """Pascal VOC, and CVAT's export of the same shape. Most of VOC's images are for detection and have no mask."""
    images = _under(listing, "jpegimages")
    masks = _under(listing, "segmentationclassaug") | _under(listing, "segmentationclass")
    if all(path.endswith(ARRAY_SUFFIX) for path in masks.values()):  # as earlier versions of LabelMe export it
        masks = _under(listing, "segmentationclasspng") or masks
    if not masks:
        return None
    if not images:
        raise NothingPairs(
            f"{listing.root} has masks in the VOC layout, but no JPEGImages. In CVAT, tick 'Save images'."
        )
    found = _join(listing, "Pascal VOC", images, masks)
    objects = _under(listing, "segmentationobject") | _under(listing, "segmentationobjectpng")
    found.object_files = _object_files(listing, images, objects)
    texts = listing.with_suffix(".txt")
    own = [file for file in texts if "imagesets/segmentation" in fold(file)]
    split_lists = own or [file for file in texts if "imagesets/" not in fold(file)]
    if not _under(listing, "segmentationclassaug"):
        split_lists = [file for file in split_lists if "aug" not in fold(file)]
    found.split_lists = split_lists
    if not named_lists(split_lists, spec):
        _report_unmasked(found, images, masks)
    if not listing.class_files() and all(re.fullmatch(r"20\d\d_\d{6}", stem_of(pair.name)) for pair in found.pairs):
        found.table = ClassTable.of("Pascal VOC's class list", dict(enumerate(VOC_CLASSES.split(","))))
    return found


def cityscapes(listing: Listing, spec: DataSpec) -> Found | None:
    def ending(suffix: str) -> dict[str, str]:
        named = [(stem_of(path), path) for path in listing.images]
        # The makers withhold the test labels: those masks mark only the ego vehicle and the borders.
        return {s.removesuffix(suffix): p for s, p in named if s.endswith(suffix) and split_in(p) != "test"}

    images, full = ending("_leftimg8bit"), ending("_gtfine_labelids")
    masks = full or ending("_gtfine_labeltrainids")
    if not images or not masks:
        return None
    found = _join(listing, "Cityscapes, scored on its 19 evaluation classes", images, masks)
    found.pairs = [replace(pair, split=split_in(folder_of(pair.name))) for pair in found.pairs]
    found.lone_masks = {}  # their names are not those of predictions, so they can only be named
    _report_unmasked(found, images, masks)
    found.object_files = _object_files(listing, images, ending("_gtfine_instanceids"))
    found.first_object_number = 1000
    ids = CITYSCAPES_IDS if full else range(len(CITYSCAPES_IDS))
    found.table = ClassTable.of("Cityscapes' class list", dict(zip(ids, CITYSCAPES_CLASSES.split(","))))
    found.void = (*(value for value in range(34) if full and value not in ids), 255)
    return found


@dataclass(frozen=True)
class AdeObjectMask(MaskFile):
    """The full release spells a class in red and green, and an instance in blue."""

    variant: str = "ade20k"

    def read(self, shape: Shape = (0, 0), page: int | None = None) -> RawMask:
        with open_image(self.file) as image:
            rgb = np.asarray(image.convert("RGB")).astype(np.uint16)
        return RawMask("grey", rgb[..., 0] // 10 * 256 + rgb[..., 1])


def ade20k(listing: Listing, spec: DataSpec) -> Found | None:
    named = {without_suffix(path): path for path in listing.images if stem_of(path).startswith("ade_")}
    full = {key.removesuffix("_seg"): path for key, path in named.items() if key.endswith("_seg")}
    if full:
        images = {key: path for key, path in named.items() if path.lower().endswith(".jpg")}
        found = _join(listing, "", images, full)
        _report_unmasked(found, images, full)
        found.lone_masks = {}  # as plain mask files they would be misread, so they can only be named
        found.pairs = [replace(p, label=AdeObjectMask(p.label.files[0]), split=split_in(p.name)) for p in found.pairs]
    elif named or listing.with_suffix("objectinfo150.txt"):
        found = folders.find(listing, DataSpec(images="images", masks="annotations")) or Found("")
    else:
        return None
    found.description, found.void = "ADE20K, where 0 is not scored", (0,)
    return found
