"""Keep users' text as text in a CSV file."""

import re


def as_text(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, so such text gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
