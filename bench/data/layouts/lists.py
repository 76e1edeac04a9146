"""Text files named after splits: one image name a line, or an image's and a mask's path."""

import re
from collections.abc import Iterable
from dataclasses import replace

from bench.core.errors import counted
from bench.core.spec import DataSpec
from bench.data.classfile import read_text
from bench.data.layouts.base import Found, Listing, Pair, split_in, split_name, stem_of, without_suffix, words
from bench.data.masks import MaskFile

_PATH = r"""["']?(.+?\.(?:jpe?g|png|tiff?|bmp|webp|gif))["']?"""
TWO_COLUMNS = re.compile(rf"{_PATH}[\s,;]+{_PATH}", re.IGNORECASE)
LIST_WORDS = {"aug", "list", "set", "split", "ids", "files", "names", "images", "pairs"}


def _split_lists(files: Iterable[str]) -> list[tuple[str, str]]:
    """(split, file) for files named like train.txt or val_list.txt."""
    named = [(split_in(stem_of(file)), file) for file in files]
    return [(split, file) for split, file in named if split and len(set(words(stem_of(file))) - LIST_WORDS) == 1]


def _lines(listing: Listing, file: str) -> list[str]:
    lines = (line.strip() for line in read_text(listing.root / file).splitlines())
    return [line for line in lines if line.strip(",;") and not line.startswith("#")]


def find(listing: Listing, spec: DataSpec) -> Found | None:
    found = Found("lists of image and mask paths")
    seen = set()
    for split, file in _split_lists(listing.with_suffix(".txt", ".lst", ".csv")):
        for row in filter(None, map(TWO_COLUMNS.fullmatch, _lines(listing, file))):
            image, mask = (listing.locate(path, split_name(file)[0]) for path in row.groups())
            if not image or not mask:
                found.problems.append(f"{row[2] if image else row[1]}: listed in {file}, but not found")
            elif (image, split) not in seen:
                seen.add((image, split))
                found.pairs.append(Pair(image, listing.root / image, MaskFile(listing.root / mask), split))
    return found if found.pairs else None


def apply_split_lists(found: Found, listing: Listing, files: list[str]) -> bool:
    """Give pairs without a split the one whose list names them. Returns whether any list did."""
    if any(pair.split for pair in found.pairs):
        return False
    by_name: dict[str, list[Pair]] = {}
    for pair in found.pairs:
        parts = without_suffix(pair.name).split("/")
        for start in range(len(parts)):
            by_name.setdefault("/".join(parts[start:]), []).append(pair)
    listed: dict[tuple[str, str], Pair] = {}
    missing = []
    for split, file in _split_lists(files):
        lines = _lines(listing, file)
        for line in lines:
            row = TWO_COLUMNS.fullmatch(line)
            name = without_suffix((row[1] if row else line).replace("\\", "/").lstrip("./"))
            matches = by_name.get(name) or by_name.get(name.rpartition("/")[2], [])
            if len(matches) == 1:
                listed[matches[0].name, split] = replace(matches[0], split=split)
            elif matches:
                missing.append(f"{line}: listed in {file}, but {len(matches)} images have that name")
            elif split != "test" or any(without_suffix(other) in by_name for other in lines[:50]):
                missing.append(f"{line}: listed in {file}, but it has no image with a mask")
    if not listed:
        return False
    names = {name for name, _ in listed}
    unlisted = [pair for pair in found.pairs if pair.name not in names]
    has_training_list = any(split == "train" for _, split in listed)
    found.pairs = [*listed.values(), *([] if has_training_list else unlisted)]
    found.problems += missing
    if unlisted and has_training_list:
        found.notes.append(f"Not used: {counted(len(unlisted), 'pair')} that no split list names.")
    return True
