"""Text files named after splits, with an image's and a mask's path on each line."""

import re

from bench.core.spec import DataSpec
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import folder_of, stem_of
from bench.data.layouts.split_lists import lines_of, named_lists
from bench.data.pairs import Pair

_PATH = r"""["']?(.+?\.(?:jpe?g|png|tiff?|bmp|webp|gif|avif|npy))["']?"""
TWO_COLUMNS = re.compile(rf"{_PATH}[\s,;]+{_PATH}", re.IGNORECASE)


def find(listing: Listing, spec: DataSpec) -> Found | None:
    found = Found("lists of image and mask paths", split_lists=[])
    seen, lists = set(), named_lists(listing.documents(".txt", ".lst", ".csv"), spec)
    for file, split in lists.items():
        for row in filter(None, map(TWO_COLUMNS.fullmatch, lines_of(listing, file))):
            image, mask = (listing.locate(path, folder_of(file)) for path in row.groups())
            if not image or not mask:
                found.problems.append(f"{row[2] if image else row[1]}: listed in {file}, but not found")
            elif (image, split) not in seen:
                seen.add((image, split))
                found.pairs.append(Pair.of_files(listing.root, image, mask, split))
    # A list of bare names needs the folders to find its masks. A test split often has none.
    without_pairs = {"train", "val"} - {split for _, split in seen}
    if not seen or any(_names_images(listing, file) for file, split in lists.items() if split in without_pairs):
        return None
    return found


def _names_images(listing: Listing, file: str) -> bool:
    return bool(set(map(stem_of, lines_of(listing, file))) & set(map(stem_of, listing.images)))
