"""What a dataset's masks hold, before any value is given a meaning."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.data.facts import Facts
from bench.data.masks.raw import GREY_TO_COLOUR, TRANSPARENT, Kind, as_codes, spell
from bench.data.survey import Survey

STRAY_PIXELS_PER_MASK = 16
STRAY_SHARE = 1e-3
LEAST_GAP_OF_LEVELS = 40


@dataclass
class Tally:
    """What the masks hold, by code."""

    kind: Kind
    pixels: Counter[int] = field(default_factory=Counter)
    most_in_one: Counter[int] = field(default_factory=Counter)
    masks: Counter[int] = field(default_factory=Counter)
    solid: set[int] = field(default_factory=set)
    palette: dict[int, int] = field(default_factory=dict)
    example: dict[int, str] = field(default_factory=dict)
    folded: dict[int, int] = field(default_factory=dict)  # codes that count as another
    planes: int = 0  # if masks have a binary band for each class, how many

    def fold(self, targets: dict[int, int]) -> None:
        """From here on, each of these codes counts as its target."""
        for code, target in targets.items():
            if code != target:
                self.pixels[target] += self.pixels.pop(code)
                self.example.setdefault(target, self.example[code])
                self.solid.add(target)
        self.folded = {code: targets.get(target, target) for code, target in self.folded.items()} | targets

    def spell(self, code: int) -> str:
        return "transparent" if code == TRANSPARENT else spell(code, self.kind)

    def colour(self, code: int) -> int | None:
        if self.kind == "grey":
            return code * GREY_TO_COLOUR if code < 256 else None
        return code if self.kind == "colour" else self.palette.get(code)


def codes_of(fact: Facts, kind: Kind) -> NDArray:
    return as_codes(
        np.array(fact.values, np.int64), None if fact.colours is None else np.array(fact.colours), fact.kind, kind
    )


def dataset_kind(facts: Sequence[Facts]) -> Kind:
    drawn = {pair for fact in facts if fact.colours for pair in zip(fact.values, fact.colours)}
    colours = {colour for _, colour in drawn}
    painted = {value for fact in facts if fact.kind == "colour" for value in fact.values}
    shows_colour = any(colour % GREY_TO_COLOUR for colour in (colours | painted) - {TRANSPARENT})
    indices = {index for index, _ in drawn}
    # Indices are labels only where every file draws an index alike, and no colour is split over files' indices.
    blank_palette = any(fact.colours and len(set(fact.colours)) < len(fact.colours) for fact in facts)
    agree = len(indices) == len(drawn) and (len(colours) == len(drawn) or blank_palette)
    if drawn and not painted and agree and (shows_colour or blank_palette):
        return "palette"
    greys = {value for fact in facts if fact.kind == "grey" for value in fact.values}
    black_and_clear = TRANSPARENT in painted and 0 in painted | greys
    return "colour" if shows_colour or black_and_clear else "grey"


def count_values(survey: Survey) -> Tally:
    tally = Tally(dataset_kind(survey.facts), planes=max(fact.planes for fact in survey.facts))
    for fact, name in zip(survey.facts, (pair.title for pair in survey.pairs)):
        solid = set(fact.solid)
        for value, code, count in zip(fact.values, codes_of(fact, tally.kind).tolist(), fact.counts):
            tally.pixels[code] += count
            tally.masks[code] += 1
            tally.most_in_one[code] = max(tally.most_in_one[code], count)
            tally.example.setdefault(code, name)
            if value in solid:
                tally.solid.add(code)
        tally.palette.update(zip(fact.values, fact.colours or ()))
    return tally


def stray_values(tally: Tally, masks: int) -> set[int]:
    """Labels that are only ever a few scattered pixels. A small object fills a 2×2 block or keeps recurring."""
    total = tally.pixels.total()
    thin = {code for code, pixels in tally.pixels.items() if code not in tally.solid and pixels < STRAY_SHARE * total}
    if len(thin) > max(12, 2 * len(tally.solid)):
        raise InputError(
            f"The masks hold {len(thin)} values that occur only as thin fringes, as in {tally.example[min(thin)]}: "
            "they were probably resized with smoothing. Resize them with nearest-neighbour sampling, or set "
            "data.lossy_masks = true to give each pixel the nearest real label."
        )
    few = {code for code in thin if tally.most_in_one[code] <= STRAY_PIXELS_PER_MASK}
    return {code for code in few if tally.masks[code] <= max(3, masks // 4)}


def is_binary(tally: Tally, present: list[int]) -> bool:
    return tally.kind == "grey" and present in ([0, 1], [0, 255])


def are_levels(values: list[int]) -> bool:
    """Whether these greys were chosen to be told apart by eye, as 0/255 and 0/100/255 are, unlike ids."""
    if len(values) < 2 or values[-1] != 255:
        return False
    return (evenly_spaced(values) and values[0] == 0) or int(np.diff(values).min()) >= LEAST_GAP_OF_LEVELS


def evenly_spaced(values: list[int]) -> bool:
    steps = np.diff(values)
    return len(steps) > 0 and bool(np.ptp(steps) <= (steps.min() > 4))  # wide steps may have been rounded
