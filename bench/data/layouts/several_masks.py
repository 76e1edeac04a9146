"""Images with several masks: parts of one label, a file for each object or class, or else rivals for it."""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from numpy.typing import NDArray

from bench.core.errors import InputError, some
from bench.data.classfile import ClassTable, is_background
from bench.data.images.geometry import resize_labels
from bench.data.images.photos import DECODE_ERRORS
from bench.data.images.source import ARRAY_SUFFIX
from bench.data.layouts.found import Found
from bench.data.layouts.names import fold, folder_of, naturally, split_name, without_suffix
from bench.data.layouts.roles import MARK_ANYWHERE, Place, beginnings, read_folder
from bench.data.masks.files import MaskFile, MaskParts, foreground
from bench.data.masks.raw import LabelSource

Masks = dict[Place, list[Place]]  # by image
SAMPLES = 8
MOST_PARTS_COMPARED = 6
SAME_OBJECT, SAME_REGION = 0.6, 0.85  # IoUs
SMALLEST_REGION = 0.3  # of an image
VERSION = re.compile(r"rater|annotator|expert|observer|reader|grader|doctor|version|\b(1st|2nd|3rd|v\d)")


def one_kind(masks: Masks, root: Path, found: Found) -> tuple[Masks, set[str]]:
    """Where an image has masks in folders of several kinds, only those of the labels. Also the kinds that went."""
    mixed = (own for own in masks.values() if len(own) > 1 and len({mask.folder.kind for mask in own}) > 1)
    rivals: dict[str, list[Place]] = defaultdict(list)
    for mask in (mask for own in mixed for mask in own):
        rivals[mask.folder.kind].append(mask)
    if not rivals:
        return masks, set()
    folders = {kind: folder_of(own[0].path) for kind, own in rivals.items()}
    arrays = {kind for kind, own in rivals.items() if split_name(own[0].path)[2] == ARRAY_SUFFIX}
    regions = {kind for kind, own in rivals.items() if is_one_region(own, root)}
    left = [kind for kind in rivals if kind not in regions]
    left = [kind for kind in left if kind not in arrays] or left
    if len(left) != 1:
        candidates = [folders[kind] for kind in left or rivals]
        raise InputError(
            f"Several folders could hold the labels: {some(candidates)}. Name the right one, as in --set "
            f"'data.masks={_name(candidates[0])}'. If each holds one class, move them all into one, as masks/CLASS/."
        )
    found.notes += [
        f"{folders[kind]} marks nearly the same area in every image, so it is not the labels. To leave out what lies "
        f"outside it, pass --set 'data.region={_name(folders[kind])}'."
        for kind in sorted(regions)
    ]
    dropped = rivals.keys() - set(left)
    kept = {image: [mask for mask in own if mask.folder.kind not in dropped] for image, own in masks.items()}
    return {image: own for image, own in kept.items() if own}, dropped


def _name(folder: str) -> str:
    """The part of a mask folder's path that all its splits share."""
    parts = folder.split("/")
    return next((part for part in reversed(parts) if read_folder(part).role == "mask"), parts[-1])


