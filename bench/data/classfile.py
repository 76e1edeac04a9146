"""Class names, ids and colours, from the files that labelling tools write and people edit."""

import re
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.spec import Colour
from bench.data.tables import DELIMITERS, cells, find_columns, read_text

# In order of preference, for a dataset that has several.
CLASS_FILE_NAMES = (
    "class_dict.csv",
    "_classes.csv",
    "labelmap.txt",
    "label_colors.txt",
    "objectinfo150.txt",
    "classes.csv",
    "labels.csv",
    "classes.txt",
    "class_names.txt",
    "labels.txt",
)
COLUMNS = {
    "name": ("name", "classname", "classnames", "labelname", "class", "classes", "label", "labels", "category"),
    "id": ("id", "idx", "index", "classid", "labelid", "pixelvalue", "value"),
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
    "colour": ("colour", "color", "rgb", "hex", "colorrgb", "colourrgb"),
}
TITLE = re.compile(r"\b(classes|categories|(class|label) (names|list))\b|:$", re.IGNORECASE)
FOOTER = re.compile(r"total\b.*|\d+ (classes|labels)", re.IGNORECASE)
NUMBER = r"\d+(?:[.,]0+)?"
LONGEST_LINE = 2000


@dataclass(frozen=True)
class ClassEntry:
    name: str
    id: int | None = None
    colour: Colour | None = None


@dataclass(frozen=True)
class ClassTable:
    source: str  # for messages
    entries: tuple[ClassEntry, ...]

    @classmethod
    def of(cls, source: str, names: dict[int, str]) -> ClassTable:
        return cls(source, tuple(ClassEntry(name, value) for value, name in names.items()))


def is_background(name: str) -> bool:
    return re.sub(r"[\W_]", "", name).casefold() in ("background", "bg")


def parse_colour(text: str) -> Colour | None:
    if match := re.fullmatch(r"#([0-9a-fA-F]{6})", text.strip()):
        red, green, blue = bytes.fromhex(match[1])
        return red, green, blue
    match = re.fullmatch(r"(?:rgb)?[(\[]?\s*(\d+)[,;\s]+(\d+)[,;\s]+(\d+)\s*[)\]]?", text.strip(), re.IGNORECASE)
    if not match or max(map(int, match.groups())) > 255:
        return None
    return int(match[1]), int(match[2]), int(match[3])


def stated_classes(classes: tuple[str, ...] | dict[str, tuple[str, ...]]) -> ClassTable:
    """The study's `data.classes`: names in id order, or each name with its id or colour."""
    if isinstance(classes, tuple):
        return _checked("data.classes", [ClassEntry(name) for name in classes])
    entries = [
        ClassEntry(name, int(label)) if label.isdecimal() else ClassEntry(name, None, parse_colour(label))
        for name, labels in classes.items()
        for label in labels
    ]
    for entry in entries:
        if entry.id is None and entry.colour is None:
            raise InputError(f"data.classes: '{entry.name}' needs an id or a colour such as [128, 0, 0].")
    return _checked("data.classes", entries)


def read_class_file(file: Path) -> ClassTable:
    lines = [(number, line) for number, line in enumerate(read_text(file).splitlines(), 1) if line.strip(' \t,;|"')]
    # A # with neither a space after it nor a separator in its line is a comment too, unlike "#ff0000,ball".
    lines = [(number, line) for number, line in lines if not re.match(r"\s*#(\s|[^,;\t]*$)", line)]
    if long := next((number for number, line in lines if len(line) > LONGEST_LINE), None):
        raise InputError(f"{file}, line {long}: it has over {LONGEST_LINE:,} characters, so it names no class.")
    table = _read_table(file, lines)
    entries = _read_lines(file, lines) if table is None else table
    if not entries:
        raise InputError(f"{file} lists no classes.")
    return _checked(file.name, entries)


