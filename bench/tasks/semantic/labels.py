"""Decide, over a whole dataset, which mask values are classes, which are void, and what they are called."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.core.errors import InputError, counted, some
from bench.core.spec import MAX_CLASSES, Colour, DataSpec, Encoding, LabelClass, Term
from bench.data.classfile import ClassEntry, ClassTable, parse_colour
from bench.data.facts import Facts
from bench.data.masks.raw import TRANSPARENT, pack, unpack
from bench.data.survey import Survey
from bench.tasks.semantic import blends, objects
from bench.tasks.semantic.class_reader import ClassReader
from bench.tasks.semantic.naming import match_classes
from bench.tasks.semantic.tally import Tally, are_levels, codes_of, count_values, is_binary, stray_values

VOID_NAMES = ("void", "ignore", "__ignore__")
VOC_VOID_COLOUR = 0xE0E0C0
OBJECTS_NOTE = (
    "The masks' values number the objects of each image, so all are one class. If they are classes, set "
    "data.object_ids = false."
)


@dataclass
class _Meanings:
    """What each code in the masks stands for. `interpret` settles it step by step."""

    tally: Tally
    table: ClassTable | None
    present: list[int]  # the codes in the masks, without the stray ones
    stray: set[int]
    void: set[int]
    listed: dict[int, ClassEntry]  # by the class file
    titles: dict[int, str]  # of every code that is not stray, in order

    @property
    def is_binary(self) -> bool:
        return is_binary(self.tally, self.present) and not self.void & set(self.present)


def interpret(
    survey: Survey,
    spec: DataSpec,
    table: ClassTable | None = None,
    layout_void: Sequence[int] = (),
    fewest_classes: int = 2,
) -> tuple[ClassReader, list[str]]:
    """The reader, and sentences that say how it reads."""
    facts, tally = survey.facts, count_values(survey)
    if not tally.pixels:
        raise InputError("Every pixel of the masks is void.")
    if TRANSPARENT in tally.pixels and 0 not in tally.pixels:
        tally.fold({TRANSPARENT: 0})  # a see-through background is the usual black one, unless black is also painted
    ignored_by_value = {code for label in spec.ignore for code in _by_value(label, tally)}
    was_blended = _fold_blends(survey, tally, spec, table)
    object_ids = objects.object_ids(survey, tally, spec, table, {*layout_void, *ignored_by_value, VOC_VOID_COLOUR})
    if object_ids:
        table = objects.fold_into_one_class(tally, object_ids, table)
    meanings = _first_meanings(tally, len(facts), spec, table, set(layout_void), ignored_by_value)
    names = {code: meanings.listed[code].name if code in meanings.listed else None for code in meanings.titles}
    _merge_and_ignore(meanings, spec)
    void_255_is_a_guess = 255 in meanings.void - ignored_by_value and spec.void_255 is None and not layout_void
    if meanings.present == [0, 1, 255] and void_255_is_a_guess and not object_ids:
        _refuse_two_binary_spellings(tally, facts)
    classes = _classes(meanings)
    _check_count(classes, tally, fewest_classes)
    position = {label.name: index for index, label in enumerate(classes)}
    index_of = {code: position[title] for code, title in meanings.titles.items() if code not in meanings.void}
    index_of |= {code: index_of[target] for code, target in tally.folded.items() if target in index_of}
    encoding = Encoding(kind=tally.kind, classes=classes)
    terms = tuple(Term(code=code, name=name, label=index_of.get(code)) for code, name in names.items())
    void = frozenset(meanings.void | meanings.stray)
    reader = ClassReader(encoding, index_of, survey.anchors, spec.lossy_masks, void, object_ids, terms)
    if object_ids:
        return reader, [OBJECTS_NOTE, *_describe_ignored(meanings)]
    return reader, _describe(meanings, blurred=bool(survey.anchors) or was_blended) + _describe_ignored(meanings)


def _named(table: ClassTable | None) -> set[int]:
    """The ids and colours that it states."""
    entries = table.entries if table else ()
    colours = {int(pack(np.array(entry.colour))) for entry in entries if entry.colour}
    return colours | {entry.id for entry in entries if entry.id is not None}


def _fold_blends(survey: Survey, tally: Tally, spec: DataSpec, table: ClassTable | None) -> bool:
    """Fold values that only smoothing or rounding made into their labels. Returns whether edges were blended."""
    if spec.lossy_masks is False or spec.object_ids:
        return False
    snapped = blends.nearest_labels(survey, tally, _named(table))
    tally.fold(snapped)
    if not (table or spec.merge or spec.ignore):
        tally.fold(blends.rounded_levels(survey, tally))
    return bool(snapped)


def _first_meanings(
    tally: Tally, masks: int, spec: DataSpec, table: ClassTable | None, layout_void: set[int], ignored: set[int]
) -> _Meanings:
    """By convention, and by the class file, which overrules convention."""
    stray = stray_values(tally, masks)
    present = sorted(tally.pixels.keys() - stray)
    void = layout_void | _conventional_void(tally, present, spec, table)
    need_a_name = [code for code in present if code not in void | ignored]
    listed = match_classes(table, tally, need_a_name) if table else {}
    stray -= listed.keys()
    if spec.void_255 is None:
        void -= listed.keys() - layout_void
    void |= {code for code, entry in listed.items() if entry.name.lower() in VOID_NAMES}
    codes = sorted((tally.pixels.keys() | listed.keys()) - stray)  # a listed class counts even if it never occurs
    titles = {code: listed[code].name if code in listed else tally.spell(code) for code in codes}
    meanings = _Meanings(tally, table, present, stray, void, listed, titles)
    if not table and meanings.is_binary:
        titles.update(zip(present, ("background", "foreground")))
    elif not table and tally.planes and 0 in titles:
        titles[0] = "background"
    return meanings


def _conventional_void(tally: Tally, present: list[int], spec: DataSpec, table: ClassTable | None) -> set[int]:
    if tally.kind == "colour":
        from_voc = all(level % 64 == 0 for code in present if code != VOC_VOID_COLOUR for level in unpack(code))
        return {VOC_VOID_COLOUR} if from_voc and spec.void_255 is not False else set()
    if spec.void_255 is not None:
        return {255} if spec.void_255 else set()
    if max(present) > 255:
        return {65535} if len(present) > 2 else set()
    if table and 255 not in _named(table):
        lists_the_others = len(present) > 2 and _named(table) >= set(present) - {255}
        if lists_the_others or len(table.entries) > len(present):
            return {255}
    return set() if are_levels(present) else {255}


def _merge_and_ignore(meanings: _Meanings, spec: DataSpec) -> None:
    """The user's own settings, which overrule all else. Both name labels as they were before any merge."""
    merged: dict[int, str] = {}
    for name, parts in spec.merge.items():
        for part in parts:
            merged |= dict.fromkeys(_codes_called(part, meanings, "data.merge"), name)
    ignored = {code for label in spec.ignore for code in _codes_called(label, meanings, "ignore")}
    meanings.void = (meanings.void - merged.keys()) | ignored
    meanings.titles |= merged