def _spread[Item](items: Sequence[Item]) -> Sequence[Item]:
    return items[:: 1 + len(items) // SAMPLES]


def _foregrounds(masks: Iterable[Place], root: Path) -> list[NDArray | None]:
    """None for one that is not binary. An unreadable one is left for the survey to name."""
    found = []
    for mask in masks:
        with suppress(*DECODE_ERRORS):
            found.append(foreground(MaskFile(root / mask.path).read()))
    return found


def _iou(first: NDArray, second: NDArray) -> float:
    second = resize_labels(second, (first.shape[0], first.shape[1]))
    return int((first & second).sum()) / max(1, int((first | second).sum()))


def is_one_region(masks: list[Place], root: Path) -> bool:
    """As a camera's field of view is."""
    sample = _foregrounds(_spread(masks), root)
    large = [inside for inside in sample if inside is not None and _is_large_and_central(inside)]
    return len(large) == len(sample) > 1 and all(_iou(large[0], other) > SAME_REGION for other in large[1:])


def _is_large_and_central(inside: NDArray) -> bool:
    corners = inside[[0, 0, -1, -1], [0, -1, 0, -1]]
    return inside.mean() > SMALLEST_REGION and inside[len(inside) // 2, inside.shape[1] // 2] and not corners.any()


def label_sources(masks: Masks, root: Path, found: Found, are_stated: bool) -> dict[Place, LabelSource]:
    """Where files stand for classes, `found` gets their table."""
    masks = {image: _without_repeats(own, root) for image, own in masks.items()}
    several = [image for image, own in masks.items() if len(own) > 1]
    if not several and not _are_in_folders_of_classes(masks, root):
        return {image: MaskFile(root / mask.path) for image, (mask,) in masks.items()}
    names = {mask: _part_name(image, mask) for image, own in masks.items() for mask in own}
    if several and (versions := _versions([masks[image] for image in _spread(several)], names, root)):
        namesakes = {image: [mask for mask in own if mask.stem == image.stem] for image, own in masks.items()}
        if not are_stated or any(len(own) != 1 for own in namesakes.values()):
            raise _several_versions(versions)
        return {image: MaskFile(root / mask.path) for image, (mask,) in namesakes.items()}
    counts = Counter(names.values())
    are_classes = len(counts) > 1 and "" not in counts and (len(counts) <= len(names) / 2 or not several)
    if are_classes:
        classes = ["background", *sorted((name for name in counts if not is_background(name)), key=naturally)]
        found.table = ClassTable.of("the masks' files and folders", dict(enumerate(_as_written(classes, names))))
        id_of = {name: index for index, name in enumerate(classes)}
    repeats_a_class = any(len({names[mask] for mask in masks[image]}) < len(masks[image]) for image in several)
    are_objects = repeats_a_class or not are_classes
    found.notes.append(f"An image's masks are joined, with a file for each {'object' if are_objects else 'class'}.")

    def joined(own: list[Place]) -> MaskParts:
        ids = [id_of.get(names[mask], 0) for mask in own] if are_classes else range(1, len(own) + 1)
        return MaskParts(tuple(root / mask.path for mask in own), tuple(ids), are_objects, are_classes)

    return {image: joined(sorted(own, key=lambda mask: naturally(mask.path))) for image, own in masks.items()}


def _are_in_folders_of_classes(masks: Masks, root: Path) -> bool:
    """Each image shows one class, and only its mask's folder tells which. Numbered folders are batches instead."""
    if any(
        not mask.folder.inner or mask.folder.rest[-1] in (*image.folder.rest, image.stem)
        for image, (mask,) in masks.items()
    ):
        return False
    folders = {mask.folder.rest[-1] for (mask,) in masks.values()}
    are_named = 1 < len(folders) <= len(masks) / 2 and not any(re.search(r"\d", folder) for folder in folders)
    return are_named and all(part is not None for part in _foregrounds(_spread([m for (m,) in masks.values()]), root))


def _without_repeats(masks: list[Place], root: Path) -> list[Place]:
    """Labelling tools save an array beside the picture of the same labels, and people copy the folder of masks."""
    if len(masks) == 1:
        return masks
    first, *others = [mask for mask in masks if split_name(mask.path)[2] != ARRAY_SUFFIX] or masks

    def is_a_copy(mask: Place) -> bool:
        is_alike = (mask.stem, mask.folder.rest) == (first.stem, first.folder.rest)
        return is_alike and filecmp.cmp(root / first.path, root / mask.path, shallow=False)

    return [first, *(mask for mask in others if not is_a_copy(mask))]


def _part_name(image: Place, mask: Place) -> str:
    """What a mask's folders and name add to its image's. A bare number in the name only counts objects."""
    folders = [part for part in mask.folder.rest if part not in (*image.folder.rest, image.stem)]
    if inner := [part for part in folders if mask.folder.inner and part in mask.folder.rest[-mask.folder.inner :]]:
        return " ".join(inner)
    ending = without_suffix(mask.stem.removeprefix(image.stem)) if mask.stem.startswith(image.stem) else mask.stem
    ending = re.sub(r"[\W_]+", " ", MARK_ANYWHERE.sub("", ending))
    is_a_counter = r"(?<!class)(?<!class )(?<![a-z\d])\d+\b|\b(obj|object|inst|instance) ?\d+"
    return " ".join([*folders, *re.sub(is_a_counter, "", ending).split()])


def _as_written(classes: list[str], names: dict[Place, str]) -> list[str]:
    """In the letter case that their paths have."""
    paths = {name: mask.path for mask, name in names.items()}
    written = (re.findall(re.escape(name), paths.get(name, ""), re.IGNORECASE) for name in classes)
    return [found[-1] if found else name for name, found in zip(classes, written)]


def _versions(samples: Sequence[list[Place]], names: dict[Place, str], root: Path) -> list[Place]:
    """One image's masks, if most are two people's or in two styles. Parts of one label are binary, and apart."""

    def are_versions(masks: list[Place]) -> bool:
        parts = _foregrounds(masks[:MOST_PARTS_COMPARED], root)
        binary = [part for part in parts if part is not None]
        overlap = any(_iou(first, second) > SAME_OBJECT for first, second in combinations(binary, 2))
        return overlap or len(binary) < len(parts) or all(VERSION.search(names[mask]) for mask in masks)

    versions = [masks for masks in samples if are_versions(masks)]
    return versions[0] if len(versions) >= len(samples) / 2 else []


def _several_versions(masks: list[Place]) -> InputError:
    folder, stem, suffix = split_name(masks[0].path)
    alike = [
        name for name in (fold(stem), *beginnings(fold(stem))) if all(mask.stem.startswith(name) for mask in masks)
    ]
    shared = len(alike[0]) if alike else 0
    differ_by_ending = all(folder_of(mask.path) == folder for mask in masks) and stem[shared:]
    example = f"*{stem[shared:]}{suffix}" if differ_by_ending else _own_end(folder, masks) or f"*{suffix}"
    return InputError(
        f"Several masks could be one image's labels: {some([mask.path for mask in masks])}. Name the right folder or "
        f"files, as in --set 'data.masks={example}'."
    )


def _own_end(folder: str, masks: list[Place]) -> str:
    """The shortest end of a folder's path that is not in the other masks' folders."""
    parts, others = folder.split("/"), {f"/{folder_of(mask.path)}/" for mask in masks} - {f"/{folder}/"}
    ends = ("/".join(parts[-count:]) for count in range(1, len(parts) + 1))
    return next((end for end in ends if not any(f"/{end}/" in other for other in others)), folder)
