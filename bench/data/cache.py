"""Decode the training and validation images once, at the working size, into memory-mapped arrays."""

import json
import shutil
import zlib
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.data.dataset import Dataset, Sample
from bench.data.images import Shape, in_threads, padded, read_fitted, resize_labels, tile_starts
from bench.data.survey import Advance
from bench.files import replacing, stamp
from bench.spec import VOID

RECORD = "record.json"
PARTS = ("images.bin", "labels.bin")


@dataclass(frozen=True)
class Cache:
    folder: Path
    size: Shape
    rows: dict[int, range]  # sample → its rows: one, or one for each crop

    @classmethod
    def of(cls, dataset: Dataset, home: Path) -> "Cache":
        used = sorted(dataset.indices("train") + dataset.indices("val"))
        counts = [len(_crops(dataset.samples[i].shape, dataset.size)) if dataset.spec.crop else 1 for i in used]
        rows = {i: range(end - count, end) for i, count, end in zip(used, counts, accumulate(counts))}
        return cls(home / dataset.fingerprint, dataset.size, rows)

    @property
    def length(self) -> int:
        return sum(map(len, self.rows.values()))

    @property
    def bytes(self) -> int:
        return self.length * self.size[0] * self.size[1] * 5

    def rows_of(self, samples: list[int]) -> list[int]:
        return [row for sample in samples for row in self.rows[sample]]

    def open(self) -> tuple[NDArray, NDArray]:
        """Images [rows, height, width, 3] as uint8 and labels [rows, height, width] as int16."""
        shape = (self.length, *self.size)
        return (
            np.memmap(self.folder / PARTS[0], np.uint8, "r", shape=(*shape, 3)),
            np.memmap(self.folder / PARTS[1], np.int16, "r", shape=shape),
        )

    def is_intact(self) -> bool:
        """Reads the arrays through only if their files were touched or copied since they were last checked."""
        try:
            record = json.loads((self.folder / RECORD).read_text())
            if record["stamps"] != _stamps(self.folder):
                if record["checksums"] != [_checksum(self.folder / part) for part in PARTS]:
                    return False
                _write_record(self.folder, record["checksums"])
        except (OSError, ValueError, KeyError):
            return False
        return True

    def build(self, dataset: Dataset, advance: Advance | None = None) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        with replacing(self.folder) as scratch:
            scratch.mkdir()
            sums = [0, 0]
            # Plain writes, not a mapping: a full disk then raises an error instead of killing the process.
            with (scratch / PARTS[0]).open("wb") as images, (scratch / PARTS[1]).open("wb") as labels:
                for done, arrays in enumerate(in_threads(lambda i: _decode(dataset, dataset.samples[i]), self.rows), 1):
                    for part, (file, array) in enumerate(zip((images, labels), arrays)):
                        file.write(array.data)
                        sums[part] = zlib.crc32(array.data, sums[part])
                    if advance:
                        advance(done, len(self.rows))
            _write_record(scratch, sums)


def _stamps(folder: Path) -> list[list[int]]:
    return [list(stamp(folder / part)) for part in PARTS]


def _write_record(folder: Path, checksums: list[int]) -> None:
    (folder / RECORD).write_text(json.dumps({"checksums": checksums, "stamps": _stamps(folder)}))


def _checksum(file: Path) -> int:
    total = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 22):
            total = zlib.crc32(block, total)
    return total


def _crops(shape: Shape, size: Shape) -> list[tuple[slice, slice]]:
    tops, lefts = (tile_starts(length, tile, tile) for length, tile in zip(shape, size))
    return [(slice(top, top + size[0]), slice(left, left + size[1])) for top in tops for left in lefts]


def _decode(dataset: Dataset, sample: Sample) -> tuple[NDArray, NDArray]:
    size = dataset.size
    pixels, _ = read_fitted(sample.pair.image, 1.0 if dataset.spec.crop else size, dataset.white)
    labels = resize_labels(dataset.reader.read(sample.pair.label, sample.shape), (pixels.shape[0], pixels.shape[1]))
    images, masks = [], []
    for crop in _crops((pixels.shape[0], pixels.shape[1]), size):
        images.append(padded(pixels[crop], size))
        masks.append(padded(labels[crop].copy(), size, VOID))
        labels[crop] = VOID  # where crops overlap, a pixel counts in the first alone
    return np.ascontiguousarray(images), np.ascontiguousarray(masks)
