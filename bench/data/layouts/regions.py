"""Masks of the region that counts, such as a camera's field of view: one file for all images, or one for each."""

from collections.abc import Sequence
from dataclasses import replace

from bench.core.errors import InputError
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.matching import match
from bench.data.layouts.names import fold, path_parts, stem_of
from bench.data.layouts.roles import Place, as_stated, place_of


def region_files(listing: Listing, stated: str) -> list[Place]:
    """`stated` is a file, a folder or a pattern."""
    if files := [path for path in listing.images if fold(path) == "/".join(path_parts(fold(stated)))]:
        return [place_of(files[0])]
    folders = ((path, as_stated(path, stated, "mask")) for path in listing.images)
    return [Place(path, folder, stem_of(path)) for path, folder in folders if folder]


def by_image(images: Sequence[str], regions: list[Place]) -> dict[str, str]:
    """Each image's region file, for those that have exactly one."""
    if len(regions) == 1:
        return dict.fromkeys(images, regions[0].path)
    matched = match([place_of(path) for path in dict.fromkeys(images)], regions)
    return {image.path: own[0].path for image, own in matched.items() if len(own) == 1}


def attach(found: Found, listing: Listing, regions: list[Place], stated: str) -> None:
    if not regions:
        raise InputError(f"data.region: {listing.root} holds no file or folder of masks called '{stated}'.")
    region_of = by_image([pair.name for pair in found.pairs], regions)
    found.problems += [f"{pair.name}: no region in {stated}" for pair in found.pairs if pair.name not in region_of]
    found.pairs = [replace(p, region=listing.root / region_of[p.name]) for p in found.pairs if p.name in region_of]
    found.notes.append(f"What lies outside the regions in {stated} is void.")
