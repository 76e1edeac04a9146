"""Spell options as the command line that gives the same results."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from bench.core.arguments import split_labels
from bench.core.durations import as_seconds, spelt
from bench.study.file import parse_setting
from bench.study.options import Group, Option, Options


def command_for(options: Options) -> str:
    """Where they ran and are stored, a password included, is no part. Nor is --rerun, which changes no result."""
    words = ["segbench"]
    for option, value in options.given():
        if option.flag.group is Group.WHERE or option.name == "rerun":
            continue
        if option.flag.metavar is None:
            words.append(option.spelling)
        else:
            words += [word for text in _spelt(option, value) for word in (option.spelling, text)]
    return shlex.join(words)


def _spelt(option: Option, value: Any) -> list[str]:
    """One text for each time that the flag is written."""
    if option.name == "ignore":
        return split_labels(value)
    if option.name == "budget":
        return [spelt(as_seconds(value))]
    if isinstance(value, Mapping):
        return [_setting(key, inner) for key, inner in value.items()]
    if isinstance(value, tuple | list):
        return [("x" if option.name == "size" else ",").join(map(str, value))] if value else []
    return [str(value)]


def _setting(key: str, value: Any) -> str:
    """Text goes without quotes where it reads back the same."""
    plain = f"{key}={value}"
    return plain if isinstance(value, str) and parse_setting(plain)[1] == value else f"{key}={as_toml(value)}"


def as_toml(value: Any) -> str:
    """As --set takes it."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)
