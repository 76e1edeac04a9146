"""What one reading of a pair finds: whether it is readable, its size, content hashes and label counts."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bench.core.spec import MAX_CLASSES
from bench.data.images.facts import ImageFacts, examine_image
from bench.data.images.geometry import Shape
from bench.data.images.photos import DECODE_ERRORS
from bench.data.masks import lossy
from bench.data.masks.patches import Part
from bench.data.masks.raw import Kind, RawMask, histogram, runs, solid_values
from bench.data.pairs import Pair

UNREADABLE_IMAGE = "cannot read the image"


@dataclass
class Facts:
    problem: str | None = None
    page: int | None = None
    shape: Shape = (0, 0)
    image: ImageFacts = field(default_factory=ImageFacts)
    label_hash: str = ""
    kind: Kind = "grey"
    values: list[int] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)  # of the pixels that count
    colours: list[int] | None = None  # of a palette, one for each value
    solid: list[int] = field(default_factory=list)  # the values that fill a 2×2 block somewhere
    lossy: bool = False
    unblended: list[int] | None = None  # if its edges are smoothed, the colours of its flat areas
    planes: int = 0
    parts: list[list[int]] | None = None  # the value and area of each that is no crowd
    parts_hash: str = ""
    depth: int = 1  # the most parts on one pixel

    @property
    def lists_objects(self) -> bool:
        return self.parts is not None and not self.planes


def examine(pair: Pair, lossy_masks: bool | None, anchors: tuple[int, ...]) -> list[Facts]:
    """For each of its pages, or else just the first problem."""
    try:
        pages = pair.pages()
    except DECODE_ERRORS as error:
        return [Facts(f"{pair.name}: cannot read it with its labels: {error}")]
    found = []
    for page in pages:
        found.append(_examine_page(pair.at_page(page), lossy_masks, anchors))
        if found[-1].problem:
            return found[-1:]
    return found


def _examine_page(pair: Pair, lossy_masks: bool | None, anchors: tuple[int, ...]) -> Facts:
    facts = Facts(page=pair.image.page)
    try:
        if pair.has_image:
            facts.image, facts.shape = examine_image(pair.image)
    except DECODE_ERRORS as error:
        return Facts(f"{pair.title}: {UNREADABLE_IMAGE}: {error}")
    try:
        mask = pair.read_mask(facts.shape)
        if pair.has_image and mask.values.shape != facts.shape:
            sizes = "{}×{}, but its mask {} is {}×{}".format(*facts.shape, pair.label.files[0].name, *mask.values.shape)
            return Facts(f"{pair.title}: the image is {sizes}")
        _examine_mask(mask, facts, mask.lossy if lossy_masks is None else lossy_masks, anchors)
        if lossy_masks is None and not facts.lossy and not mask.parts and not mask.planes:
            _look_for_blends(mask, facts)
    except DECODE_ERRORS as error:
        where = "".join(f" in {file.name}" for file in pair.label.files[:1])
        return Facts(f"{pair.title}: cannot read its labels{where}: {error}")
    return facts


def _examine_mask(mask: RawMask, facts: Facts, blurred: bool, anchors: tuple[int, ...]) -> None:
    facts.shape, facts.lossy, facts.planes = mask.values.shape, blurred, mask.planes
    if mask.parts is not None:
        _examine_parts(mask.parts, facts)
    if blurred and not anchors:
        flat = lossy.flat_colours(mask)
        facts.values, facts.counts = list(flat), list(flat.values())
        return
    if blurred:
        mask = lossy.snap(mask, anchors)
    values, counts = histogram(mask.values if mask.valid is None else mask.values[mask.valid])
    solid = np.intersect1d(solid_values(mask.values), values, assume_unique=True)
    may_be_objects = len(solid) > len(values) / 2
    if len(values) > MAX_CLASSES + 1 and not may_be_objects:
        raise ValueError(
            f"it holds {len(values):,} different values, over the limit of {MAX_CLASSES:,} classes. If it is a mask "
            "with smoothed edges, set data.lossy_masks = true"
        )
    facts.kind, facts.values, facts.counts, facts.solid = mask.kind, values.tolist(), counts.tolist(), solid.tolist()
    facts.colours = None if mask.palette is None else mask.palette[values].tolist()
    heads, lengths = runs(mask.values)
    content = heads.astype("<u4").tobytes() + lengths.astype("<u4").tobytes() + repr(facts.colours).encode()
    if mask.valid is not None:
        content += np.packbits(mask.valid).tobytes()
    facts.label_hash = hashlib.sha256(content).hexdigest()[:24]


def _examine_parts(parts: Sequence[Part], facts: Facts) -> None:
    content, depths = hashlib.sha256(), np.zeros(facts.shape, np.uint16)
    for value, patch, is_crowd in parts:
        content.update(repr((value, tuple(patch.box), is_crowd)).encode() + np.packbits(patch.inside).tobytes())
        depths[patch.box.window] += patch.inside
    facts.parts = [[part.value, part.patch.area] for part in parts if not part.is_crowd]
    facts.parts_hash, facts.depth = content.hexdigest()[:24], int(depths.max(initial=1))


def _look_for_blends(mask: RawMask, facts: Facts) -> None:
    if len(facts.values) > len(facts.solid) + 1 and lossy.has_blended_edges(
        mask, np.array(facts.values), np.array(facts.solid)
    ):
        facts.unblended = list(lossy.flat_colours(mask))
