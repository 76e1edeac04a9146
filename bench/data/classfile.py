"""Class names, ids and colours, from the files that labelling tools write and people edit."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.spec import Colour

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
NUMBER = r"\d+(?:[.,]0+)?"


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
    def of(cls, source: str, names: dict[int, str]) -> "ClassTable":
        return cls(source, tuple(ClassEntry(name, value) for value, name in names.items()))


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None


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
    table = _read_table(file, lines)
    entries = _read_lines(file, lines) if table is None else table
    if not entries:
        raise InputError(f"{file} lists no classes.")
    return _checked(file.name, entries)


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _columns(header: list[str]) -> dict[str, int]:
    words = [re.sub(r"[^a-z]", "", cell.lower()) for cell in header]
    found = {role: next((words.index(n) for n in names if n in words), None) for role, names in COLUMNS.items()}
    return {role: column for role, column in found.items() if column is not None}


def _read_table(file: Path, lines: list[tuple[int, str]]) -> list[ClassEntry] | None:
    """Rows under a header that names the columns; None if there is no such header."""
    for position, (_, header) in enumerate(lines):
        for delimiter in ",;\t| ":
            columns = _columns(_cells(header, delimiter))
            if "name" in columns and ({"id", "colour"} & columns.keys() or {"r", "g", "b"} <= columns.keys()):
                rows = [(number, line) for number, line in lines[position + 1 :] if line != header]
                return [_row(file, number, _cells(line, delimiter), columns) for number, line in rows]
    return None


def _row(file: Path, number: int, cells: list[str], columns: dict[str, int]) -> ClassEntry:
    def cell(role: str, pattern: str = ".+") -> str:
        text = cells[columns[role]] if columns[role] < len(cells) else ""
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
        # LabelMe's lists open with __ignore__, which has no id.
        names = [entry for _, entry in parsed if entry.name != "__ignore__"]
        return names[1:] if names and _columns([names[0].name]).keys() == {"name"} else names
    for number, entry in parsed[valued[0] :]:  # lines above the first class are a title
        if entry.id is None and entry.colour is None:
            raise InputError(f"{file}, line {number}: '{entry.name}' has no id or colour, unlike the other lines.")
    return [entry for _, entry in parsed[valued[0] :]]


def _checked(source: str, entries: list[ClassEntry]) -> ClassTable:
    entries = list(dict.fromkeys(entries))
    owners: dict[object, str] = {}
    for entry in entries:
        value = entry.colour if entry.id is None else entry.id
        if value is not None and owners.setdefault(value, entry.name) != entry.name:
            raise InputError(f"{source} gives {value} to both '{owners[value]}' and '{entry.name}'.")
    return ClassTable(source, tuple(entries))
