"""Text files and tables as people save them: any common separator, a title above the header, and empty rows."""

import csv
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence, Set
from itertools import islice
from pathlib import Path
from typing import Any

from bench.core.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"
MOST_LINES_ABOVE_A_HEADER = 20
LONGEST_HEADER = 4096
Headings = Mapping[str, Sequence[str]]  # what each column may be called, in lower-case letters and best first
Row = dict[str, str]


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None


def read_json(file: Path) -> Any:
    try:
        return json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {reason(error)}.") from None


def reason(error: Exception) -> str:
    """Why a parser gave up."""
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


def cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def find_columns(header: Sequence[str], headings: Headings) -> dict[str, int]:
    words = [re.sub(r"[^a-z]", "", cell.lower()) for cell in header]
    found = {role: next((words.index(n) for n in names if n in words), None) for role, names in headings.items()}
    return {role: column for role, column in found.items() if column is not None}


def read_rows(file: Path, headings: Headings, suffices: Callable[[Set[str]], bool]) -> list[Row] | None:
    """The known columns of each row. None if no header has columns that suffice."""
    # Most tables in a dataset are none of segbench's business, so one that is not UTF-8 fails only once it is wanted.
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        opening = [line[:LONGEST_HEADER].rstrip("\n") for line in islice(stream, MOST_LINES_ABOVE_A_HEADER)]
    for position, line in enumerate(opening):
        for delimiter in DELIMITERS:
            columns = find_columns(cells(line, delimiter), headings)
            if suffices(columns.keys()):
                return _rows(file, position, delimiter, columns)
    return None


def _rows(file: Path, header_position: int, delimiter: str, columns: dict[str, int]) -> list[Row]:
    import pandas as pd  # unlike the csv module, it takes cells as long as a mask's run lengths

    text = read_text(file).split("\n", header_position)[-1]
    try:
        table = pd.read_csv(
            io.StringIO(text),
            sep=delimiter,
            header=None,
            usecols=sorted(set(columns.values())),
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
        )
    except ValueError as error:
        raise InputError(f"Cannot read the table {file}: {error}") from None
    header, *rows = (
        {role: row[column].strip() for role, column in columns.items()} for row in table.to_dict("records")
    )
    return [row for row in rows if any(row.values()) and row != header]
