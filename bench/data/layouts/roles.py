"""Tell images from masks, by the names of their files and folders."""

import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Literal, NamedTuple

from bench.core.spec import DataSpec
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import SPLIT_WORDS, fold, path_parts, split_in, split_name, without_suffix, words

IMAGE_WORDS = {"image", "images", "img", "imgs", "jpegimages", "photo", "photos", "frames", "rgb", "input", "inputs"}
IMAGE_WORDS |= {"original", "originals", "raw", "pictures", "stills"}
MASK_WORDS = {"mask", "masks", "label", "labels", "labeled", "labelled", "annotation", "annotations", "annot", "ann"}
MASK_WORDS |= {"gt", "gts", "groundtruth", "truth", "seg", "segs", "segmentation", "segmentations", "target", "targets"}
MASK_WORDS |= {"trimaps", "manual", "groundtruths"}
DRAWING_WORDS = {"visualization", "visualizations", "visualisation", "visualisations", "overlay", "overlays", "viz"}
# Words that say nothing about which pair a file belongs to.
FILLER_WORDS = {"dir", "ground", "jpeg", "jpg", "png", "data", "set", "approved", "full", "701"}
_MARKS = r"masks?|labels?|gt|seg|segmentation|annot|annotation|fuse|anno|ann"
MASK_SUFFIX = re.compile(rf"(.+?)[-_. ]+(?:({_MARKS})|l|m|lab)")
NAME_MARK = re.compile(rf"^(?:{_MARKS}|images?|img)[-_. ]*|[-_. ]+(?:images?|img|sat|rgb|volume)$")
MARK_ANYWHERE = re.compile(rf"(?<![a-z])(?:{_MARKS})(?![a-z])")
SEPARATOR = re.compile(r"[-_. ]+")
JPEG = (".jpg", ".jpeg")
INSTANCE_MASK = "___save"  # Acme AI's exports hold these beside the class masks
KNOWN_WORDS = IMAGE_WORDS | MASK_WORDS | SPLIT_WORDS.keys()
Role = Literal["image", "mask", "drawing"]


class FolderName(NamedTuple):
    """What a folder's path says. Inner folders overrule outer ones."""

    role: Role | None
    kind: str  # the name of the folder that gave the role, less any split
    split: str | None
    rest: tuple[str, ...]  # what is left of the path without role and split
    inner: int  # how many of those lie inside the folder that gave the role


@dataclass(frozen=True)
class Place:
    """A file, with its path reduced to what it shares with its partner."""

    path: str
    folder: FolderName
    stem: str

    def __hash__(self) -> int:
        return hash(self.path)


@cache
def read_folder(folder: str) -> FolderName:
    role: Role | None = None
    kind, rest, inner = "", [], 0
    for part in folder.split("/"):
        found = words(part)
        left = fold(part)
        if KNOWN_WORDS.intersection(found):
            left = " ".join(word for word in found if word not in KNOWN_WORDS and word not in FILLER_WORDS)
        rest += [left] if left else []
        own_role = _role_of(found)
        is_a_class_of_masks = own_role == role == "mask" and left  # as in Masks/leftMask/
        if own_role and not is_a_class_of_masks:
            role, kind, inner = own_role, " ".join(word for word in found if word not in SPLIT_WORDS), 0
        elif left and role:
            inner += 1
    return FolderName(role, kind, split_in(folder), tuple(rest), inner)


def _role_of(found: list[str]) -> Role | None:
    if DRAWING_WORDS.intersection(found):
        return "drawing"
    if MASK_WORDS.intersection(found):
        return "mask"
    return "image" if IMAGE_WORDS.intersection(found) else None


def place_of(path: str) -> Place:
    folder, stem, _ = split_name(path)
    return Place(path, read_folder(folder), fold(stem))


def bare_stem(stem: str) -> str:
    """A mask's stem without a mark such as _mask."""
    marked = MASK_SUFFIX.fullmatch(stem)
    return without_suffix(marked[1] if marked else stem)


def beginnings(stem: str) -> list[str]:
    """The stem up to each separator, the longest first."""
    return [stem[: separator.start()] for separator in SEPARATOR.finditer(stem, 1)][::-1]


