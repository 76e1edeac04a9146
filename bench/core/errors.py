"""The errors that users see as one message, without a traceback."""

import difflib
import logging
import warnings
from collections.abc import Iterable, Sequence


class InputError(Exception):
    """Something the user gave is wrong. The message names the cause and the fix."""


class RunError(Exception):
    """The input was fine, but the work could not be done."""


def hide_decoder_warnings() -> None:
    """For segbench's own processes. Pillow warns of images well within segbench's limit, and tifffile of odd tags."""
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", r"Image size \(\d+ pixels\) exceeds limit")


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = list(known)
    close = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean '{close[0]}'?" if close else ""
    return InputError(f"Unknown {kind} '{name}'.{hint} Choose from: {some(choices, 24)}.")


def some(items: Sequence[object], most: int = 8) -> str:
    """A list short enough for a message."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