def _codes_called(label: str, meanings: _Meanings, setting: str) -> list[int]:
    """The codes that the user means by an id, a colour or a name."""
    tally, titles = meanings.tally, meanings.titles
    by_name = [code for code, title in titles.items() if title.casefold() == label.strip().casefold()]
    found = _by_value(label, tally) or by_name
    entries = meanings.table.entries if meanings.table else ()
    is_listed = any(label.casefold() in (entry.name.casefold(), str(entry.id)) for entry in entries)
    if not found and not is_listed and label != "255":
        spelt = [(tally.spell(code), title) for code, title in titles.items()]
        known = [value if title == value else f"{value} ({title})" for value, title in spelt]
        raise InputError(f"{setting}: the masks have no label '{label}'. They hold: {some(known, 40)}.")
    return found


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


def _classes(meanings: _Meanings) -> tuple[LabelClass, ...]:
    """One for each title. Of a class's several codes, predictions use the first that the masks hold."""
    code_of: dict[str, int] = {}
    for code, title in meanings.titles.items():
        has_a_code_that_occurs = title in code_of and code_of[title] in meanings.tally.pixels
        if code not in meanings.void and not has_a_code_that_occurs:
            code_of[title] = code
    return tuple(
        LabelClass(name=title, code=code, colour=_display_colour(code, index, meanings))
        for index, (title, code) in enumerate(code_of.items())
    )


def _check_count(classes: tuple[LabelClass, ...], tally: Tally, fewest: int) -> None:
    names, if_objects = [label.name for label in classes], "If their values number objects, set data.object_ids = true."
    if len(names) > MAX_CLASSES:
        raise InputError(f"The masks hold {len(names):,} classes, over the limit of {MAX_CLASSES:,}. {if_objects}")
    if tally.kind != "colour" and any(label.code > 65535 for label in classes):
        raise InputError(f"The masks hold ids over 65,535, which is the limit for a class. {if_objects}")
    if len(names) < fewest:
        raise InputError(f"The masks hold {counted(len(names), 'class', 'classes')} {names}; at least two are needed.")


def _display_colour(code: int, index: int, meanings: _Meanings) -> Colour:
    tally, entry = meanings.tally, meanings.listed.get(code)
    if entry and entry.colour:
        return entry.colour
    own = None if tally.kind == "grey" else tally.colour(code)
    colours_differ = tally.kind == "colour" or len(set(tally.palette.values())) == len(tally.palette)
    if own is not None and colours_differ:
        return unpack(own)
    # Steps of the golden ratio keep any number of hues apart.
    red, green, blue = colorsys.hsv_to_rgb((0.58 + 0.618 * index) % 1, (0.55, 0.85)[index % 2], 1 - 0.18 * (index % 3))
    return round(255 * red), round(255 * green), round(255 * blue)


def _describe(meanings: _Meanings, blurred: bool) -> list[str]:
    tally, table = meanings.tally, meanings.table
    kind = {"grey": "grey ids", "palette": "palette indices", "colour": "colours"}[tally.kind]
    if tally.planes:
        kind = "a band for each class, numbered from 1"
    notes = [f"Masks are read as {kind}" + (f", named by {table.source}." if table else ".")]
    if blurred:
        notes.append("Masks have blurred edges, so each pixel takes the nearest label.")
    if meanings.is_binary:
        notes.append(f"They hold only 0 and {meanings.present[1]}: two classes, with nothing ignored.")
    elif 255 in meanings.present and 255 not in meanings.void and tally.kind != "colour":
        notes.append("255 is a class here; pass --ignore 255 if it marks void.")
    return notes


def _describe_ignored(meanings: _Meanings) -> list[str]:
    tally, notes = meanings.tally, []
    if ignored := [tally.spell(code) for code in sorted(meanings.void) if code in tally.pixels]:
        notes.append(f"Ignored as void: {some(ignored, 16)}.")
    if meanings.stray:
        examples = [f"{tally.spell(code)} in {tally.example[code]}" for code in sorted(meanings.stray)]
        pixels = counted(sum(tally.pixels[code] for code in meanings.stray), "stray pixel")
        notes.append(f"Ignored {pixels}: {some(examples, 4)}. Name such a label in data.classes to keep it.")
    return notes
