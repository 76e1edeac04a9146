"""Sentences that say how the splits came about, and what is amiss with them."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError, counted, some
from bench.data.splits.assignment import LEFT_OUT, SPLITS, Assignment
from bench.data.splits.groups import Groups, equal_sets
from bench.data.splits.sources import Sources

FEWEST_GROUPS = 5


def notes(titles: list[str], assignment: Assignment, groups: Groups) -> list[str]:
    found = []
    if assignment.made:
        found.append(f"Made a seeded {' and '.join(assignment.made)} split, keeping similar images together.")
    if 0 < assignment.remembered < len(titles) and assignment.made:
        found.append(f"{counted(assignment.remembered, 'image')} stay in the splits that this project gave them.")
    if groups.sources:
        found.append(f"{_describe(groups.sources, titles)}, which stay together. data.group = false turns this off.")
    return found


def _describe(sources: Sources, titles: list[str]) -> str:
    example = min(sorted(titles[index] for index in same) for same in equal_sets(sources.keys))
    count = len(set(sources.keys) - {None})
    return f"Their {sources.shown_by} put the images in {counted(count, 'group')}, such as {' with '.join(example[:2])}"


def warnings(
    titles: list[str], assignment: Assignment, groups: Groups, pixels: NDArray, classes: list[str]
) -> list[str]:
    splits, found = np.array(assignment.splits), []
    if left_out := sorted(titles[index] for index in np.flatnonzero(splits == LEFT_OUT)):
        found.append(
            f"Left out of training and tuning: {counted(len(left_out), 'image')} with a copy, near-copy or group "
            f"member in a held-out split ({some(left_out, 4)})."
        )
    for split in SPLITS:
        counts = pixels[splits == split, :-1].sum(0)
        if split not in splits:
            raise InputError(f"Every {split} image is a copy of a test image. Set another data.split_seed.")
        if not counts.any():
            raise InputError(f"Every pixel of the {split} split is void, so it can neither teach nor score.")
        if absent := [name for name, count in zip(classes, counts) if not count]:
            found.append(f"Classes missing from the {split} split: {some(absent, 20)}.")
    if groups.aligned:
        found.append(
            "Most images look alike, as from a fixed camera, so they were compared by how they differ from the "
            "average. If several show the same object or moment, keep those together with data.group."
        )
    return found + _leaks(titles, assignment, groups) + _few_groups(splits, np.array(groups.scenes))


def _leaks(titles: list[str], assignment: Assignment, groups: Groups) -> list[str]:
    found = []
    if groups.parted_sources and "test" in assignment.made:
        found.append(
            f"{_describe(groups.parted_sources, titles)}. Those are too few to keep apart, so scores may not hold for "
            "another source."
        )
    splits_of = defaultdict(set)
    for key, split in zip(groups.sources.keys if groups.sources else (), assignment.splits):
        splits_of[key].add(split)
    if spanning := sum(key is not None and len(splits - {LEFT_OUT}) > 1 for key, splits in splits_of.items()):
        cause = "another data.split_seed" if len(assignment.made) == 2 else "data.own_splits = false"
        found.append(
            f"{spanning:,} of the groups that names show lie in several splits, which flatters the scores. "
            f"To split all images anew, set {cause}."
        )
    return found


def _few_groups(splits: NDArray, groups: NDArray) -> list[str]:
    counts = {split: len(np.unique(groups[splits == split])) for split in SPLITS}
    few = [f"{count} in {split}" for split, count in counts.items() if count < FEWEST_GROUPS]
    return [f"Too few independent groups of images for a steady score: {', '.join(few)}."] if few else []
