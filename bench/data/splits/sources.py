"""What the names of files and folders show of a common source: a patient, a video, a mosaic or an original."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.data.layouts.roles import SEPARATOR, Place, beginnings, place_of
from bench.data.pairs import Pair

_CHANGES = (
    r"[hv]?flip(?:ped|h|v|lr|ud)?|mirror(?:ed)?|rot(?:ated?|ation)?|crop(?:ped)?|aug(?:mented|mentation)?|copy|"
    r"bright(?:er|ness|ened)?|dark(?:er|ened)?|contrast|gamma|blur(?:red)?|nois[ey]|zoom(?:ed)?|shift(?:ed)?|shear|elastic"
)
CHANGE_AFTER = re.compile(rf"(.+?)[-_. (]+(?:{_CHANGES})(?![a-z]).*")
CHANGE_BEFORE = re.compile(rf"(?:(?:{_CHANGES})\d*[-_. ]+)+(.+)")
CHANGE_FOLDER = re.compile(rf"(?:{_CHANGES})[-_ ]?\d*")
ROBOFLOW_COPY = re.compile(r"([^/]+)\.rf\.[0-9a-f]+")
NAMED_SOURCE = re.compile(
    r"(?<![a-z])(patient|pat|pt|subject|subj|sub|case|video|vid|clip|sequence|seq|scene|slide|volume|vol|scan)[-_ ]?\d+"
)
NAMED_PART = re.compile(rf"(.*?[^\W_])[-_. ]*(?<![a-z])(?:(?:slice|frame|tile|patch)[-_ ]?\d|(?:{_CHANGES})(?![a-z]))")
YEAR = re.compile(r"\D*(19|20)\d\d")
# The fewest groups that must remain. The less a name proves, the more: folders may just as well be kinds of defect.
FEWEST_IF_NAMED, FEWEST_IF_NUMBERED, FEWEST_FOLDERS = 3, 4, 8
FEWEST_IN_A_GIVEN_TEST_SPLIT = 5  # where groups can no longer stop a leak, and only widen the intervals
LARGEST_SHARE = 0.6
MOST_LEVELS = 3


@dataclass(frozen=True)
class Sources:
    keys: list[Hashable]  # for each pair; None stands alone
    shown_by: str
    fewest: int


def originals(pairs: Sequence[Pair], places: Sequence[Place]) -> list[Hashable]:
    """A key that an image shares with its augmented copies, such as a_flip beside a, or Roboflow's."""

    def folders(place: Place) -> tuple[str, ...]:
        return tuple(part for part in place.folder.rest if not CHANGE_FOLDER.fullmatch(part))

    splits_of = defaultdict(set)
    for pair, place in zip(pairs, places):
        splits_of[folders(place), place.stem].add(pair.split)

    def key(pair: Pair, place: Place) -> Hashable:
        if copy := ROBOFLOW_COPY.search(pair.name):
            return copy[1]
        changed = CHANGE_AFTER.fullmatch(place.stem) or CHANGE_BEFORE.fullmatch(place.stem)
        original = folders(place), changed[1] if changed else place.stem
        if original not in splits_of:
            return None
        # Splits often number their files alike, and then each has its own original of that name.
        return original, pair.split if len(splits_of[original]) > 1 else None

    keys = [key(pair, place) for pair, place in zip(pairs, places)]
    have_copies = {
        k for k, place in zip(keys, places) if not isinstance(k, tuple) or k[0] != (place.folder.rest, place.stem)
    }
    return [k if k in have_copies else None for k in keys]


def places_of(pairs: Sequence[Pair]) -> list[Place]:
    return [place_of(pair.name) for pair in pairs]


def find_sources(
    pairs: Sequence[Pair], places: Sequence[Place], has: NDArray, groups_with: Callable[[Sources], list[int]]
) -> tuple[Sources | None, Sources | None]:
    """The broadest grouping that leaves enough groups to split, and any that is too broad for that.

    `groups_with` gives the groups that result, where copies tie sources to each other.
    """
    pool = [index for index, pair in enumerate(pairs) if pair.split in (None, "train")] or list(range(len(pairs)))
    too_broad, has_all_splits = None, {"val", "test"} <= {pair.split for pair in pairs}
    for sources in _candidates(pairs, places):
        sizes = Counter(sources.keys[index] for index in pool)
        alone = sizes.pop(None, 0)
        if alone > 0.1 * len(pool) or len(sizes) + alone == len(pool):
            continue
        is_named = sources.fewest == FEWEST_IF_NAMED
        in_test = {key for key, pair in zip(sources.keys, pairs) if pair.split == "test"}
        if has_all_splits and not is_named and len(in_test) < FEWEST_IN_A_GIVEN_TEST_SPLIT:
            continue
        if _leave_room(sizes, sources, pool) and _leave_room(_sizes(groups_with(sources), pool), sources, pool):
            if is_named or not _are_classes(sources.keys, has):
                return sources, too_broad
        elif is_named or (sources.fewest == FEWEST_IF_NUMBERED and 1 < len(sizes) < sources.fewest):
            too_broad = too_broad or sources
    return None, too_broad


def _sizes(groups: list[int], pool: list[int]) -> Counter[Hashable]:
    return Counter(groups[index] for index in pool)


def _leave_room(sizes: Counter[Hashable], sources: Sources, pool: list[int]) -> bool:
    return len(sizes) >= sources.fewest and max(sizes.values()) <= LARGEST_SHARE * len(pool)


def _candidates(pairs: Sequence[Pair], places: Sequence[Place]) -> Iterator[Sources]:
    named = [NAMED_SOURCE.search("/".join([*place.folder.rest, place.stem])) for place in places]
    yield Sources([match and SEPARATOR.sub("", match[0]) for match in named], "names", FEWEST_IF_NAMED)
    for depth in range(1, min(MOST_LEVELS, max(len(place.folder.rest) for place in places)) + 1):
        folders = [place.folder.rest[:depth] for place in places]
        are_numbered = all(re.search(r"\d", "".join(folder)) for folder in set(folders))
        keys: list[Hashable] = [(pair.split, folder) for pair, folder in zip(pairs, folders)]
        yield Sources(keys, "folders", FEWEST_IF_NUMBERED if are_numbered else FEWEST_FOLDERS)
    parts = [NAMED_PART.match(place.stem) for place in places]
    yield Sources([match and (pair.split, match[1]) for pair, match in zip(pairs, parts)], "names", FEWEST_IF_NAMED)
    numbered = [_numbered_beginnings(place.stem) for place in places]
    for level in range(min(MOST_LEVELS, max(map(len, numbered)) - 1)):
        keys = [(pair.split, names[min(level, len(names) - 1)]) for pair, names in zip(pairs, numbered)]
        yield Sources(keys, "names", FEWEST_IF_NUMBERED)


def _numbered_beginnings(stem: str) -> list[str]:
    """a_12_b_7 gives a_12 and itself. A beginning without a number names a kind of thing, as in beagle_7."""
    numbered = [name for name in reversed(beginnings(stem)) if re.search(r"\d[^-_. ]*$", name)]
    return [*(name for name in numbered if not YEAR.fullmatch(name)), stem]


def _are_classes(keys: Sequence[Hashable], has: NDArray) -> bool:
    """Whether most classes lie in one group each. Keeping such groups whole would keep classes out of training."""
    number = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    holds = np.zeros((len(number), has.shape[1]), bool)
    np.logical_or.at(holds, [number[key] for key in keys], has)
    groups_with = holds.sum(0)
    return bool((groups_with == 1).sum() > max(1, int((groups_with > 1).sum())))
