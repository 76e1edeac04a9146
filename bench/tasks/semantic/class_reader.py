"""Turn any of a dataset's label sources into a class index for each pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import VOID, Encoding, Term
from bench.data.facts import Facts
from bench.data.images.geometry import Shape
from bench.data.masks import lossy
from bench.data.masks.raw import RawMask, as_codes, distinct, runs
from bench.data.pairs import Pair
from bench.data.reading import LabelPlanes
from bench.tasks.semantic.tally import codes_of


@dataclass(frozen=True)
class ClassReader:
    encoding: Encoding
    index_of: dict[int, int]  # code → class; every other code is void
    anchors: tuple[int, ...] = ()
    lossy_masks: bool | None = None
    void: frozenset[int] = frozenset()
    object_ids: frozenset[int] = frozenset()  # the codes that number objects, all of one class
    terms: tuple[Term, ...] = ()

    planes = LabelPlanes(np.int16)

    @property
    def identity(self) -> Any:
        return self.encoding, sorted(self.index_of.items())

    def read(self, pair: Pair, shape: Shape) -> NDArray:
        return self.labels_in(pair.read_mask(shape))

    def regions(self, pair: Pair, shape: Shape) -> NDArray:
        return self.read(pair, shape)

    def labels_in(self, mask: RawMask) -> NDArray:
        if self.anchors and (mask.lossy if self.lossy_masks is None else self.lossy_masks):
            mask = lossy.snap(mask, self.anchors)
        heads, lengths = runs(mask.values)
        values, index = distinct(heads)
        labels = np.repeat(self.classes_of(self.codes_in(mask, values))[index], lengths).reshape(mask.values.shape)
        return labels if mask.valid is None else np.where(mask.valid, labels, VOID)

    def codes_in(self, mask: RawMask, values: NDArray) -> NDArray:
        return as_codes(values, None if mask.palette is None else mask.palette[values], mask.kind, self.encoding.kind)

    def classes_of(self, codes: NDArray) -> NDArray:
        return np.array([self.index_of.get(code, VOID) for code in codes.tolist()], np.int16)

    def pixel_counts(self, facts: Sequence[Facts]) -> NDArray:
        """[pairs, classes + 1], with void last."""
        counts = np.zeros((len(facts), len(self.encoding.classes) + 1), np.int64)
        for row, fact in zip(counts, facts):
            np.add.at(row, self.classes_of(codes_of(fact, self.encoding.kind)), fact.counts)
            row[-1] += fact.shape[0] * fact.shape[1] - sum(fact.counts)
        return counts

    def census(self, facts: Sequence[Facts]) -> list[NDArray] | None:
        if not self.object_ids and not any(fact.lists_objects for fact in facts):
            return None
        return [self.objects_in(fact) for fact in facts]

    def objects_in(self, fact: Facts) -> NDArray:
        code_of = dict(zip(fact.values, codes_of(fact, self.encoding.kind).tolist()))
        numbered = [found for found in zip(fact.values, fact.counts) if code_of[found[0]] in self.object_ids]
        values, areas = np.array(numbered if fact.parts is None else fact.parts, np.int64).reshape(-1, 2).T
        labels = self.classes_of_objects(np.array([code_of.get(value, value) for value in values.tolist()], np.int64))
        return np.column_stack([labels, areas])[labels != VOID]

    def classes_of_objects(self, codes: NDArray) -> NDArray:
        """An object's number may show in no mask, if others cover it."""
        if self.object_ids:
            only = self.index_of.get(min(self.object_ids), VOID)
            return np.array(
                [self.index_of.get(code, VOID if code in self.void else only) for code in codes.tolist()], int
            )
        return self.classes_of(codes)
