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
from bench.core.spec import Bands, channels_of
from bench.core.threads import Advance, in_threads
from bench.data.dataset import Dataset, Sample
from bench.data.images.geometry import Shape, crops
from bench.data.images.pixels import pixel_type
from bench.data.reading import LabelPlanes

RECORD = "record.json"
PARTS = ("images.bin", "labels.bin")
FILES = (*PARTS, RECORD)


class Decoded(NamedTuple):
    images: NDArray  # [rows, height, width, channels]
    labels: NDArray  # [rows, height, width], and then any planes

    def row(self, number: int) -> Decoded:
        return Decoded(self.images[number], self.labels[number])

    @property
    def classes(self) -> NDArray:
        return self.labels[..., 0] if self.labels.ndim == self.images.ndim else self.labels


class Contents(NamedTuple):
    """The classes in the images behind some rows, whose positions are counted from 0."""

    starts: NDArray  # each image's first position, and then the end
    amounts: NDArray  # [images, classes]

    def positions_of(self, image: int) -> range:
        return range(self.starts[image], self.starts[image + 1])


class Extent(NamedTuple):
    """The part that a picture fills in two caches of different sizes. The rest is padding."""

    in_image: Shape
    in_labels: Shape


@dataclass(frozen=True)
class Cache:
    folder: Path
    size: Shape
    rows: dict[int, range]  # sample → its rows: one, or one for each crop
    bands: Bands | None
    planes: LabelPlanes

    @classmethod
    def of(cls, dataset: Dataset, home: Path) -> Cache:
        used = sorted(dataset.indices("train") + dataset.indices("val"))
        counts = [len(crops(dataset.seen(dataset.samples[i].shape), dataset.size)) for i in used]
        rows = {i: range(end - count, end) for i, count, end in zip(used, counts, accumulate(counts))}
        return cls(home / dataset.fingerprint, dataset.size, rows, dataset.bands, dataset.reader.planes)

    @property
    def length(self) -> int:
        return sum(map(len, self.rows.values()))

    @property
    def bytes(self) -> int:
        labels = np.empty(self.planes.per_pixel, self.planes.type).nbytes
        per_pixel = channels_of(self.bands) * pixel_type(self.bands)().itemsize + labels
        return self.length * self.size[0] * self.size[1] * per_pixel

    @property
    def was_built(self) -> bool:
        return (self.folder / RECORD).exists()

    def rows_of(self, samples: list[int]) -> list[int]:
        return [row for sample in samples for row in self.rows[sample]]

    def open(self) -> Decoded:
        shape = (self.length, *self.size)
        return Decoded(
            np.memmap(self.folder / PARTS[0], pixel_type(self.bands), "r", shape=(*shape, channels_of(self.bands))),
            np.memmap(self.folder / PARTS[1], self.planes.type, "r", shape=(*shape, *self.planes.per_pixel)),
        )

    def is_intact(self) -> bool:
        """Reads the arrays through only if their files were touched or copied since they were last checked."""
        try:
            record = json.loads((self.folder / RECORD).read_text())
            if record["stamps"] != self._stamps():
                if record["checksums"] != [_checksum(self.folder / part) for part in PARTS]:
                    return False
                self._write_record(record["checksums"])
        except OSError, ValueError, KeyError:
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
