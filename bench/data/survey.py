"""Read every pair once for its facts: readable or not, size, content hashes, a thumbnail and label counts."""

import hashlib
import io
import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from bench.core import revisions
from bench.core.errors import InputError
from bench.core.files import cache_home, stamp
from bench.core.identity import digest, if_revised
from bench.core.spec import MAX_CLASSES
from bench.core.threads import Advance, in_threads
from bench.data import lossy
from bench.data.images import DECODE_ERRORS, Shape, is_deep, open_image, read_image
from bench.data.layouts.base import Pair
from bench.data.masks import Kind, RawMask, histogram, runs

THUMBNAIL_SIDE = 32
FACTS_FORMAT = 1


@dataclass
class Facts:
    problem: str | None = None
    shape: Shape = (0, 0)
    image_hash: str = ""
    thumbnail: bytes = b""
    peak: float | None = None  # the brightest level of a 16-bit image
    label_hash: str = ""
    kind: Kind = "grey"
    values: list[int] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    colours: list[int] | None = None  # of a palette, one for each value
    solid: list[int] = field(default_factory=list)  # the values that fill a 2×2 block somewhere
    lossy: bool = False


def survey(
    root: Path, pairs: Sequence[Pair], lossy_masks: bool | None, stated_colours: list[int], advance: Advance | None
) -> tuple[list[Facts], tuple[int, ...]]:
    """Each pair's facts, and the true label colours if any mask is lossy."""
    facts = _remembered(root, pairs, lossy_masks, (), advance)
    blurred = [index for index, fact in enumerate(facts) if fact.lossy and not fact.problem]
    if not blurred:
        return facts, ()
    flat: Counter[int] = Counter()
    for index in blurred:
        flat.update(dict(zip(facts[index].values, facts[index].counts)))
    anchors = lossy.anchors(flat, stated_colours)
    if len(anchors) < 2:
        raise InputError(
            f"The masks are lossy, such as {pairs[blurred[0]].label.file.name}, and fewer than two labels can be told "
            "apart in them. Save them as PNG, or state the labels in data.classes."
        )
    for index, fact in zip(blurred, _remembered(root, [pairs[i] for i in blurred], True, anchors, advance)):
        facts[index] = fact
    return facts, anchors


def _remembered(
    root: Path, pairs: Sequence[Pair], lossy_masks: bool | None, anchors: tuple[int, ...], advance: Advance | None
) -> list[Facts]:
    reading = digest(FACTS_FORMAT, str(root), lossy_masks, anchors, decoding=if_revised(revisions.DECODING))
    index = cache_home() / "facts" / f"{reading}.db"
    names = [ascii(pair.name) for pair in pairs]
    stamps = [ascii((stamp(p.image), str(p.label.file), stamp(p.label.file), p.label.variant)) for p in pairs]
    known = _load(index)
    facts = {i: known[name][1] for i, name in enumerate(names) if name in known and known[name][0] == stamps[i]}
    missing = [i for i in range(len(pairs)) if i not in facts]
    try:
        for i, fact in zip(missing, in_threads(lambda i: examine(pairs[i], lossy_masks, anchors), missing)):
            facts[i] = fact
            if advance:
                advance(len(facts), len(pairs))
    finally:
        _save(index, [(names[i], stamps[i], facts[i]) for i in missing if i in facts and not facts[i].problem])
    return [facts[i] for i in range(len(pairs))]


def _load(index: Path) -> dict[str, tuple[str, Facts]]:
    if not index.exists():
        return {}
    try:
        with closing(sqlite3.connect(index, timeout=60)) as db:
            rows = db.execute("SELECT name, stamp, facts, thumbnail FROM facts").fetchall()
        return {name: (seen, Facts(**json.loads(text), thumbnail=small)) for name, seen, text, small in rows}
    except (sqlite3.DatabaseError, ValueError):
        index.unlink(missing_ok=True)  # only a cache: the files are read again
        return {}


def _save(index: Path, rows: list[tuple[str, str, Facts]]) -> None:
    if not rows:
        return
    index.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(index, timeout=60)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, stamp TEXT, facts TEXT, thumbnail BLOB)")
        db.executemany(
            "INSERT OR REPLACE INTO facts VALUES (?, ?, ?, ?)",
            (
                (name, seen, json.dumps({k: v for k, v in vars(fact).items() if k != "thumbnail"}), fact.thumbnail)
                for name, seen, fact in rows
            ),
        )


def examine(pair: Pair, lossy_masks: bool | None, anchors: tuple[int, ...]) -> Facts:
    facts = Facts()
    try:
        # With no image, as when two folders of masks are scored, the mask is all there is to examine.
        if pair.image != pair.label.file:
            _examine_image(pair.image, facts)
    except DECODE_ERRORS as error:
        return Facts(problem=f"{pair.name}: cannot read the image: {error}")
    try:
        mask = pair.label.read(facts.shape)
        if facts.image_hash and mask.values.shape != facts.shape:
            sizes = "{}×{}, but its mask {} is {}×{}".format(*facts.shape, pair.label.file.name, *mask.values.shape)
            return Facts(problem=f"{pair.name}: the image is {sizes}")
        _examine_mask(mask, facts, mask.lossy if lossy_masks is None else lossy_masks, anchors)
    except DECODE_ERRORS as error:
        return Facts(problem=f"{pair.name}: cannot read its labels in {pair.label.file.name}: {error}")
    return facts


def _examine_image(file: Path, facts: Facts) -> None:
    content = file.read_bytes()
    facts.image_hash = hashlib.sha256(content).hexdigest()[:24]
    image, facts.shape = read_image(io.BytesIO(content), lambda _: (4 * THUMBNAIL_SIDE, 4 * THUMBNAIL_SIDE))
    small = image.convert("L").resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR, reducing_gap=3)
    facts.thumbnail = small.tobytes()
    with open_image(io.BytesIO(content)) as stored:
        if is_deep(stored):
            facts.peak = float(np.nanmax(np.asarray(stored)))


def _examine_mask(mask: RawMask, facts: Facts, blurred: bool, anchors: tuple[int, ...]) -> None:
    facts.shape, facts.lossy = mask.values.shape, blurred
    if blurred and not anchors:
        flat = lossy.flat_colours(mask)
        facts.values, facts.counts = list(flat), list(flat.values())
        return
    if blurred:
        mask = lossy.snap(mask, anchors)
    values, counts = histogram(mask.values)
    if len(values) > MAX_CLASSES + 1:
        raise ValueError(
            f"it holds {len(values):,} different values, over the limit of {MAX_CLASSES:,} classes. If it is a mask "
            "with smoothed edges, set data.lossy_masks = true"
        )
    corner = mask.values[1:, 1:]
    even = (corner == mask.values[:-1, 1:]) & (corner == mask.values[1:, :-1]) & (corner == mask.values[:-1, :-1])
    facts.kind, facts.values, facts.counts = mask.kind, values.tolist(), counts.tolist()
    facts.colours = None if mask.palette is None else mask.palette[values].tolist()
    facts.solid = np.unique(runs(corner[even])[0]).tolist()
    heads, lengths = runs(mask.values)
    content = heads.astype("<u4").tobytes() + lengths.astype("<u4").tobytes() + repr(facts.colours).encode()
    facts.label_hash = hashlib.sha256(content).hexdigest()[:24]
