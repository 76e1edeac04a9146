"""Lossless masks whose edges were smoothed all the same, by resizing or by having once been a JPEG."""

from collections.abc import Set
from itertools import pairwise

import numpy as np

from bench.core.errors import InputError
from bench.data.masks import lossy
from bench.data.masks.raw import GREY_TO_COLOUR, TRANSPARENT, levels_apart
from bench.data.survey import Survey
from bench.tasks.semantic.tally import Tally, are_levels, codes_of, stray_values

WHITE = 255 * GREY_TO_COLOUR
FEWEST_NOISY_WHITES = 3


def nearest_labels(survey: Survey, tally: Tally, named: Set[int]) -> dict[int, int]:
    """The label that each blend goes to. `named` are codes that a class file lists.

    Between two labels, the nearer is right. With more, a blend of two can look like a third, so those are refused.
    """
    colours = {
        code: colour for code in tally.pixels if code != TRANSPARENT and (colour := tally.colour(code)) is not None
    }
    if len(colours) < len(tally.pixels.keys() - {TRANSPARENT}) or colours.keys() <= named:
        return {}
    labels = _true_colours(survey, tally, colours)
    blends = [code for code, colour in colours.items() if labels and colour not in labels]
    if len(labels) == 2:
        code_of = {colour: code for code, colour in colours.items()}
        targets = {label: code_of.get(label, label & 255 if tally.kind == "grey" else label) for label in labels}
        return {code: targets[min(labels, key=lambda label: levels_apart(label, colours[code]))] for code in blends}
    if blends and set(blends) - stray_values(tally, len(survey.facts)):
        example = next(pair.title for pair, fact in zip(survey.pairs, survey.facts) if fact.unblended is not None)
        raise InputError(
            f"The masks have blended edges, as for {example}: they were probably resized with smoothing. Resize them "
            "with nearest-neighbour sampling, or set data.lossy_masks = true to give each pixel the nearest real label."
        )
    return {}


def rounded_levels(survey: Survey, tally: Tally) -> dict[int, int]:
    """Tools round mid grey to 127 or to 128. Among levels, neighbours that never share a mask are one."""
    if tally.kind != "grey" or 255 not in tally.solid:
        return {}
    solid = sorted(tally.solid)
    pairs = [(low, high) for low, high in pairwise(solid) if high == low + 1]
    if not pairs or not are_levels([code for code in solid if code not in dict(pairs)]):
        return {}
    share_a_mask = any({low, high} <= set(fact.solid) for low, high in pairs for fact in survey.facts)
    return {} if share_a_mask else {low: high for low, high in pairs if low > 0}


def _true_colours(survey: Survey, tally: Tally, colours: dict[int, int]) -> list[int]:
    """Empty if nothing is blended."""
    greys = [code for code in colours if tally.kind == "grey"]
    whites = [code for code in greys if code >= 255 - lossy.TOLERANCE]
    if len(whites) >= FEWEST_NOISY_WHITES and all(code <= lossy.TOLERANCE or code in whites for code in greys):
        return [0, WHITE]
    if all(fact.unblended is None for fact in survey.facts):
        return []
    flat = {colour for fact in survey.facts for colour in fact.unblended or ()}
    clean = [fact for fact in survey.facts if fact.unblended is None]
    solid = {code for fact in clean for code in codes_of(fact, tally.kind)[np.isin(fact.values, fact.solid)].tolist()}
    pixels = {colour: tally.pixels[code] for code, colour in colours.items()}
    # Nearly equal colours of clean masks are distinct labels, so only blended masks' colours are folded together.
    folded = set(lossy.anchors({colour: pixels.get(colour, 0) + lossy.MIN_FLAT_PIXELS for colour in flat}, []))
    labels = folded | {colours[code] for code in solid if code in colours}
    if tally.kind == "grey" and len(labels) == 1:  # lines too thin to have a flat inside
        labels |= {0, WHITE}
    return sorted(labels)
