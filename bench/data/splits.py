"""Splits that do not leak: seeded, decided by content alone, with groups kept whole and rare classes spread."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError, counted
from bench.core.spec import DataSpec
from bench.data.duplicates import Groups

SPLITS = ("train", "val", "test")
LEFT_OUT = "left out"


def deal(
    members: Sequence[int], shares: Sequence[float], groups: Sequence[int], keys: Sequence[str], has: NDArray, seed: int
) -> dict[int, int]:
    """Deal `members` into parts with the given shares. `has` is [pairs, classes]; `keys` identify content."""
    by_group = defaultdict(list)
    for member in members:
        by_group[groups[member]].append(member)
    if len(by_group) < len(shares):
        raise InputError(
            f"{counted(len(members), 'image')} in {counted(len(by_group), 'independent group')} cannot be split "
            f"{len(shares)} ways. Duplicates, near-duplicates and data.group matches stay together. Add images, or if "
            "these are distinct, set data.similarity = 1, which groups exact copies only."
        )
    units = list(by_group.values())
    holds = np.array([has[unit].sum(0) for unit in units])
    rarity = np.where(holds > 0, (holds > 0).sum(0), len(units) + 1)
    lots = [hashlib.sha256(f"{seed}:{min(keys[i] for i in unit)}".encode()).digest() for unit in units]
    order = sorted(range(len(units)), key=lambda u: (rarity[u].min(), -len(units[u]), lots[u]))
    target = np.array(shares) * len(members)
    sizes, class_counts = np.zeros(len(shares)), np.zeros((len(shares), has.shape[1]))
    parts: dict[int, int] = {}
    for left, u in zip(range(len(order), 0, -1), order):
        rarest, size = rarity[u].argmin(), len(units[u])
        empty: list[int] = np.flatnonzero(sizes == 0).tolist()
        roomy: list[int] = np.flatnonzero(sizes + size / 2 <= target).tolist()
        allowed = empty if len(empty) >= left else roomy or [int((target - sizes).argmax())]
        # The part with the least of this class for its share goes first; ties go to the first part, training.
        part = min(allowed, key=lambda p: (class_counts[p, rarest] / shares[p], sizes[p] / shares[p], p))
        sizes[part] += size
        class_counts[part] += holds[u]
        parts |= dict.fromkeys(units[u], part)
    return parts


def assign(
    given: Sequence[str | None], groups: Groups, keys: Sequence[str], has: NDArray, spec: DataSpec
) -> tuple[list[str], list[str]]:
    """Each pair's split, and the names of the splits that had to be made."""
    splits = [split or "train" for split in given]
    if "train" not in splits:  # a lone val/ or test/ folder is simply all the data there is
        source = "val" if "val" in splits else "test"
        splits = ["train" if split == source else split for split in splits]
    for held_out, earlier in (("test", ("train", "val")), ("val", ("train",))):
        taken = {group for group, split in zip(groups.inseparable, splits) if split == held_out}
        splits = [LEFT_OUT if s in earlier and group in taken else s for group, s in zip(groups.inseparable, splits)]
    pool = [index for index, split in enumerate(splits) if split == "train"]
    if not pool:
        raise InputError(
            "Every training image is a duplicate, near-duplicate or data.group match of a validation or test image. "
            "Separate the splits, or if the images differ, set data.similarity = 1, which groups exact copies only."
        )
    made = {name: share for name, share in (("val", spec.val_share), ("test", spec.test_share)) if name not in splits}
    if made:
        shares = {"train": 1 - sum(made.values()), **made}
        enough = len({groups.scenes[index] for index in pool}) >= len(shares)
        whole = groups.scenes if enough else groups.inseparable
        for index, part in deal(pool, list(shares.values()), whole, keys, has, spec.split_seed).items():
            splits[index] = list(shares)[part]
    return splits, list(made)
