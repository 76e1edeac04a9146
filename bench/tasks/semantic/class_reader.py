"""Turn any of a dataset's label sources into a class index for each pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import VOID, Encoding
from bench.data.facts import Facts
from bench.data.images.geometry import Shape
from bench.data.masks import lossy
from bench.data.masks.raw import as_codes, distinct, runs
from bench.data.pairs import Pair
from bench.tasks.semantic.tally import codes_of


@dataclass(frozen=True)
class ClassReader:
    encoding: Encoding
    index_of: dict[int, int]  # code → class; every other code is void
    anchors: tuple[int, ...] = ()
    lossy_masks: bool | None = None
    void: frozenset[int] = frozenset()
    object_ids: frozenset[int] = frozenset()  # the codes that number objects, all of one class

    @property
    def identity(self) -> Any:
        return self.encoding, sorted(self.index_of.items())

    def read(self, pair: Pair, shape: Shape) -> NDArray:
        mask = pair.read_mask(shape)
        if self.anchors and (mask.lossy if self.lossy_masks is None else self.lossy_masks):
            mask = lossy.snap(mask, self.anchors)
        heads, lengths = runs(mask.values)
        values, index = distinct(heads)
        colours = None if mask.palette is None else mask.palette[values]
        classes = self.classes_of(as_codes(values, colours, mask.kind, self.encoding.kind))
        labels = np.repeat(classes[index], lengths).reshape(mask.values.shape)
        return labels if mask.valid is None else np.where(mask.valid, labels, VOID)

    def classes_of(self, codes: NDArray) -> NDArray:
        return np.array([self.index_of.get(code, VOID) for code in codes.tolist()], np.int16)

    def pixel_counts(self, facts: Sequence[Facts]) -> NDArray:
        """[pairs, classes + 1], with void last."""
        counts = np.zeros((len(facts), len(self.encoding.classes) + 1), np.int64)
        for row, fact in zip(counts, facts):
            np.add.at(row, self.classes_of(codes_of(fact, self.encoding.kind)), fact.counts)
            row[-1] += fact.shape[0] * fact.shape[1] - sum(fact.counts)
        return counts

    def count_objects(self, facts: Sequence[Facts]) -> int | None:
        if any(fact.objects is not None for fact in facts):
            return sum(fact.objects or 0 for fact in facts)
        if not self.object_ids:
            return None
        return sum(len(self.object_ids.intersection(codes_of(fact, self.encoding.kind).tolist())) for fact in facts)
