"""Each image's split: the user's own, the one that it had before, or else one that is dealt."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.spec import DataSpec
from bench.data.splits.dealing import deal
from bench.data.splits.groups import Groups, find_groups
from bench.data.splits.memory import SplitMemory
from bench.data.survey import Survey

SPLITS = ("train", "val", "test")
LEFT_OUT = "left out"


@dataclass(frozen=True)
class Assignment:
    splits: list[str]
    homes: list[str]  # where each belongs, even while a held-out copy has it left out
    made: list[str]  # the splits that the user did not give
    remembered: int = 0  # how many images kept the split that they had


def split_up(survey: Survey, groups: Groups, has: NDArray, spec: DataSpec, memory: SplitMemory | None) -> Assignment:
    given, keys = [pair.split for pair in survey.pairs], [fact.image.hash for fact in survey.facts]
    if memory:
        earlier: Sequence[str | None] = memory.recall(survey)
        if memory.format_1_test_images:
            earlier = _as_in_format_1(survey, has, spec, memory.format_1_test_images)
        try:
            return assign(given, groups, keys, has, spec, earlier)
        except InputError:
            if memory.binds:
                raise
    return assign(given, groups, keys, has, spec)


def _as_in_format_1(survey: Survey, has: NDArray, spec: DataSpec, test_images: set[str]) -> list[str]:
    """It stored only its test images' names. If dealing again gives the same ones, the rest is as it was too."""
    given, keys = [pair.split for pair in survey.pairs], [fact.image.hash for fact in survey.facts]
    groups, was_test = find_groups(survey, has, spec, False), [pair.name in test_images for pair in survey.pairs]
    again = assign(given, groups, keys, has, spec)
    if not any(was_test) or was_test == [split == "test" for split in again.splits]:
        return again.homes
    return assign(["test" if test else split for split, test in zip(given, was_test)], groups, keys, has, spec).homes


def assign(
    given: Sequence[str | None],
    groups: Groups,
    keys: Sequence[str],
    has: NDArray,
    spec: DataSpec,
    earlier: Sequence[str | None] = (),
) -> Assignment:
    homes = [split or "train" for split in given]
    if "train" not in homes:  # a lone val/ or test/ folder is simply all the data there is
        source = "val" if "val" in homes else "test"
        homes = ["train" if split == source else split for split in homes]
    splits = _parted(homes, groups)
    pool = [index for index, split in enumerate(splits) if split == "train"]
    made = {name: share for name, share in (("val", spec.val_share), ("test", spec.test_share)) if name not in splits}
    if not made:
        return Assignment(splits, homes, [])
    shares = {"train": 1 - sum(made.values()), **made}
    names = list(shares)
    before = {i: names.index(split) if split in names else 0 for i in pool if earlier and (split := earlier[i])}
    whole = groups.scenes if len({groups.scenes[index] for index in pool}) >= len(shares) else groups.inseparable
    placed = _with_their_groups(_with_their_groups(before, pool, groups.inseparable), pool, whole)
    for index, part in deal(pool, list(shares.values()), whole, keys, has, spec.split_seed, placed).items():
        homes[index] = splits[index] = names[part]
    return Assignment(_parted(splits, groups), homes, list(made), len(before))


def _with_their_groups(placed: dict[int, int], pool: list[int], groups: Sequence[int]) -> dict[int, int]:
    """A new image joins its group. If that lies in several parts, it joins the one that is held out the most."""
    part_of = {groups[index]: part for index, part in sorted(placed.items(), key=lambda item: item[1])}
    return {index: part_of[groups[index]] for index in pool if groups[index] in part_of} | placed


def _parted(splits: list[str], groups: Groups) -> list[str]:
    """Leave out each image that has a copy in a split that is held out more."""
    for held_out, less in (("test", ("train", "val")), ("val", ("train",))):
        taken = {group for group, split in zip(groups.inseparable, splits) if split == held_out}
        splits = [LEFT_OUT if s in less and group in taken else s for group, s in zip(groups.inseparable, splits)]
    if "train" not in splits:
        raise InputError(
            "Every training image is a duplicate, near-duplicate or data.group match of a validation or test image. "
            "Separate the splits, or if the images differ, set data.similarity = 1, which groups exact copies only. "
            "If this project made the splits before these were alike, set another data.split_seed."
        )
    return splits
