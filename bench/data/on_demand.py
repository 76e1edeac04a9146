"""Decode each image when it is first used. A race on a large dataset may never come to most of them."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from bench.data.cache import Cache, Decoded
from bench.data.dataset import Dataset, Sample
from bench.data.images.geometry import Shape
from bench.data.shelf import Shelf

Encode = Callable[[Dataset, Sample], Decoded]


@dataclass(frozen=True)
class OnDemand:
    """Stands in for a `Cache`, with the same rows."""

    folder: Path
    size: Shape
    packed: bytes  # pickled once, since it goes along with every job

    @classmethod
    def of(cls, dataset: Dataset, cache: Cache, encode: Encode, home: Path) -> OnDemand:
        return cls(home / dataset.fingerprint, dataset.size, pickle.dumps((dataset, cache, encode)))

    def open(self) -> Decoder:
        dataset, cache, encode = _unpacked(self.packed)
        return Decoder(dataset, cache, encode, Shelf(self.folder, most_bytes=float("inf")))


_unpacked = lru_cache(maxsize=1)(pickle.loads)


class Decoder:
    def __init__(self, dataset: Dataset, cache: Cache, encode: Encode, shelf: Shelf) -> None:
        self.dataset, self.encode, self.shelf = dataset, encode, shelf
        self.places = [(sample, tile) for sample, rows in cache.rows.items() for tile in range(len(rows))]

    def row(self, number: int) -> Decoded:
        sample, tile = self.places[number]
        names = [f"{sample}-{part}" for part in Decoded._fields]
        images, labels = map(self.shelf.get, names)
        if images is None or labels is None:
            images, labels = decoded = self.encode(self.dataset, self.dataset.samples[sample])
            for name, array in zip(names, decoded):
                self.shelf.put(name, array)
        return Decoded(images[tile], labels[tile])
