"""Show users' text safely and legibly: in a terminal, and in pictures."""

import re
from functools import cache
from typing import NamedTuple

# Control characters but for the line break and the tab, and the marks that turn the direction of writing round.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
USUAL_FAMILY = "DejaVu Sans"  # matplotlib brings it along


class Font(NamedTuple):
    family: str
    file: str


def printable(text: object) -> str:
    """A name cannot move a terminal's cursor or change its colours: its control characters are spelt out."""
    return CONTROLS.sub(lambda found: ascii(found[0]).strip("'"), str(text))


def font_for(text: str) -> Font | None:
    """An installed font that has all of its characters."""
    needed = set(map(ord, "".join(text.split())))
    return next((font for font in _fonts() if needed <= _characters(font)), None)


@cache
def _fonts() -> list[Font]:
    from matplotlib.font_manager import fontManager

    # A font of last resort has a box for every character.
    upright = [font for font in fontManager.ttflist if font.style == "normal" and "Last Resort" not in font.name]
    in_order = sorted(upright, key=lambda font: (font.name != USUAL_FAMILY, font.weight != 400, font.fname))
    return [Font(font.name, font.fname) for font in in_order]


@cache
def _characters(font: Font) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        return frozenset(FT2Font(font.file).get_charmap())
    except OSError:  # it was removed after matplotlib listed it
        return frozenset()
