"""Find a dataset's pairs. A layout is a function that returns what it found, or None if the folder is not its kind."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from bench.core.errors import counted, some, unknown
from bench.core.spec import DataSpec
from bench.data.images.source import IMAGE_SUFFIXES
from bench.data.layouts import (
    coco,
    folders,
    given_splits,
    kaggle,
    labelme,
    lists,
    manifest,
    nnunet,
    object_folders,
    public,
    regions,
    ultralytics,
    unread,
)
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import folder_of

# The most particular come first.
LAYOUTS: dict[str, Callable[[Listing, DataSpec], Found | None]] = {
    "manifest": manifest.find,
    "ultralytics": ultralytics.find,
    "nnunet": nnunet.find,
    "cityscapes": public.cityscapes,
    "ade20k": public.ade20k,
    "voc": public.voc,
    "lists": lists.find,
    "panoptic": coco.find_panoptic,
    "folders": folders.find,
    "coco": coco.find,
    "labelme": labelme.find,
    "kaggle": kaggle.find,
    "yolo": ultralytics.find_without_yaml,
    "instances": object_folders.find,
}


def find_pairs(root: Path, spec: DataSpec, with_objects: bool = False) -> Found:
    if spec.layout and spec.layout.lower() not in LAYOUTS:
        raise unknown("data.layout", spec.layout, LAYOUTS)
    everything = Listing(root)
    region_files = regions.region_files(everything, spec.region) if spec.region else []
    listing = everything.without({region.path for region in region_files})
    found = _in_the_first_layout_that_fits(listing, spec, with_objects)
    found.class_files = found.class_files or listing.class_files()
    given_splits.settle(found, listing, spec)
    if with_objects:
        found.use_object_files()
    elif found.object_files:
        found.notes.append("A second mask numbers each image's objects, which --task instance or panoptic would use.")
    if spec.region:
        regions.attach(found, listing, region_files, spec.region)
    found.notes += _unused(found, listing)
    return found


def _in_the_first_layout_that_fits(listing: Listing, spec: DataSpec, with_objects: bool) -> Found:
    stated = "manifest" if spec.manifest else "folders" if spec.images or spec.masks or spec.mask_suffix else None
    chosen = spec.layout or stated
    for name in [chosen.lower()] if chosen else LAYOUTS:
        found = object_folders.find_with_classes(listing, spec) if with_objects and name == "folders" else None
        found = found or LAYOUTS[name](listing, spec)
        if found and (found.pairs or found.problems):
            return found
    if not chosen and (found := folders.find(listing.with_all_arrays(), spec)):  # a.npy as the mask of a.jpg
        return found
    raise unread.nothing_pairs(listing, spec)


def _unused(found: Found, listing: Listing) -> list[str]:
    """Counts every picture that is in no pair and no problem, whichever layout passed it over."""
    start = len(listing.root.as_posix().rstrip("/")) + 1
    used = {file.as_posix()[start:] for pair in found.pairs for file in pair.files}
    used |= {problem.partition(": ")[0] for problem in found.problems}
    folders = Counter(folder_of(path) for path in listing.with_suffix(*IMAGE_SUFFIXES) if path not in used)
    places = [f"{count:,} in {folder or 'the top folder'}" for folder, count in folders.most_common()]
    return [f"Not used: {counted(folders.total(), 'image file')} ({some(places, 4)})."] if folders else []