def sort_files(listing: Listing, spec: DataSpec) -> tuple[list[Place], list[Place]]:
    """The images and the masks."""
    sorter = _Sorter(listing, spec)
    places: dict[Role, list[Place]] = {"image": [], "mask": [], "drawing": []}
    for path in listing.images:
        if placed := sorter.place(path):
            role, place = placed
            places[role].append(place)
    return places["image"], places["mask"]


class _Sorter:
    def __init__(self, listing: Listing, spec: DataSpec) -> None:
        self.spec = spec
        self.stems = {(folder, fold(stem)) for folder, stem, _ in map(split_name, listing.images)}
        self.jpegs = {(folder, fold(stem)) for folder, stem, _ in map(split_name, listing.with_suffix(*JPEG))}
        # If every folder is named like a mask folder, as segmentation_data/ is, the names tell nothing.
        self.has_mask_folder = {read_folder(folder).role == "mask" for folder, _ in self.stems} == {True, False}
        self.share_a_folder = bool(spec.images) and path_parts(spec.images or "") == path_parts(spec.masks or "")

    def place(self, path: str) -> tuple[Role, Place] | None:
        """None for a file that is neither an image nor a mask of this dataset."""
        named, stem = self._by_folder(path), fold(split_name(path)[1])
        if not named or stem.endswith(INSTANCE_MASK):
            return None
        place = Place(path, named, stem)
        if self.spec.mask_suffix:
            return _by_stated_suffix(place, without_suffix(self.spec.mask_suffix))
        folders_say_nothing = self.share_a_folder or not (self.has_mask_folder or self.spec.masks)
        if folders_say_nothing and self._is_named_like_a_mask(place):
            return "mask", place
        return named.role or "image", place

    def _by_folder(self, path: str) -> FolderName | None:
        """None if the user stated a folder for its kind of file, and it lies elsewhere."""
        as_mask = None if self.share_a_folder else as_stated(path, self.spec.masks, "mask")
        as_image = as_stated(path, self.spec.images, "image")
        if as_mask and as_image and not _is_pattern(as_mask.kind):  # one lies inside the other, and the inner counts
            return as_image if _position(path, as_image.kind) > _position(path, as_mask.kind) else as_mask
        if stated := as_mask or as_image:
            return stated
        named = read_folder(split_name(path)[0])
        if named.role == "mask" and not self.has_mask_folder:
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
        if suffix in JPEG:
            return False
        extended = [(folder, stem) for stem in beginnings(place.stem)]
        if self.share_a_folder and any(other in self.stems for other in extended):
            return True
        beside_its_jpeg = suffix in (".png", ".npy") and any(
            other in self.jpegs for other in [(folder, place.stem), *extended]
        )
        return beside_its_jpeg or bool(MARK_ANYWHERE.search(place.stem))


def _by_stated_suffix(place: Place, ending: str) -> tuple[Role, Place] | None:
    if place.stem.endswith(ending):
        return "mask", replace(place, stem=place.stem.removesuffix(ending))
    is_another_kind_of_mask = place.folder.role == "mask" and MASK_SUFFIX.fullmatch(place.stem)
    return None if is_another_kind_of_mask else ("image", place)


def _is_pattern(stated: str) -> bool:
    return "*" in stated or "?" in stated


def _position(path: str, stated: str) -> int:
    """Where the stated folder ends in the path."""
    return f"/{fold(path)}".find(f"/{stated}/") + len(stated)


def as_stated(path: str, written: str | None, role: Role) -> FolderName | None:
    """How a file's folder reads if it is in the stated one, anywhere in its path, or fits a pattern such as *_a.png."""
    if not written:
        return None
    stated, rooted = "/".join(path_parts(fold(written))), f"/{fold(path)}"
    folder = split_name(path)[0]
    if _is_pattern(stated):
        fits = fnmatchcase(rooted, f"*/{stated}") or fnmatchcase(rooted, f"*/{stated}/*")
        return read_folder(folder)._replace(role=role, kind=stated) if fits else None
    before, found, after = rooted.partition(f"/{stated}/" if stated else "/")
    if not found:
        return None
    outer, inner = read_folder(before).rest, read_folder(split_name(after)[0]).rest
    return FolderName(role, stated, split_in(folder), outer + inner, len(inner))
