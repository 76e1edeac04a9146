"""Mask files that mirror the image files: in folders of their own, or beside the images with a suffix."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from bench.data.layouts.base import SPLIT_WORDS, Found, Listing, Pair, fold, split_name, without_suffix, words
from bench.data.layouts.lists import apply_split_lists
from bench.data.masks import MaskFile
from bench.errors import InputError, counted, some
from bench.spec import DataSpec

IMAGE_WORDS = {"image", "images", "img", "imgs", "jpegimages", "photo", "photos", "frames", "rgb", "input", "inputs"}
IMAGE_WORDS |= {"original", "originals", "raw", "pictures", "stills"}
MASK_WORDS = {"mask", "masks", "label", "labels", "labeled", "labelled", "annotation", "annotations", "annot", "ann"}
MASK_WORDS |= {"gt", "gts", "groundtruth", "truth", "seg", "segs", "segmentation", "segmentations", "target", "targets"}
MASK_WORDS |= {"trimaps", "manual"}
# Words that say nothing about which pair a file belongs to.
FILLER_WORDS = {"dir", "ground", "jpeg", "jpg", "png", "data", "set", "approved", "full", "701"}
_MARKS = r"masks?|labels?|gt|seg|segmentation|annot|annotation|fuse|anno|ann"
MASK_SUFFIX = re.compile(rf"(.+?)[-_. ]+(?:({_MARKS})|l|m|lab)")
NAME_MARK = re.compile(rf"^(?:{_MARKS}|images?|img)[-_. ]*|[-_. ]+(?:images?|img|sat|rgb)$")
INSTANCE_MASK = "___save"  # Acme AI's exports hold these beside the class masks


@dataclass(frozen=True)
class Place:
    """A file, with its path reduced to what it shares with its partner."""

    path: str
    split: str | None
    folders: tuple[str, ...]
    stem: str


@cache
def _read_folder(folder: str) -> tuple[str | None, str | None, tuple[str, ...]]:
    """The role, the split, and what is left of the path without them."""
    role, split, rest = None, None, []
    for part in folder.split("/"):
        found = words(re.sub(r"(?i)^(train|val|test)(?=annot|mask|label|image)", r"\1 ", part))
        role = "mask" if MASK_WORDS & set(found) else "image" if IMAGE_WORDS & set(found) else role
        named = [SPLIT_WORDS[word] for word in found if word in SPLIT_WORDS]
        split = named[0] if len(named) == 1 else split
        known = IMAGE_WORDS | MASK_WORDS | SPLIT_WORDS.keys()
        if known & set(found):
            part = " ".join(word for word in found if word not in known and word not in FILLER_WORDS)
        rest += [fold(part)] if part else []
    return role, split, tuple(rest)


def _inside(path: str, folder: str | None) -> str | None:
    """`path` without the stated folder, wherever in the path that is; None if it lies elsewhere."""
    marker = "/{}/".format(fold((folder or "").replace("\\", "/").removeprefix("./").strip("/")))
    return f"/{fold(path)}".replace(marker, "/", 1)[1:] if marker in f"/{fold(path)}" else None


def _sort_files(listing: Listing, spec: DataSpec) -> tuple[list[Place], list[Place]]:
    images: list[Place] = []
    masks: list[Place] = []
    stems = {(split_name(path)[0], fold(split_name(path)[1])) for path in listing.images}
    jpegs = {without_suffix(path) for path in listing.with_suffix(".jpg", ".jpeg")}
    # If every folder is named like a mask folder, as segmentation_data/ is, the names tell nothing.
    has_mask_folder = len({_read_folder(folder)[0] == "mask" for folder, _ in stems}) == 2
    for path in listing.images:
        folder, stem, suffix = split_name(path)
        stem = fold(stem)
        if stem.endswith(INSTANCE_MASK):
            continue
        role, split, rest = _read_folder(folder)
        role = role if has_mask_folder else None
        in_masks, in_images = _inside(path, spec.masks), _inside(path, spec.images)
        if in_masks is not None or in_images is not None:
            role = "mask" if in_masks is not None else "image"
            rest = _read_folder(split_name(in_masks or in_images or "")[0])[2]
        elif (spec.masks and role == "mask") or (spec.images and role != "mask"):
            continue
        if spec.mask_suffix:
            ending = without_suffix(spec.mask_suffix)
            if stem.endswith(ending):
                role, stem = "mask", stem.removesuffix(ending)
            elif role == "mask" and MASK_SUFFIX.fullmatch(stem):
                continue
            else:
                role = "image"
        elif role != "mask" and not has_mask_folder and not spec.masks:
            marked = MASK_SUFFIX.fullmatch(stem)
            # A short ending such as _m could be part of a name, so it counts only beside the image it points to.
            beside = marked and (marked[2] or (folder, without_suffix(marked[1])) in stems)
            if beside or (suffix == ".png" and without_suffix(path) in jpegs):
                role = "mask"
        (masks if role == "mask" else images).append(Place(path, split, rest, stem))
    return images, masks


def bare_stem(stem: str) -> str:
    marked = MASK_SUFFIX.fullmatch(stem)
    return without_suffix(marked[1] if marked else stem)


def _pair_up(images: list[Place], masks: list[Place]) -> dict[Place, Place]:
    """Match by the strictest key first, and loosen it only for the files left over."""
    keys = (
        lambda place, stem: (place.split, place.folders, stem),
        lambda place, stem: (place.split, place.folders, NAME_MARK.sub("", stem)),
        lambda place, stem: (place.folders, stem),
        lambda place, stem: (place.split, stem),
    )
    paired: dict[Place, Place] = {}
    for strictness, key in enumerate(keys):
        for mask_stem in (lambda stem: stem, bare_stem):
            taken = set(paired.values())
            sides: dict[object, tuple[list[Place], list[Place]]] = defaultdict(lambda: ([], []))
            for image in images:
                if image not in paired:
                    sides[key(image, image.stem)][0].append(image)
            for mask in masks:
                if mask not in taken:
                    sides[key(mask, mask_stem(mask.stem))][1].append(mask)
            for found_images, found_masks in sides.values():
                if len(found_images) == len(found_masks) == 1:
                    image, mask = found_images[0], found_masks[0]
                    # A loose key may fill in what one side does not say, never overrule what both say.
                    if strictness < 2 or _compatible(image, mask):
                        paired[image] = mask
                elif found_images and found_masks and strictness == 0:
                    raise InputError(
                        f"Cannot tell which of these belong together: {some([p.path for p in found_images])} and "
                        f"{some([p.path for p in found_masks])}. Say which to use with --set data.images=FOLDER, "
                        "--set data.masks=FOLDER or --set data.mask_suffix=TEXT."
                    )
    return paired


def _compatible(image: Place, mask: Place) -> bool:
    splits_agree = image.split == mask.split or None in (image.split, mask.split)
    return splits_agree and (image.folders == mask.folders or not image.folders or not mask.folders)


def find(listing: Listing, spec: DataSpec) -> Found | None:
    images, masks = _sort_files(listing, spec)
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
            aside = folder not in labelled_folders and _read_folder(folder)[:2] == (None, None)
            if withheld or aside:
                unlabelled.append(image.path)
            else:
                found.problems.append(f"{image.path}: no mask")
    taken = set(paired.values())
    found.problems += [f"{mask.path}: no image" for mask in masks if mask not in taken]
    if unlabelled:
        found.notes.append(
            f"Not used: {counted(len(unlabelled), 'image')} in unlabelled folders ({some(unlabelled, 2)})."
        )
