"""Tie a class file's entries to the values that the masks hold."""

import numpy as np

from bench.core.errors import InputError, some
from bench.data.classfile import ClassEntry, ClassTable, is_background
from bench.data.masks.raw import pack
from bench.tasks.semantic.tally import Tally, are_levels, evenly_spaced, is_binary

MOST_LINES_OF_A_TITLE = 2


def match_classes(table: ClassTable, tally: Tally, needed: list[int]) -> dict[int, ClassEntry]:
    """Tie the table's entries to the masks' codes, by the first reading that explains every needed code."""
    entries = table.entries
    by_id = {entry.id: entry for entry in entries if entry.id is not None}
    by_colour = {int(pack(np.array(entry.colour))): entry for entry in entries if entry.colour}
    coloured = {code: by_colour[colour] for code in tally.pixels if (colour := tally.colour(code)) in by_colour}
    readings = [by_colour if tally.kind == "colour" else coloured] if by_colour else []
    if tally.kind != "colour":
        numbered = by_id or dict(enumerate(entries))
        if by_id or not by_colour or tally.kind == "grey":
            readings.insert(0 if by_id else len(readings), numbered)
        in_order = is_binary(tally, needed) if by_id else evenly_spaced(needed) or are_levels(needed)
        if in_order and len(needed) == len(entries) and not by_colour:
            readings.append(dict(zip(needed, [numbered[value] for value in sorted(numbered)])))
        if len(entries) == tally.planes:
            readings.insert(0, {0: ClassEntry("background")} if 0 in needed else {})
            readings[0] |= {band: numbered[value] for band, value in enumerate(sorted(numbered), 1)}
        elif not by_id and not by_colour and needed == list(range(len(needed))):
            _refuse_title(table, sum(code not in tally.pixels for code in range(len(needed), len(entries))))
    for reading in readings:
        if all(code in reading for code in needed):
            return reading
    best = max(readings, key=lambda reading: sum(code in reading for code in needed), default={})
    unlisted = [f"{tally.spell(code)} (in {tally.example[code]})" for code in needed if code not in best]
    listed = [
        f"{entry.name} = {entry.colour or (index if entry.id is None else entry.id)}"
        for index, entry in enumerate(entries)
    ]
    raise InputError(
        f"{table.source} contradicts the masks. They hold {some(unlisted, 6)}, which it does not list. It lists "
        f"{some(listed, 12)}. Add the missing labels to it, or leave them out with --ignore."
    )


def _refuse_title(table: ClassTable, spare: int) -> None:
    """A plain list a little longer than the masks need has unused last classes, or a title that shifts every name."""
    first, last = table.entries[0].name, table.entries[-1].name
    if 0 < spare <= MOST_LINES_OF_A_TITLE and table.source != "data.classes" and not is_background(first):
        raise InputError(
            f"{table.source} has more lines than the masks have labels. If '{first}' is a title, remove it. If "
            f"'{last}' is a class that never occurs, remove that, or write each line as 'id name'."
        )
