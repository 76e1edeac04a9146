"""Images that come as one file for each band, such as scene_B02.tif or red/scene.png."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bench.data.layouts.names import folder_of, naturally, split_name, without_suffix
from bench.data.layouts.roles import Place

_NUMBERED = r"(?:b|band|ch|channel)[-_]?\d{1,3}a?|[cw]\d|(?<=_)000\d$"
_NAMED = r"red|green|blue|nir|swir\d?|r|g|b|vv|vh|hh|hv|dapi|gfp|rfp|t1|t1ce|t2|flair"
TAG = re.compile(rf"(?<![^\W_])(?:{_NUMBERED}|{_NAMED})(?![^\W_])")
COLOUR_ORDER = ("red", "r", "green", "g", "blue", "b")


def tag_of(path: str) -> str | None:
    """The last word of the path that names a band."""
    tags = TAG.findall(without_suffix(path))
    return tags[-1] if tags else None


def _without(tag: str, text: str) -> str:
    return re.sub(rf"[-_. ]*(?<![^\W_]){re.escape(tag)}(?![^\W_])", "", text, flags=re.IGNORECASE).strip("-_. ")


def untagged_path(path: str) -> str:
    """a/scene_B02.tif gives a/scene.tif, and scene/B02.tif gives scene.tif."""
    tag, suffix = tag_of(path) or "", split_name(path)[2]
    parts = [_without(tag, part) for part in path[: -len(suffix)].split("/")]
    return ("/".join(filter(None, parts)) or "image") + suffix


def by_image(paths: Sequence[str]) -> list[dict[str, str]]:
    """For each image, its files by tag. Red, green and blue come first, as a pretrained encoder expects them."""
    images: dict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        if tag := tag_of(path):
            images[_without(tag, without_suffix(path))][tag] = path

    def order(tag: str) -> tuple:
        return (*COLOUR_ORDER, tag).index(tag), naturally(tag)

    return [{tag: files[tag] for tag in sorted(files, key=order)} for files in images.values()]


def join(images: Sequence[Place], masks: Sequence[Place]) -> tuple[tuple[str, ...], dict[Place, dict[str, str]]]:
    """The dataset's tags, and each image's files by tag, under a place without one. Nothing if files are whole."""
    if not any(tag_of(image.path) for image in images[:: 1 + len(images) // 100]):
        return (), {}
    groups = by_image([image.path for image in images])
    tags, complete = Counter(tuple(files) for files in groups).most_common(1)[0]
    folders = {folder_of(path) for files in groups for path in files.values()}
    beside = sum(folder_of(image.path) in folders for image in images)
    # Masks that carry the tags too show that each file is an image of its own.
    masks_have_tags = len({tag_of(mask.path) for mask in masks} & set(tags)) > 1
    is_a_counter = tags[0].isdecimal() and tags[0] != "0000"
    if len(tags) < 2 or complete < 2 or complete * len(tags) < beside / 2 or masks_have_tags or is_a_counter:
        return (), {}
    places = {image.path: image for image in images}
    return tags, {_untagged(places[path], tag): files for files in groups for tag, path in list(files.items())[:1]}


def _untagged(place: Place, tag: str) -> Place:
    rest = tuple(filter(None, (_without(tag, part) for part in place.folder.rest)))
    stem = _without(tag, place.stem)
    if not stem and rest:  # as in scene/B02.tif, the folder names the image
        rest, stem = rest[:-1], rest[-1]
    inner = max(0, place.folder.inner - (len(place.folder.rest) - len(rest)))
    return replace(place, folder=place.folder._replace(rest=rest, inner=inner), stem=stem)
