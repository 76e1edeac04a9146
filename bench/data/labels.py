"""Decide, over a whole dataset, which mask values are classes, which are void, and what they are called."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.data import lossy
from bench.data.classfile import ClassEntry, ClassTable, parse_colour
from bench.data.images import Shape
from bench.data.masks import TRANSPARENT, LabelSource, as_codes, pack, runs, unpack
from bench.data.naming import match_classes
from bench.data.survey import Facts
from bench.data.tally import Tally, codes_of, count_values, evenly_spaced, is_binary, stray_values
from bench.errors import InputError, counted, some
from bench.spec import MAX_CLASSES, VOID, Colour, DataSpec, Encoding, LabelClass

VOID_NAMES = ("void", "ignore", "__ignore__")
VOC_VOID_COLOUR = 0xE0E0C0


@dataclass(frozen=True)
class LabelReader:
    """Turns any of a dataset's label sources into class indices."""

    encoding: Encoding
    index_of: dict[int, int]  # code → class; every other code is void
    anchors: tuple[int, ...] = ()
    lossy_masks: bool | None = None
    void: frozenset[int] = frozenset()

    def read(self, source: LabelSource, shape: Shape) -> NDArray:
        mask = source.read(shape)
        if self.anchors and (mask.lossy if self.lossy_masks is None else self.lossy_masks):
            mask = lossy.snap(mask, self.anchors)
        heads, lengths = runs(mask.values)
        values, index = np.unique(heads, return_inverse=True)
        colours = None if mask.palette is None else mask.palette[values]
        classes = self.classes_of(as_codes(values, colours, mask.kind, self.encoding.kind))
        return np.repeat(classes[index], lengths).reshape(mask.values.shape)

    def classes_of(self, codes: NDArray) -> NDArray:
        return np.array([self.index_of.get(code, VOID) for code in codes.tolist()], np.int16)

    def pixel_counts(self, facts: Sequence[Facts]) -> NDArray:
        """[pairs, classes + 1], with void last."""
        counts = np.zeros((len(facts), len(self.encoding.classes) + 1), np.int64)
        for row, fact in zip(counts, facts):
            np.add.at(row, self.classes_of(codes_of(fact, self.encoding.kind)), fact.counts)
        return counts


def interpret(
    facts: Sequence[Facts],
    names: Sequence[str],
    spec: DataSpec,
    table: ClassTable | None = None,
    layout_void: Sequence[int] = (),
    anchors: tuple[int, ...] = (),
    fewest_classes: int = 2,
) -> tuple[LabelReader, list[str]]:
    """The reader, and sentences that say how it reads."""
    tally = count_values(facts, names)
    # A see-through background is the usual black one, unless black is also painted.
    alias = {TRANSPARENT: 0} if TRANSPARENT in tally.pixels and 0 not in tally.pixels else {}
    if alias:
        tally.pixels[0], tally.example[0] = tally.pixels.pop(TRANSPARENT), tally.example[TRANSPARENT]
        tally.solid.add(0)
    stray = stray_values(tally, len(facts))
    present = sorted(set(tally.pixels) - stray)
    void = set(layout_void) | _conventional_void(tally, present, spec, table)
    asked = {code for label in spec.ignore for code in _by_value(label, tally)}
    named = match_classes(table, tally, [code for code in present if code not in void | asked]) if table else {}
    stray -= named.keys()
    if spec.void_255 is None:
        void -= named.keys() - set(layout_void)
    void |= {code for code, entry in named.items() if entry.name.lower() in VOID_NAMES}
    codes = sorted((tally.pixels.keys() | named.keys()) - stray)  # a listed class counts even if it never occurs
    title = {code: named[code].name if code in named else tally.spell(code) for code in codes}
    if not table and is_binary(tally, present) and not void & set(present):
        title |= dict(zip(present, ("background", "foreground")))

    def find(label: str, setting: str) -> list[int]:
        found = _by_value(label, tally) or [c for c in codes if title[c].casefold() == label.strip().casefold()]
        listed = table and any(label.casefold() in (e.name.casefold(), str(e.id)) for e in table.entries)
        if not found and not listed and label != "255":
            known = [title[c] if title[c] == tally.spell(c) else f"{tally.spell(c)} ({title[c]})" for c in codes]
            raise InputError(f"{setting}: the masks have no label '{label}'. They hold: {some(known, 40)}.")
        return found

    merged = {code: name for name, parts in spec.merge.items() for part in parts for code in find(part, "data.merge")}
    void = (void - merged.keys()) | {code for label in spec.ignore for code in find(label, "ignore")}
    title |= merged
    if present == [0, 1, 255] and 255 in void - asked and spec.void_255 is None and not layout_void:
        _refuse_two_binary_spellings(tally, facts)
    first_code: dict[str, int] = {}
    for code in codes:
        # Of a class's several codes, predictions use the first that the masks hold.
        if code not in void and first_code.setdefault(title[code], code) not in tally.pixels:
            first_code[title[code]] = code
    _check_count(list(first_code), fewest_classes)
    position = {name: index for index, name in enumerate(first_code)}
    index_of = {code: position[title[code]] for code in codes if code not in void}
    index_of |= {code: index_of[target] for code, target in alias.items() if target in index_of}
    classes = tuple(
        LabelClass(name=name, code=code, colour=_display_colour(code, position[name], tally, named.get(code)))
        for name, code in first_code.items()
    )
    reader = LabelReader(
        Encoding(kind=tally.kind, classes=classes), index_of, anchors, spec.lossy_masks, frozenset(void)
    )
    return reader, _describe(tally, present, void, stray, table, bool(anchors))


