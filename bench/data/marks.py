"""Know an image again that a model has learnt from, under any name, and even if it was saved anew."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from bench.data.facts import Facts
from bench.data.images.facts import THUMBNAIL_SIDE

COARSE_SIDE = 4
MOST_GREY_LEVELS_APART = 2  # as much as compression moves the mean of a sixteenth of an image


def mark_of(fact: Facts) -> str:
    """A hash of the file. Unless the mask is blank, also a hash of that, and the image as 16 grey levels."""
    if len(fact.values) < 2 or not fact.image.thumbnail:
        return fact.image.hash[:12]
    cell = THUMBNAIL_SIDE // COARSE_SIDE
    coarse = np.frombuffer(fact.image.thumbnail, np.uint8).reshape(COARSE_SIDE, cell, COARSE_SIDE, cell).mean((1, 3))
    return f"{fact.image.hash[:12]}.{fact.label_hash[:8]}.{coarse.round().astype(np.uint8).tobytes().hex()}"


class Marks:
    def __init__(self, marks: Iterable[str]) -> None:
        self.files, self.looks = set[str](), defaultdict[str, list[str]](list)
        for file, *labels_and_look in (mark.split(".") for mark in marks):
            self.files.add(file)
            if len(labels_and_look) == 2:
                self.looks[labels_and_look[0]].append(labels_and_look[1])

    def __contains__(self, mark: str) -> bool:
        file, *labels_and_look = mark.split(".")
        if file in self.files or not labels_and_look:
            return file in self.files
        labels, look = labels_and_look
        own, others = (np.frombuffer(bytes.fromhex("".join(each)), np.uint8) for each in ([look], self.looks[labels]))
        apart = np.abs(others.reshape(-1, len(own)).astype(int) - own).max(1)
        return bool((apart <= MOST_GREY_LEVELS_APART).any())
