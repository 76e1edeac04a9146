"""Tell images from masks, by the names of their files and folders."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple

from bench.core.spec import DataSpec
from bench.data.layouts.base import SPLIT_WORDS, Listing, fold, split_name, without_suffix, words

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
KNOWN_WORDS = IMAGE_WORDS | MASK_WORDS | SPLIT_WORDS.keys()
Role = Literal["image", "mask"]


@dataclass(frozen=True)
class Place:
    """A file, with its path reduced to what it shares with its partner."""

    path: str
    split: str | None
    folders: tuple[str, ...]
    stem: str


class FolderName(NamedTuple):
    """What a folder's path says. Inner folders overrule outer ones."""

    role: Role | None
    split: str | None
    rest: tuple[str, ...]  # what is left of the path without those two


@cache
def read_folder(folder: str) -> FolderName:
    role: Role | None = None
    split, rest = None, []
    for part in folder.split("/"):
        found = words(re.sub(r"(?i)^(train|val|test)(?=annot|mask|label|image)", r"\1 ", part))
        if MASK_WORDS.intersection(found):
            role = "mask"
        elif IMAGE_WORDS.intersection(found):
            role = "image"
        splits = [SPLIT_WORDS[word] for word in found if word in SPLIT_WORDS]
        if len(splits) == 1:
            split = splits[0]
        if KNOWN_WORDS.intersection(found):
            part = " ".join(word for word in found if word not in KNOWN_WORDS and word not in FILLER_WORDS)
        if part:
            rest.append(fold(part))
    return FolderName(role, split, tuple(rest))


def bare_stem(stem: str) -> str:
    """A mask's stem without a mark such as _mask."""
    marked = MASK_SUFFIX.fullmatch(stem)
    return without_suffix(marked[1] if marked else stem)


def sort_files(listing: Listing, spec: DataSpec) -> tuple[list[Place], list[Place]]:
    """The images and the masks."""
    sorter = _Sorter(listing, spec)
    places: dict[Role, list[Place]] = {"image": [], "mask": []}
    for path in listing.images:
        if placed := sorter.place(path):
            role, place = placed
            places[role].append(place)
    return places["image"], places["mask"]


class _Sorter:
    def __init__(self, listing: Listing, spec: DataSpec) -> None:
        self.spec = spec
        self.stems = {(folder, fold(stem)) for folder, stem, _ in map(split_name, listing.images)}
        self.jpegs = {without_suffix(path) for path in listing.with_suffix(".jpg", ".jpeg")}
        # If every folder is named like a mask folder, as segmentation_data/ is, the names tell nothing.
        self.has_mask_folder = {read_folder(folder).role == "mask" for folder, _ in self.stems} == {True, False}

    def place(self, path: str) -> tuple[Role, Place] | None:
        """None for a file that is neither an image nor a mask of this dataset."""
        folder, stem, _ = split_name(path)
        named = self._by_folder(path, folder)
        if not named or fold(stem).endswith(INSTANCE_MASK):
            return None
        place = Place(path, named.split, named.rest, fold(stem))
        if self.spec.mask_suffix:
            return _by_stated_suffix(place, named.role, without_suffix(self.spec.mask_suffix))
        folders_say_nothing = not self.has_mask_folder and not self.spec.masks
        if named.role == "mask" or (folders_say_nothing and self._is_named_like_a_mask(place)):
            return "mask", place
        return "image", place

    def _by_folder(self, path: str, folder: str) -> FolderName | None:
        """None if the user stated a folder for its kind of file, and it lies elsewhere."""
        named = read_folder(folder)
        if (inner := _inside(path, self.spec.masks)) is not None:
            return FolderName("mask", named.split, read_folder(split_name(inner)[0]).rest)
        if (inner := _inside(path, self.spec.images)) is not None:
            return FolderName("image", named.split, read_folder(split_name(inner)[0]).rest)
        if not self.has_mask_folder:
            named = named._replace(role=None)
        stated_for_its_kind = self.spec.masks if named.role == "mask" else self.spec.images
        return None if stated_for_its_kind else named

    def _is_named_like_a_mask(self, place: Place) -> bool:
        folder, _, suffix = split_name(place.path)
        if marked := MASK_SUFFIX.fullmatch(place.stem):
            image_stem, whole_word = marked.groups()
            # A short ending such as _m could be part of a name, so it counts only beside the image it points to.
            if whole_word or (folder, without_suffix(image_stem)) in self.stems:
                return True
        return suffix == ".png" and without_suffix(place.path) in self.jpegs


def _by_stated_suffix(place: Place, folder_role: Role | None, ending: str) -> tuple[Role, Place] | None:
    if place.stem.endswith(ending):
        return "mask", replace(place, stem=place.stem.removesuffix(ending))
    is_another_kind_of_mask = folder_role == "mask" and MASK_SUFFIX.fullmatch(place.stem)
    return None if is_another_kind_of_mask else ("image", place)


def _inside(path: str, folder: str | None) -> str | None:
    """`path` without the stated folder, wherever in the path that is; None if it lies elsewhere."""
    if not folder:
        return None
    marker = "/" + fold(folder.replace("\\", "/").removeprefix("./").strip("/")) + "/"
    rooted = f"/{fold(path)}"
    return rooted.replace(marker, "/", 1)[1:] if marker in rooted else None