def _conventional_void(tally: Tally, present: list[int], spec: DataSpec, table: ClassTable | None) -> set[int]:
    if tally.kind == "colour":
        from_voc = all(level % 64 == 0 for code in present if code != VOC_VOID_COLOUR for level in unpack(code))
        return {VOC_VOID_COLOUR} if from_voc and spec.void_255 is not False else set()
    if spec.void_255 is not None:
        return {255} if spec.void_255 else set()
    if max(present) > 255:
        return {65535} if len(present) > 2 else set()
    # Levels spread evenly up to 255, as 0/255 or 0/128/255 are, were chosen to be seen: white is a class.
    spread = evenly_spaced(present) and (present[0], present[-1]) == (0, 255)
    if spread and table and len(table.entries) > len(present) and 255 not in [entry.id for entry in table.entries]:
        return {255}
    return set() if spread else {255}


def _by_value(label: str, tally: Tally) -> list[int]:
    colour = parse_colour(label)
    wanted = None if colour is None else int(pack(np.array(colour)))
    return [
        code
        for code in tally.pixels
        if tally.spell(code) == label.strip() or (wanted is not None and tally.colour(code) == wanted)
    ]


def _refuse_two_binary_spellings(tally: Tally, facts: Sequence[Facts]) -> None:
    if tally.kind == "grey" and not any({1, 255} <= set(codes_of(fact, "grey").tolist()) for fact in facts):
        raise InputError(
            f"Some masks hold 0 and 1, as for {tally.example[1]}, and others 0 and 255, as for {tally.example[255]}. "
            "If both mark the foreground, pass --set 'data.merge.foreground=[1,255]'. If 255 is void, --ignore 255."
        )


def _check_count(names: list[str], fewest: int) -> None:
    if len(names) > MAX_CLASSES:
        raise InputError(f"The masks hold {len(names):,} classes, over the limit of {MAX_CLASSES:,}.")
    if len(names) < fewest:
        raise InputError(f"The masks hold {counted(len(names), 'class', 'classes')} {names}; at least two are needed.")


def _display_colour(code: int, index: int, tally: Tally, entry: ClassEntry | None) -> Colour:
    if entry and entry.colour:
        return entry.colour
    own = None if tally.kind == "grey" else tally.colour(code)
    if own is not None and (tally.kind == "colour" or len(set(tally.palette.values())) == len(tally.palette)):
        return unpack(own)
    # Steps of the golden ratio keep any number of hues apart.
    red, green, blue = colorsys.hsv_to_rgb((0.58 + 0.618 * index) % 1, (0.55, 0.85)[index % 2], 1 - 0.18 * (index % 3))
    return round(255 * red), round(255 * green), round(255 * blue)


def _describe(
    tally: Tally, present: list[int], void: set[int], stray: set[int], table: ClassTable | None, blurred: bool
) -> list[str]:
    kind = {"grey": "grey ids", "palette": "palette indices", "colour": "colours"}[tally.kind]
    notes = [f"Masks are read as {kind}" + (f", named by {table.source}." if table else ".")]
    if blurred:
        notes.append("Masks are lossy, so each pixel takes the nearest label.")
    if is_binary(tally, present) and not void & set(present):
        notes.append(f"They hold only 0 and {present[1]}: two classes, with nothing ignored.")
    elif 255 in present and 255 not in void and tally.kind != "colour":
        notes.append("255 is a class here; pass --ignore 255 if it marks void.")
    if ignored := [tally.spell(code) for code in sorted(void) if code in tally.pixels]:
        notes.append(f"Ignored as void: {some(ignored, 16)}.")
    if stray:
        examples = [f"{tally.spell(code)} in {tally.example[code]}" for code in sorted(stray)]
        pixels = counted(sum(tally.pixels[code] for code in stray), "stray pixel")
        notes.append(f"Ignored {pixels}: {some(examples, 4)}. Name such a label in data.classes to keep it.")
    return notes
