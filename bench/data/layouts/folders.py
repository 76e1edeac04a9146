"""Mask files that mirror the image files: in folders of their own, or beside the images with a suffix."""

from collections import Counter

from bench.core.errors import InputError, counted
from bench.core.spec import DataSpec
from bench.data.images.source import ARRAY_SUFFIX, ImageSource
from bench.data.layouts import band_files, several_masks
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.matching import match
from bench.data.layouts.names import folder_of, split_in, split_name, words
from bench.data.layouts.roles import Place, sort_files
from bench.data.masks.files import MaskParts
from bench.data.pairs import Pair

# Datasets of defects and diseases give the images that show none a folder, and no masks.
NOTHING_TO_FIND = {"good", "normal", "ok", "negative", "negatives", "healthy", "defect free", "no defect"}
MOST_FIGURES = 2


def find(listing: Listing, spec: DataSpec) -> Found | None:
    root, found = listing.root, Found("")
    images, masks = sort_files(listing, spec)
    found.band_files, files_of = band_files.join(images, masks)
    joined = {path for files in files_of.values() for path in files.values()}
    images = [*files_of, *(image for image in images if image.path not in joined)]
    all_matched = match(images, masks)
    matched, other_kinds = several_masks.one_kind(_without_figures(all_matched), root, found)
    if not matched:
        return None
    if not spec.masks:
        _refuse_a_field_of_view(matched, images, listing)
    labels = several_masks.label_sources(matched, root, found, are_stated=bool(spec.masks))
    if empty := _known_to_be_empty(images, matched):
        labels |= dict.fromkeys(empty, MaskParts((), ()))
        found.notes.append(
            f"Taken as background alone: {counted(len(empty), 'image')}, as in {folder_of(empty[0].path)}."
        )
    for image, label in labels.items():
        files = files_of.get(image, {})
        if tuple(files) != found.band_files:
            found.problems.append(f"{image.path}: its band files are not {', '.join(found.band_files)}")
            continue
        source = ImageSource(root / image.path, more_bands=tuple(root / path for path in files.values())[1:])
        split = image.folder.split or next((mask.folder.split for mask in matched.get(image, ())), None)
        found.pairs.append(Pair(image.path, source, label, split))
    found.description = _describe(matched)
    taken = {mask for own in all_matched.values() for mask in own}
    lone_masks = [mask for mask in masks if mask not in taken and mask.folder.kind not in other_kinds]
    _report_unpaired(found, listing, [image for image in images if image not in labels], lone_masks, matched)
    return found


def _without_figures(matched: several_masks.Masks) -> several_masks.Masks:
    """A README's figure that was saved in two formats looks like a pair, but lies apart from the real ones."""
    apart = [image for image, masks in matched.items() if "/" not in image.path and "/" not in masks[0].path]
    if len(apart) > MOST_FIGURES or len(matched) <= 3 * len(apart):
        return matched
    return {image: masks for image, masks in matched.items() if image not in apart}


def _refuse_a_field_of_view(matched: several_masks.Masks, images: list[Place], listing: Listing) -> None:
    """Where all masks are one area and another folder has as many files, the labels are rather in that."""
    others = Counter(folder_of(image.path) for image in images if image not in matched)
    sizes = set(Counter(folder_of(image.path) for image in matched).values())
    rival = next((folder for folder, count in others.items() if count in sizes), None)
    masks = [own[0] for own in matched.values()]
    if rival and several_masks.is_one_region(masks, listing.root):
        raise InputError(
            f"Several folders could hold the labels: {rival}, and {folder_of(masks[0].path)}, which marks nearly the "
            f"same area in every image. Name the right one, as in --set 'data.masks={rival.rpartition('/')[2]}'."
        )


def _known_to_be_empty(images: list[Place], matched: several_masks.Masks) -> list[Place]:
    labelled = {folder_of(image.path) for image in matched}
    unlabelled = [image for image in images if image not in matched and folder_of(image.path) not in labelled]
    return [
        image for image in unlabelled if any(" ".join(words(part)) in NOTHING_TO_FIND for part in image.folder.rest)
    ]


def _describe(matched: several_masks.Masks) -> str:
    beside = all(folder_of(image.path) == folder_of(masks[0].path) for image, masks in matched.items())
    image, mask = min((image.path, masks[0].path) for image, masks in matched.items())
    return f"{'masks beside their images' if beside else 'image and mask folders'}, such as {image} with {mask}"


def _report_unpaired(
    found: Found, listing: Listing, images: list[Place], masks: list[Place], matched: several_masks.Masks
) -> None:
    if not images and not masks:
        return
    used = [*matched, *(mask for own in matched.values() for mask in own)]
    suffixes = Counter(split_name(place.path)[2] for place in used)
    labelled_splits = {place.folder.split or split_in(place.stem) for place in (*used, *masks)}
    labelled_folders = {folder_of(place.path) for place in used}

    def is_a_stray_array(place: Place) -> bool:
        return split_name(place.path)[2] == ARRAY_SUFFIX and not suffixes[ARRAY_SUFFIX]

    for image in images:
        folder, split = folder_of(image.path), image.folder.split or split_in(image.stem)
        # Challenges ship test images without masks, and datasets ship previews outside their image folders.
        withheld = split not in ("train", "val", None) and split not in labelled_splits
        is_named = image.folder.role or split_in(folder.rpartition("/")[2])
        if not withheld and (is_named or folder in labelled_folders) and not is_a_stray_array(image):
            found.add_lone_image(image.path)
    for mask in masks:
        is_aside = mask.folder.role != "mask" and folder_of(mask.path) not in labelled_folders
        if not is_a_stray_array(mask) and not (is_aside and "/" not in mask.path):
            found.add_lone_mask(listing.root, mask.path)
