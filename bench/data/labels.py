"""Decide, over a whole dataset, which mask values are classes, which are void, and what they are called."""

import colorsys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bench.data import lossy
from bench.data.classfile import ClassEntry, ClassTable, parse_colour
from bench.data.images import Shape
from bench.data.masks import GREY_TO_COLOUR, TRANSPARENT, Kind, LabelSource, as_codes, pack, runs, unpack
from bench.data.survey import Facts
from bench.errors import InputError, counted, some
from bench.spec import MAX_CLASSES, VOID, Colour, DataSpec, Encoding, LabelClass

VOID_NAMES = ("void", "ignore", "__ignore__")
VOC_VOID_COLOUR = 0xE0E0C0
STRAY_PIXELS_PER_MASK = 16
STRAY_SHARE = 1e-3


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

    def spell(self, code: int) -> str:
        if code == TRANSPARENT:
            return "transparent"
        return "{},{},{}".format(*unpack(code)) if self.kind == "colour" else str(code)

    def colour(self, code: int) -> int | None:
        if self.kind == "grey":
            return code * GREY_TO_COLOUR if code < 256 else None
        return code if self.kind == "colour" else self.palette.get(code)


def codes_of(fact: Facts, kind: Kind) -> NDArray:
    return as_codes(np.array(fact.values), None if fact.colours is None else np.array(fact.colours), fact.kind, kind)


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
    tally = _tally(facts, names)
    # A see-through background is the usual black one, unless black is also painted.
    alias = {TRANSPARENT: 0} if TRANSPARENT in tally.pixels and 0 not in tally.pixels else {}
    if alias:
        tally.pixels[0], tally.example[0] = tally.pixels.pop(TRANSPARENT), tally.example[TRANSPARENT]
        tally.solid.add(0)
    stray = _stray(tally, len(facts))
    present = sorted(set(tally.pixels) - stray)
    void = set(layout_void) | _conventional_void(tally, present, spec, table)
    asked = {code for label in spec.ignore for code in _by_value(label, tally)}
    named = _match(table, tally, [code for code in present if code not in void | asked]) if table else {}
    stray -= named.keys()
    if spec.void_255 is None:
        void -= named.keys() - set(layout_void)
    void |= {code for code, entry in named.items() if entry.name.lower() in VOID_NAMES}
    codes = sorted((tally.pixels.keys() | named.keys()) - stray)  # a listed class counts even if it never occurs
    title = {code: named[code].name if code in named else tally.spell(code) for code in codes}
    if not table and _is_binary(tally, present) and not void & set(present):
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


def _tally(facts: Sequence[Facts], names: Sequence[str]) -> Tally:
    tally = Tally(dataset_kind(facts))
    for fact, name in zip(facts, names):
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


def _stray(tally: Tally, masks: int) -> set[int]:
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


def _is_binary(tally: Tally, present: list[int]) -> bool:
    return tally.kind == "grey" and present in ([0, 1], [0, 255])


def _evenly_spaced(values: list[int]) -> bool:
    steps = np.diff(values)
    return len(steps) > 0 and np.ptp(steps) <= (steps.min() > 4)  # wide steps may have been rounded


def _conventional_void(tally: Tally, present: list[int], spec: DataSpec, table: ClassTable | None) -> set[int]:
    if tally.kind == "colour":
        from_voc = all(level % 64 == 0 for code in present if code != VOC_VOID_COLOUR for level in unpack(code))
        return {VOC_VOID_COLOUR} if from_voc and spec.void_255 is not False else set()
    if spec.void_255 is not None:
        return {255} if spec.void_255 else set()
    if max(present) > 255:
        return {65535} if len(present) > 2 else set()
    # Levels spread evenly up to 255, as 0/255 or 0/128/255 are, were chosen to be seen: white is a class.
    spread = _evenly_spaced(present) and (present[0], present[-1]) == (0, 255)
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


def _match(table: ClassTable, tally: Tally, needed: list[int]) -> dict[int, ClassEntry]:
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
        in_order = _is_binary(tally, needed) if by_id else _evenly_spaced(needed)
        if in_order and len(needed) == len(entries) and not by_colour:
            readings.append(dict(zip(needed, [numbered[value] for value in sorted(numbered)])))
        last = len(entries) - 1
        if not by_id and not by_colour and needed == list(range(last)) and last not in tally.pixels:
            _refuse_title(table)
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


def _refuse_title(table: ClassTable) -> None:
    """A plain list one longer than the masks need has an unused last class, or a title that shifts every name."""
    if table.source != "data.classes":
        first, last = table.entries[0].name, table.entries[-1].name
        raise InputError(
            f"{table.source} has one more line than the masks have labels. If '{first}' is a title, remove it. If "
            f"'{last}' is a class that never occurs, remove that, or write each line as 'id name'."
        )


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
    if _is_binary(tally, present) and not void & set(present):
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
