"""Deal images into parts: seeded, by content alone, with groups kept whole and rare classes spread."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError, counted


def deal(
    members: Sequence[int],
    shares: Sequence[float],
    groups: Sequence[int],
    keys: Sequence[str],
    has: NDArray,
    seed: int,
    placed: Mapping[int, int] | None = None,
) -> dict[int, int]:
    """The part of each member. `has` is [pairs, classes], and `keys` identify content.

    `placed` are whole groups that have their parts already. The others fill up the shares.
    """
    parts, by_group = dict(placed or {}), defaultdict(list)
    for member in members:
        if member not in parts:
            by_group[groups[member]].append(member)
    if len(by_group) < len(shares) - len(set(parts.values())):
        raise _too_few(len(members), len({groups[member] for member in members}), len(shares))
    if not by_group:
        return parts
    units = list(by_group.values())
    holds = np.array([has[unit].sum(0) for unit in units])
    rarity = np.where(holds > 0, (holds > 0).sum(0), len(units) + 1)
    lots = [hashlib.sha256(f"{seed}:{min(keys[i] for i in unit)}".encode()).digest() for unit in units]
    order = sorted(range(len(units)), key=lambda u: (rarity[u].min(), -len(units[u]), lots[u]))
    target = np.array(shares) * len(members)
    sizes, class_counts = np.zeros(len(shares)), np.zeros((len(shares), has.shape[1]))
    np.add.at(sizes, list(parts.values()), 1)
    np.add.at(class_counts, list(parts.values()), has[list(parts)])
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


def _too_few(images: int, groups: int, ways: int) -> InputError:
    if groups >= ways:
        return InputError(
            "The images of a split that this project made earlier are gone, and no new ones can take their place. "
            "Put them back, or set another data.split_seed to split all images anew."
        )
    return InputError(
        f"{counted(images, 'image')} in {counted(groups, 'independent group')} cannot be split {ways} ways. Copies, "
        "near-copies, the pages of a stack and data.group matches stay together. Add images. Or, if these are "
        "distinct, set data.similarity = 1, which groups exact copies only, or data.group = false, which parts stacks."
    )
