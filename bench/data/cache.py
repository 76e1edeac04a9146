"""Decode the training and validation images once, at the working size, into memory-mapped arrays."""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.files import replacing, stamp, write_whole
from bench.core.threads import Advance, in_threads
from bench.data.dataset import Dataset, Sample
from bench.data.images import Shape, tile_starts

RECORD = "record.json"
PARTS = ("images.bin", "labels.bin")
FILES = (*PARTS, RECORD)
BYTES_PER_PIXEL = 5


class Decoded(NamedTuple):
    images: NDArray  # [rows, height, width, 3] as uint8
    labels: NDArray  # [rows, height, width] as int16


class Extent(NamedTuple):
    """The part that a picture fills in two caches of different sizes. The rest is padding."""

    in_image: Shape
    in_labels: Shape


@dataclass(frozen=True)
class Cache:
    folder: Path
    size: Shape
    rows: dict[int, range]  # sample → its rows: one, or one for each crop

    @classmethod
    def of(cls, dataset: Dataset, home: Path) -> "Cache":
        used = sorted(dataset.indices("train") + dataset.indices("val"))
        counts = [len(crops(dataset.samples[i].shape, dataset.size)) if dataset.spec.crop else 1 for i in used]
        rows = {i: range(end - count, end) for i, count, end in zip(used, counts, accumulate(counts))}
        return cls(home / dataset.fingerprint, dataset.size, rows)

    @property
    def length(self) -> int:
        return sum(map(len, self.rows.values()))

    @property
    def bytes(self) -> int:
        return self.length * self.size[0] * self.size[1] * BYTES_PER_PIXEL

    @property
    def was_built(self) -> bool:
        return (self.folder / RECORD).exists()

    def rows_of(self, samples: list[int]) -> list[int]:
        return [row for sample in samples for row in self.rows[sample]]

    def open(self) -> Decoded:
        shape = (self.length, *self.size)
        return Decoded(
            np.memmap(self.folder / PARTS[0], np.uint8, "r", shape=(*shape, 3)),
            np.memmap(self.folder / PARTS[1], np.int16, "r", shape=shape),
        )

    def is_intact(self) -> bool:
        """Reads the arrays through only if their files were touched or copied since they were last checked."""
        try:
            record = json.loads((self.folder / RECORD).read_text())
            if record["stamps"] != self._stamps():
                if record["checksums"] != [_checksum(self.folder / part) for part in PARTS]:
                    return False
                self._write_record(record["checksums"])
        except (OSError, ValueError, KeyError):
            return False
        return True

    def build(
        self, dataset: Dataset, encode: Callable[[Dataset, Sample], Decoded], advance: Advance | None = None
    ) -> None:
        """`encode` is the task's, and gives one sample's rows."""
        for name in FILES:
            (self.folder / name).unlink(missing_ok=True)
        checksums = [0] * len(PARTS)
        # Plain writes, not a mapping: a full disk then raises an error instead of killing the process.
        with (
            replacing(self.folder / PARTS[0]) as images_file,
            replacing(self.folder / PARTS[1]) as labels_file,
            images_file.open("wb") as images,
            labels_file.open("wb") as labels,
        ):
            for done, arrays in enumerate(in_threads(lambda i: encode(dataset, dataset.samples[i]), self.rows), 1):
                for part, (file, array) in enumerate(zip((images, labels), arrays)):
                    file.write(array.data)
                    checksums[part] = zlib.crc32(array.data, checksums[part])
                if advance:
                    advance(done, len(self.rows))
        self._write_record(checksums)

    def _stamps(self) -> list[list[int]]:
        return [list(stamp(self.folder / part)) for part in PARTS]

    def _write_record(self, checksums: list[int]) -> None:
        write_whole(self.folder / RECORD, json.dumps({"checksums": checksums, "stamps": self._stamps()}).encode())


def _checksum(file: Path) -> int:
    total = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 22):
            total = zlib.crc32(block, total)
    return total


def crops(shape: Shape, size: Shape) -> list[tuple[slice, slice]]:
    """The fixed grid that covers an image."""
    tops, lefts = (tile_starts(length, tile, tile) for length, tile in zip(shape, size))
    return [(slice(top, top + size[0]), slice(left, left + size[1])) for top in tops for left in lefts]
