"""Examine every pair of a dataset, and remember the facts until its files change."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.core import revisions
from bench.core.errors import InputError
from bench.core.files import cache_home, stamp
from bench.core.identity import digest, if_revised
from bench.core.threads import Advance, in_threads
from bench.data.facts import Facts, examine
from bench.data.images.facts import ImageFacts
from bench.data.masks import lossy
from bench.data.pairs import Pair

FACTS_FORMAT = 3
COLUMNS = "name TEXT, stamp TEXT, page INTEGER, facts TEXT, thumbnail BLOB, summary BLOB, PRIMARY KEY (name, page)"


@dataclass(frozen=True)
class Survey:
    pairs: list[Pair]  # with one for each page of a stack
    facts: list[Facts]
    anchors: tuple[int, ...] = ()  # the true label colours, if any mask is lossy

    @property
    def problems(self) -> list[str]:
        return [fact.problem for fact in self.facts if fact.problem]

    def part(self, positions: Sequence[int]) -> Survey:
        return Survey([self.pairs[i] for i in positions], [self.facts[i] for i in positions], self.anchors)

    def where(self, keep: Callable[[Facts], object]) -> Survey:
        return self.part([position for position, fact in enumerate(self.facts) if keep(fact)])


def survey(
    root: Path, pairs: Sequence[Pair], lossy_masks: bool | None, stated_colours: list[int], advance: Advance | None
) -> Survey:
    by_pair, anchors = _remembered(root, pairs, lossy_masks, (), advance), tuple[int, ...]()
    if blurred := [index for index, pages in enumerate(by_pair) if pages[0].lossy]:
        flat: Counter[int] = Counter()
        for fact in (fact for index in blurred for fact in by_pair[index]):
            flat.update(dict(zip(fact.values, fact.counts)))
        anchors = lossy.anchors(flat, stated_colours)
        if len(anchors) < 2:
            raise InputError(
                f"The masks are lossy, such as that of {pairs[blurred[0]].name}, and fewer than two labels can be told "
                "apart in them. Save them as PNG, or state the labels in data.classes."
            )
        for index, pages in zip(blurred, _remembered(root, [pairs[i] for i in blurred], True, anchors, advance)):
            by_pair[index] = pages
    paged = [pair.at_page(fact.page) for pair, pages in zip(pairs, by_pair) for fact in pages]
    return Survey(paged, [fact for pages in by_pair for fact in pages], anchors)


def _remembered(
    root: Path, pairs: Sequence[Pair], lossy_masks: bool | None, anchors: tuple[int, ...], advance: Advance | None
) -> list[list[Facts]]:
    reading = digest(FACTS_FORMAT, str(root), lossy_masks, anchors, decoding=if_revised(revisions.DECODING))
    index = cache_home() / "facts" / f"{reading}.db"
    keys = [(ascii(p.name), ascii(([(str(file), stamp(file)) for file in p.files], p.label.variant))) for p in pairs]
    known = _load(index)
    facts = {i: known[key] for i, key in enumerate(keys) if key in known}
    missing = [i for i in range(len(pairs)) if i not in facts]
    try:
        for i, pages in zip(missing, in_threads(lambda i: examine(pairs[i], lossy_masks, anchors), missing)):
            facts[i] = pages
            if advance:
                advance(len(facts), len(pairs))
    finally:
        with suppress(OSError, sqlite3.Error):  # a cache that is full or read-only only costs time
            _save(index, {keys[i]: facts[i] for i in missing if i in facts and not facts[i][0].problem})
    return [facts[i] for i in range(len(pairs))]


def _load(index: Path) -> dict[tuple[str, str], list[Facts]]:
    known: dict[tuple[str, str], list[Facts]] = {}
    try:
        if not index.exists():
            return {}
        with closing(sqlite3.connect(index, timeout=60)) as db:
            for name, seen, _, text, thumbnail, summary in db.execute("SELECT * FROM facts ORDER BY name, page"):
                fields = json.loads(text)
                image = ImageFacts(**fields.pop("image"), thumbnail=thumbnail, summary=summary)
                known.setdefault((name, seen), []).append(Facts(**fields, image=image))
    except sqlite3.DatabaseError, ValueError, OSError:
        with suppress(OSError):
            index.unlink()  # only a cache: the files are read again
        return {}
    return known


def _save(index: Path, found: dict[tuple[str, str], list[Facts]]) -> None:
    def row(fact: Facts) -> tuple[int, str, bytes, bytes]:
        image = {name: value for name, value in vars(fact.image).items() if not isinstance(value, bytes)}
        return fact.page or 0, json.dumps(vars(fact) | {"image": image}), fact.image.thumbnail, fact.image.summary

    if not found:
        return
    index.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(index, timeout=60)) as db, db:
        db.execute(f"CREATE TABLE IF NOT EXISTS facts ({COLUMNS})")
        rows = ((*key, *row(fact)) for key, pages in found.items() for fact in pages)
        db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?, ?, ?, ?, ?)", rows)
