"""Take paths apart, and find the split that one names."""

import re
import unicodedata
from functools import cache

from bench.data.images.source import IMAGE_SUFFIXES

EVALUATION = "eval"  # held out, as whichever of the two splits a dataset lacks
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "devel", "minival"), "val"),
    **dict.fromkeys(("test", "tests", "testing", "holdout", "heldout", "unseen"), "test"),
    **dict.fromkeys(("eval", "evaluation", "evaluate"), EVALUATION),
}
TWO_WORD_SPLIT = re.compile(r"\b(train(?= val\b)|held(?= out\b)|hold(?= out\b)) ")
RUN_TOGETHER = re.compile(rf"\b({'|'.join(SPLIT_WORDS)})(?=(annot|mask|label|image|img|set|data|list)[a-z]*\b)")


def fold(text: str) -> str:
    """The form in which names are compared, since desktops differ in letter case and in how they store accents."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def split_name(path: str) -> tuple[str, str, str]:
    """Folder, stem and lower-case suffix."""
    folder, _, name = path.rpartition("/")
    stem, dot, suffix = name.rpartition(".")
    return (folder, stem, f".{suffix.lower()}") if dot else (folder, name, "")


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def stem_of(path: str) -> str:
    return fold(split_name(path)[1])


def without_suffix(path: str) -> str:
    """The folded path, less an image suffix."""
    suffix = split_name(path)[2]
    return fold(path[: -len(suffix)] if suffix in IMAGE_SUFFIXES else path)


def path_parts(written: str) -> list[str]:
    """Of a path as someone wrote it, on any system, without . and .."""
    return [part for part in written.strip().replace("\\", "/").split("/") if part not in ("", ".", "..")]


def words(name: str) -> list[str]:
    """'JPEGImages' gives jpeg, images; 'trainlabels2' gives train, labels, 2; 'held_out' gives heldout."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    plain = " ".join(re.findall(r"\d+|[^\W\d_]+", fold(spaced)))
    return RUN_TOGETHER.sub(r"\1 ", TWO_WORD_SPLIT.sub(r"\1", plain)).split()


def naturally(name: str) -> list[str | int]:
    """A key that sorts 2 before 10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d{1,255})", name)]


@cache
def split_in(path: str) -> str | None:
    """The split that the innermost part of `path` to mention one names."""
    for part in reversed(path.split("/")):
        if named := {SPLIT_WORDS[word] for word in words(part) if word in SPLIT_WORDS}:
            named = named - {EVALUATION} or named
            return named.pop() if len(named) == 1 else None
    return None