def _read_table(file: Path, lines: list[tuple[int, str]]) -> list[ClassEntry] | None:
    """Rows under a header that names the columns; None if there is no such header."""
    for position, (_, header) in enumerate(lines):
        for delimiter in DELIMITERS + " ":
            columns = find_columns(cells(header, delimiter), COLUMNS)
            if "name" in columns and ({"id", "colour"} & columns.keys() or {"r", "g", "b"} <= columns.keys()):
                rows = [(number, line) for number, line in lines[position + 1 :] if line != header]
                return [_row(file, number, cells(line, delimiter), columns) for number, line in rows]
    return None


def _row(file: Path, number: int, row: list[str], columns: dict[str, int]) -> ClassEntry:
    def cell(role: str, pattern: str = ".+") -> str:
        text = row[columns[role]] if columns[role] < len(row) else ""
        if not re.fullmatch(pattern, text):
            raise InputError(
                f"{file}, line {number}: '{text}' is no valid '{role}' of a class. Fix or remove the line."
            )
        return text

    def whole(role: str) -> str:
        return re.split(r"[.,]", cell(role, NUMBER))[0]

    colour = None
    if "colour" in columns or {"r", "g", "b"} <= columns.keys():
        text = cell("colour") if "colour" in columns else ",".join(map(whole, "rgb"))
        if (colour := parse_colour(text)) is None:
            raise InputError(f"{file}, line {number}: '{text}' is no colour. Write three numbers from 0 to 255.")
    return ClassEntry(cell("name"), int(whole("id")) if "id" in columns else None, colour)


def _line(line: str) -> ClassEntry:
    """A line without a header: a name, with an id or colour before or after it, or alone."""
    text = line.replace('"', "").strip(" \t,;")
    gap, rgb = r"[\s,;:=]+", r"\d+[\s,;]+\d+[\s,;]+\d+"
    for pattern in (
        rf"(?P<id>\d+){gap}(?P<name>\D.*?){gap}(?P<colour>{rgb})",
        rf"(?P<name>.+?){gap}(?P<colour>{rgb})(?::.*)?",
        rf"(?P<colour>{rgb}){gap}(?P<name>.+)",
        rf"(?P<id>\d+){gap}(?P<name>.+)",
        r"(?P<name>.+?)\s*[,;:=\t]\s*(?P<id>\d+)",
    ):
        if match := re.fullmatch(pattern, text):
            found = match.groupdict()
            value = int(found["id"]) if "id" in found else None
            return ClassEntry(found["name"], value, parse_colour(found.get("colour", "")))
    return ClassEntry(text)


def _read_lines(file: Path, lines: list[tuple[int, str]]) -> list[ClassEntry]:
    parsed = [(number, _line(line)) for number, line in lines]
    valued = [position for position, (_, entry) in enumerate(parsed) if entry.id is not None or entry.colour]
    if not valued:
        return _plain_list([entry for _, entry in parsed])
    for number, entry in parsed[valued[0] :]:  # lines above the first class are a title
        if entry.id is None and entry.colour is None:
            raise InputError(f"{file}, line {number}: '{entry.name}' has no id or colour, unlike the other lines.")
    return [entry for _, entry in parsed[valued[0] :]]


def _plain_list(entries: list[ClassEntry]) -> list[ClassEntry]:
    """Position alone gives these their ids, so a line that is no class must go."""
    entries = [entry for entry in entries if entry.name != "__ignore__"]  # LabelMe's, which has no id
    while entries and (TITLE.search(entries[0].name) or "name" in find_columns([entries[0].name], COLUMNS)):
        entries = entries[1:]
    return entries[:-1] if entries and FOOTER.fullmatch(entries[-1].name) else entries


def _checked(source: str, entries: list[ClassEntry]) -> ClassTable:
    entries = list(dict.fromkeys(entries))
    owners: dict[object, str] = {}
    for entry in entries:
        value = entry.colour if entry.id is None else entry.id
        if value is not None and owners.setdefault(value, entry.name) != entry.name:
            raise InputError(f"{source} gives {value} to both '{owners[value]}' and '{entry.name}'.")
    return ClassTable(source, tuple(entries))
