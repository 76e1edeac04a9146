"""Lengths of time, as people write and read them."""

import math
import re
from datetime import timedelta
from typing import Any

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:[.,]\d{1,2})?|\.\d+)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"


def as_seconds(value: Any) -> Any:
    """Text needs its units, since 10 may mean minutes as well as seconds."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError("write it with its units, such as 90s, 10m, 2h or 1h30m")
    return sum(float(amount.replace(",", ".")) * UNITS[unit[0]] for amount, unit in re.findall(_PART, text))


def spelt(seconds: float) -> str:
    """As --budget takes it, rounded up to a second."""
    minutes, rest = divmod(math.ceil(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms")
    return "".join(f"{amount}{unit}" for amount, unit in parts if amount) or "0s"


def roughly(seconds: float) -> str:
    """For an estimate, which deserves no more than two digits."""
    for name, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 1.5 * length:
            return f"{round(seconds / length):,} {name}s"
    return "a minute" if seconds > 40 else "under a minute"
