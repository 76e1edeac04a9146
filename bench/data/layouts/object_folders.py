"""Masks that number objects, in a folder with a name such as instances/. Masks of classes may lie beside it."""

from bench.core.spec import DataSpec
from bench.data.layouts import folders
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import folder_of, words
from bench.data.masks.files import MaskFile

OBJECT_WORDS = {"instance", "instances", "inst"}


def find(listing: Listing, spec: DataSpec) -> Found | None:
    """With those masks as the only labels."""
    parts = {part for folder in set(map(folder_of, listing.images)) for part in folder.split("/")}
    names = [part for part in parts if OBJECT_WORDS.intersection(words(part))]
    if len(names) != 1 or spec.masks or spec.mask_suffix:
        return None
    return folders.find(listing, spec.model_copy(update={"masks": names[0]}))


def find_with_classes(listing: Listing, spec: DataSpec) -> Found | None:
    numbered = find(listing, spec)
    if not numbered or not all(isinstance(pair.label, MaskFile) for pair in numbered.pairs):
        return numbered
    files = {pair.name: pair.label.files[0] for pair in numbered.pairs}
    found = folders.find(listing.without({file.relative_to(listing.root).as_posix() for file in files.values()}), spec)
    if not found:
        return numbered
    found.object_files = files
    return found
