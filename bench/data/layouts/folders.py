"""Mask files that mirror the image files: in folders of their own, or beside the images with a suffix."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import product

from bench.core.errors import InputError, counted, some
from bench.core.spec import DataSpec
from bench.data.layouts.base import Found, Listing, Pair, split_name
from bench.data.layouts.lists import apply_split_lists
from bench.data.layouts.roles import NAME_MARK, Place, bare_stem, read_folder, sort_files
from bench.data.masks import MaskFile

Key = Callable[[Place, str], Hashable]  # of a place and its stem
# From the strictest to the loosest.
STRICT_KEYS: tuple[Key, ...] = (
    lambda place, stem: (place.split, place.folders, stem),
    lambda place, stem: (place.split, place.folders, NAME_MARK.sub("", stem)),
)
LOOSE_KEYS: tuple[Key, ...] = (
    lambda place, stem: (place.folders, stem),
    lambda place, stem: (place.split, stem),
)


@dataclass
class _Alike:
    """The files that share a key."""

    images: list[Place] = field(default_factory=list)
    masks: list[Place] = field(default_factory=list)


def _pair_up(images: list[Place], masks: list[Place]) -> dict[Place, Place]:
    """Match by the strictest key first, and loosen it only for the files left over."""
    paired: dict[Place, Place] = {}
    for key, strip_marks in product(STRICT_KEYS + LOOSE_KEYS, (False, True)):
        taken = set(paired.values())
        by_key: dict[Hashable, _Alike] = defaultdict(_Alike)
        for image in images:
            if image not in paired:
                by_key[key(image, image.stem)].images.append(image)
        for mask in masks:
            if mask not in taken:
                by_key[key(mask, bare_stem(mask.stem) if strip_marks else mask.stem)].masks.append(mask)
        for alike in by_key.values():
            if len(alike.images) == len(alike.masks) == 1:
                if key in STRICT_KEYS or _compatible(alike.images[0], alike.masks[0]):
                    paired[alike.images[0]] = alike.masks[0]
            elif alike.images and alike.masks and key is STRICT_KEYS[0]:
                raise _ambiguous(alike)
    return paired


def _compatible(image: Place, mask: Place) -> bool:
    """A loose key may fill in what one side does not say, never overrule what both say."""
    splits_agree = image.split == mask.split or None in (image.split, mask.split)
    return splits_agree and (image.folders == mask.folders or not image.folders or not mask.folders)


def _ambiguous(alike: _Alike) -> InputError:
    return InputError(
        f"Cannot tell which of these belong together: {some([image.path for image in alike.images])} and "
        f"{some([mask.path for mask in alike.masks])}. Say which to use with --set data.images=FOLDER, "
        "--set data.masks=FOLDER or --set data.mask_suffix=TEXT."
    )


def find(listing: Listing, spec: DataSpec) -> Found | None:
    images, masks = sort_files(listing, spec)
    paired = _pair_up(images, masks)
    if not paired:
        return None
    beside = all(split_name(image.path)[0] == split_name(mask.path)[0] for image, mask in paired.items())
    first_image, first_mask = min((image.path, mask.path) for image, mask in paired.items())
    kind = "masks beside their images" if beside else "image and mask folders"
    found = Found(f"{kind}, such as {first_image} with {first_mask}")
    for image, mask in paired.items():
        pair = Pair(
            image.path, listing.root / image.path, MaskFile(listing.root / mask.path), image.split or mask.split
        )
        found.pairs.append(pair)
    _report_unpaired(found, images, masks, paired)
    taken = set(paired.values())
    for mask in masks:
        if mask not in taken:
            found.add_lone_mask(listing.root, mask.path)
    apply_split_lists(found, listing, [file for file in listing.with_suffix(".txt") if file.count("/") < 3])
    return found


def _report_unpaired(found: Found, images: list[Place], masks: list[Place], paired: dict[Place, Place]) -> None:
    labelled_splits = {mask.split for mask in masks} | {image.split for image in paired}
    labelled_folders = {split_name(image.path)[0] for image in paired}
    unlabelled = []
    for image in images:
        if image not in paired:
            folder = split_name(image.path)[0]
            # Challenges ship test images without masks, and datasets ship previews outside their image folders.
            withheld = image.split == "test" and "test" not in labelled_splits
            named = read_folder(folder)
            aside = folder not in labelled_folders and not named.role and not named.split
            if withheld or aside:
                unlabelled.append(image.path)
            else:
                found.problems.append(f"{image.path}: no mask")
    if unlabelled:
        found.notes.append(
            f"Not used: {counted(len(unlabelled), 'image')} in unlabelled folders ({some(unlabelled, 2)})."
        )
