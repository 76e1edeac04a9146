"""GeoTIFFs, through rasterio: their grid, their no-data, and reading and writing them in windows."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import Image
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from bench.core.files import replacing
from bench.core.seals import seal_in_place
from bench.core.spec import Bands, Encoding
from bench.data.images.arrays import Levels
from bench.data.images.geometry import Shape
from bench.data.images.pixels import read_pixels
from bench.tasks.semantic.outputs import refuse_unless_ours
from bench.tasks.semantic.painting import colour_table

BLOCK, WIDEST_IN_STRIPS = 256, 1024  # blocks would pad a small image several times over
CACHE_BYTES = 200_000_000  # GDAL's own default is a share of the machine's memory
VALUES_IN_A_READ = 1 << 24
Unreadable = rasterio.errors.RasterioIOError


@contextmanager
def opened(file: Path) -> Iterator[Any]:
    """Only as a TIFF, so that no file can have GDAL open others."""
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), rasterio.open(file, driver="GTiff") as source:
        yield source


def grid_of(source: Any) -> dict[str, Any]:
    points, their_system = source.gcps
    placed = {"gcps": points, "crs": their_system} if points else {"transform": source.transform, "crs": source.crs}
    return placed | {"rpcs": source.rpcs}


def has_data(source: Any, rows: slice, columns: slice, alpha_is_a_band: bool) -> NDArray | None:
    """Whether each pixel has a value in any band. None if all have."""
    window, flags = Window.from_slices(rows, columns), source.mask_flag_enums[0]
    if MaskFlags.nodata in flags:
        return source.read_masks(window=window).any(0)
    if MaskFlags.per_dataset in flags and not (MaskFlags.alpha in flags and alpha_is_a_band):
        return source.read_masks(1, window=window) > 0
    return ~np.isnan(source.read(window=window)).all(0) if source.dtypes[0].startswith("float") else None


class Stripe:
    """Some columns of a map as a model sees them. Slicing it gives rows, which must be asked for from the top down."""

    def __init__(self, source: Any, columns: slice, shape: Shape, bands: Bands | None) -> None:
        self.source, self.columns, self.shape, self.bands = source, columns, shape, bands
        self.top, self.held = 0, self._read(0, 1)

    def __getitem__(self, rows: slice) -> NDArray:
        step = self.source.height / self.shape[0]
        at_once = max(1, int(VALUES_IN_A_READ / (step * (self.columns.stop - self.columns.start) * self.source.count)))
        starts = range(self.top + len(self.held), rows.stop, at_once)
        parts = [self.held, *(self._read(start, min(rows.stop, start + at_once)) for start in starts)]
        self.top, self.held = rows.start, np.concatenate(parts)[rows.start - self.top :]
        return self.held[: rows.stop - rows.start]

    def _read(self, top: int, bottom: int) -> NDArray:
        """With the source's rows round them that resizing looks at, so that the parts join without a seam."""
        source, step = self.source, self.source.height / self.shape[0]
        reach = 0 if step == 1 else math.ceil(step) + 1
        first, last = max(0, int(top * step) - reach), min(source.height, math.ceil(bottom * step) + reach)
        values = source.read(window=Window.from_slices((first, last), self.columns)).transpose(1, 2, 0)
        if not self.bands and values.dtype != np.uint8:
            raise ValueError(f"its values are {values.dtype}, but the model was trained on images of 8 bits")
        is_colour, has_alpha = source.colorinterp[0] == ColorInterp.red, source.colorinterp[-1] == ColorInterp.alpha
        no_data = source.nodata if source.nodata is not None and math.isfinite(source.nodata) else None
        pixels, _ = read_pixels(Levels(values, is_colour, has_alpha, no_data), lambda shape: shape, self.bands)
        size, box = (
            (self.shape[1], bottom - top),
            (0, top * step - first, pixels.shape[1], min(last, bottom * step) - first),
        )
        if size == pixels.shape[1::-1] and step == 1:
            return pixels
        planes = (
            Image.fromarray(pixels[..., at].astype(np.float32 if self.bands else np.uint8))
            for at in range(pixels.shape[2])
        )
        return np.dstack([np.asarray(plane.resize(size, Image.Resampling.BILINEAR, box)) for plane in planes]).astype(
            pixels.dtype
        )


@contextmanager
def _written(file: Path, shape: Shape, **profile: Any) -> Iterator[Any]:
    blocks = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK} if shape[1] > WIDEST_IN_STRIPS else {}
    layout = blocks | {"bigtiff": "IF_SAFER"}
    with replacing(file) as scratch, rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
            target = rasterio.open(scratch, "w", "GTiff", shape[1], shape[0], **layout, **profile)
        with target:
            yield target
        seal_in_place(scratch)
        refuse_unless_ours(file)  # again: there was time to correct it


class _Rows:
    """Takes consecutive rows of a stripe, and writes them in whole blocks, so that none is compressed twice."""

    def __init__(self, target: Any) -> None:
        self.target, self.waiting, self.top = target, list[NDArray](), 0

    def add(self, values: NDArray, left: int) -> None:
        """`values` are [bands, rows, columns]."""
        self.waiting.append(values)
        rows = sum(part.shape[1] for part in self.waiting)
        if ready := rows if self.top + rows == self.target.height else rows // BLOCK * BLOCK:
            joined = np.concatenate(self.waiting, axis=1)
            self.target.write(joined[:, :ready], window=Window(left, self.top, joined.shape[2], ready))
            self.top, self.waiting = (
                (self.top + ready) % self.target.height,
                [joined[:, ready:].copy()] * (ready < rows),
            )


class ClassMap:
    def __init__(self, target: Any, ids: NDArray) -> None:
        self.rows, self.ids = _Rows(target), ids

    def add(self, labels: NDArray, left: int = 0) -> None:
        self.rows.add(self.ids[labels][None], left)


@contextmanager
def class_map(file: Path, shape: Shape, grid: dict[str, Any], encoding: Encoding, as_ids: bool) -> Iterator[ClassMap]:
    """Void becomes no-data, as the highest value that no class has."""
    codes = [label.code for label in encoding.classes]
    ids = list(range(len(codes))) if as_ids or encoding.kind == "colour" else codes
    dtype = np.uint8 if max(ids) < 256 and len(ids) < 256 else np.uint16
    no_data = max(set(range(np.iinfo(dtype).max + 1)) - set(ids))
    with _written(
        file, shape, count=1, dtype=dtype, nodata=no_data, photometric="palette", compress="deflate", **grid
    ) as target:
        colours = {value: (*colour, 255) for value, colour in zip(ids, colour_table(encoding).tolist())}
        target.write_colormap(1, colours | {no_data: (255, 255, 255, 0)})
        target.update_tags(1, **{f"CLASS_{value}": name for value, name in zip(ids, encoding.names)})
        yield ClassMap(target, np.array([*ids, no_data], dtype))


@contextmanager
def probability_map(file: Path, shape: Shape, grid: dict[str, Any], encoding: Encoding) -> Iterator[_Rows]:
    """It is not compressed, which would take fifteen times as long to save a quarter of the space."""
    bands = {"count": len(encoding.classes), "interleave": "band", "photometric": "minisblack"}
    with _written(file, shape, dtype=np.float32, nodata=np.nan, **bands, **grid) as target:
        target.descriptions = encoding.names
        yield _Rows(target)
