"""Put numbers and users' text into markdown and CSV, where text must stay text."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd
from markdown_it import MarkdownIt

from bench.core.lettering import printable
from bench.core.spreadsheets import as_text


def escaped(text: object) -> str:
    """Markdown that shows `text` as it is, on one line."""
    line = printable(" ".join(str(text).splitlines()))
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]|(?<=\w):(?=\S)|:(?=\w+:)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]", r"\\\g<0>", line)


def plain(markdown: str) -> str:
    """What a reader sees of one paragraph."""
    [paragraph] = MarkdownIt("commonmark", {"html": False}).parseInline(markdown)
    return "".join(token.content for token in paragraph.children or ())


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def code(model: str) -> str:
    """Model names are checked to hold no markup when the study is read."""
    return f"`{model}`"


def listed(items: Sequence[str], joined_by: str = "and") -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {joined_by} {items[-1]}"


def number(value: float, form: str = ".3f") -> str:
    return "n/a" if pd.isna(value) else format(value, form).replace("-", "−", form.startswith("+"))


def duration(seconds: float) -> str:
    if pd.isna(seconds):
        return "n/a"
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 120 else f"{seconds:.{1 if seconds < 10 else 0}f} s"


def table(rows: Iterable[Mapping[str, object]], text_columns: Sequence[str] = ()) -> str:
    """Cells are markdown already. The first column and `text_columns` align left, the others right."""
    frame = pd.DataFrame(list(rows))
    if frame.empty:
        return ""
    rule = ["---" if index == 0 or name in text_columns else "--:" for index, name in enumerate(frame.columns)]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [frame.columns, rule, *frame.to_numpy()])


def csv(frame: pd.DataFrame) -> bytes:
    texts = {
        name: frame[name].map({text: as_text(text) for text in frame[name].dropna().unique()})
        for name in frame.select_dtypes(exclude=["number", "bool"])
    }
    return frame.assign(**texts).rename(columns=as_text).to_csv(index=False, lineterminator="\n").encode()
