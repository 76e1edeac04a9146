"""Find a dataset's pairs. A layout is a function that returns what it found, or None if the folder is not its kind."""

from collections.abc import Callable
from pathlib import Path

from bench.core.errors import InputError, counted, unknown
from bench.core.spec import DataSpec
from bench.data.layouts import coco, folders, labelme, lists, public, ultralytics
from bench.data.layouts.base import Found, Listing

# The most particular come first.
LAYOUTS: dict[str, Callable[[Listing, DataSpec], Found | None]] = {
    "ultralytics": ultralytics.find,
    "cityscapes": public.cityscapes,
    "ade20k": public.ade20k,
    "voc": public.voc,
    "lists": lists.find,
    "folders": folders.find,
    "coco": coco.find,
    "labelme": labelme.find,
}


def find_pairs(root: Path, spec: DataSpec) -> Found:
    if spec.layout and spec.layout.lower() not in LAYOUTS:
        raise unknown("data.layout", spec.layout, LAYOUTS)
    listing = Listing(root)
    stated = "folders" if spec.images or spec.masks or spec.mask_suffix else None
    chosen = spec.layout or stated
    for name in [chosen.lower()] if chosen else LAYOUTS:
        found = LAYOUTS[name](listing, spec)
        if found and (found.pairs or found.problems):
            found.class_files = found.class_files or listing.class_files()
            return found
    if not listing.images:
        raise InputError(f"{root} holds no images. They may be JPEG, PNG, TIFF, BMP, WebP or GIF files, not archives.")
    raise InputError(
        f"Found {counted(len(listing.images), 'image file')} in {root}, but no labels that pair with "
        f"{'them in the layout ' + chosen if chosen else 'any'}. Put them in images/ and masks/ under the same names, "
        "or say where they are with --set data.images=FOLDER --set data.masks=FOLDER or --set data.mask_suffix=TEXT."
    )
