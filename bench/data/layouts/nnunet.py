"""nnU-Net's raw layout, in two dimensions: a dataset.json, and a file for each channel of each case."""

import re
from collections import defaultdict
from typing import Any

from bench.core.errors import InputError
from bench.core.spec import DataSpec
from bench.data.classfile import ClassTable
from bench.data.images.source import ImageSource
from bench.data.layouts.found import Found
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import fold, folder_of, stem_of
from bench.data.masks.files import MaskFile
from bench.data.pairs import Pair
from bench.data.tables import read_json

FOLDER = re.compile(r"(?:.*/)?(images|labels)(tr|ts)")
CHANNEL_FILE = re.compile(r"(.+?)(?:_(\d{4}))?")


def find(listing: Listing, spec: DataSpec) -> Found | None:
    described = [file for file in listing.with_suffix("dataset.json") if stem_of(file) == "dataset"]
    if not described:
        return None
    channels: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    masks = {}
    for path in listing.images:
        if not (folder := FOLDER.fullmatch(fold(folder_of(path)))):
            continue
        if folder[1] == "labels":
            masks[folder[2], stem_of(path)] = path
        elif name := CHANNEL_FILE.fullmatch(stem_of(path)):
            channels[folder[2], name[1]][name[2] or "0000"] = path
    if not masks or not channels:
        return None
    if len(described) > 1:
        raise InputError(f"{described[0]} and {described[1]} describe two datasets. Name the folder of one.")
    tags = tuple(sorted({tag for files in channels.values() for tag in files}))
    found = Found("nnU-Net's raw layout", band_files=tags if len(tags) > 1 else ())
    found.table = _table(described[0], read_json(listing.root / described[0]))
    test_is_labelled = any(part == "ts" for part, _ in masks)
    for case, files in channels.items():
        first, *more = (files[tag] for tag in sorted(files))
        if case not in masks:
            if case[0] == "tr" or test_is_labelled:
                found.add_lone_image(first)
        elif len(files) < len(tags):
            found.problems.append(f"{first}: its band files are not {', '.join(tags)}")
        else:
            image = ImageSource(listing.root / first, more_bands=tuple(listing.root / path for path in more))
            split = "test" if case[0] == "ts" else "train"
            found.pairs.append(Pair(first, image, MaskFile(listing.root / masks[case]), split))
    for case in sorted(masks.keys() - channels.keys()):
        found.add_lone_mask(listing.root, masks[case])
    return found


def _table(file: str, document: Any) -> ClassTable:
    """Version 1 gives ids their names, and version 2 names their ids. Its class `ignore` is void here too."""
    try:
        labels = document["labels"]
        if all(key.isdecimal() and isinstance(name, str) for key, name in labels.items()):
            return ClassTable.of(file, {int(key): name for key, name in labels.items()})
        # A region lists several ids. Each id is named after the smallest region that holds it.
        regions = {name: ids if isinstance(ids, list) else [ids] for name, ids in labels.items()}
        largest_first = sorted(regions, key=lambda name: -len(regions[name]))
        return ClassTable.of(file, {int(value): name for name in largest_first for value in regions[name]})
    except KeyError, TypeError, ValueError, AttributeError:
        raise InputError(f'{file} needs "labels", such as {{"background": 0, "cell": 1}}.') from None
