"""Labels that are drawn from polygons and run lengths. pycocotools trusts its input, so all is checked here first."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.data.images.geometry import Shape
from bench.data.masks.patches import Part, Patch, layered
from bench.data.masks.raw import RawMask

FURTHEST_POINT = 10  # image sizes from the image


class Region(NamedTuple):
    label: int
    outline: Any  # as a COCO segmentation
    name: str  # for messages
    is_crowd: bool = False
    is_stuff: bool = False


@dataclass(frozen=True)
class CocoShapes:
    files: tuple[Path, ...]
    stated_shape: tuple[Any, Any]
    regions: tuple[Region, ...]

    @property
    def document(self) -> Path:
        return self.files[0]

    @property
    def variant(self) -> str:
        return ",".join(str(region.label) for region in self.regions)

    def read(self, shape: Shape, page: int | None = None) -> RawMask:
        check_stated_shape(*self.stated_shape, shape)
        return draw(self.regions, shape)


def check_stated_shape(height: Any, width: Any, shape: Shape) -> None:
    """A size that is left out, or 0, is the image's."""
    try:
        agrees = all(float(stated or real) == real for stated, real in zip((height, width), shape))
    except TypeError, ValueError:
        agrees = False
    if not agrees:
        raise ValueError("they are for an image of {}×{}, but it is {}×{}".format(height, width, *shape))


def checked_points(coordinates: Any, shape: Shape) -> NDArray:
    """[points, 2] as x and y, from pairs or from one flat list."""
    try:
        points = np.array(coordinates, float).reshape(-1, 2)
    except TypeError, ValueError:
        raise ValueError("its points are not pairs of numbers") from None
    if not (np.abs(points) <= FURTHEST_POINT * max(shape)).all():
        raise ValueError(f"it has a point far outside the image, at {np.abs(points).max():g}")
    return points


def draw(regions: tuple[Region, ...], shape: Shape, background: int = 0) -> RawMask:
    parts = [Part(region.label, patch_of(region.outline, shape, region.name), region.is_crowd) for region in regions]
    objects = [part for part, region in zip(parts, regions) if part.patch.area and not region.is_stuff]
    return RawMask("grey", layered(shape, parts, background), parts=objects)


def patch_of(outline: Any, shape: Shape, name: str) -> Patch:
    """`outline` is a COCO segmentation, and `name` is for messages."""
    try:
        return Patch.from_runs(_run_lengths(outline, shape), shape[0])
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name}: {error}") from None
    except KeyError, TypeError:
        raise ValueError(f"{name} is neither polygons nor a run-length mask") from None


def _run_lengths(outline: Any, shape: Shape) -> list[int]:
    from pycocotools import mask as rle

    if isinstance(outline, list):
        is_one_polygon = all(not isinstance(part, list) or np.shape(part[:3]) == (2,) for part in outline)
        polygons = [checked_points(part, shape) for part in ([outline] if is_one_polygon else outline)]
        # pycocotools would take a polygon of two points for a box.
        flat = [points.ravel().tolist() for points in polygons if len(points) >= 3]
        return _unpacked(rle.merge(rle.frPyObjects(flat, *shape))["counts"].decode()) if flat else []
    (height, width), counts = outline["size"], outline["counts"]
    check_stated_shape(height, width, shape)
    lengths = _unpacked(counts) if isinstance(counts, str) else [int(length) for length in counts]
    if min(lengths, default=0) < 0 or sum(lengths) != shape[0] * shape[1]:
        raise ValueError(f"its runs cover {sum(lengths):,} pixels, but the image has {shape[0] * shape[1]:,}")
    return lengths


def _unpacked(text: str) -> list[int]:
    """COCO packs signed numbers five bits to a letter. From the fourth on, each adds to the run before the last."""
    lengths: list[int] = []
    number = shift = 0
    for letter in text:
        bits = ord(letter) - 48
        number |= (bits & 31) << shift
        shift += 5
        if shift > 35:
            raise ValueError("its packed run lengths are damaged")
        if not bits & 32:
            number -= (1 << shift) if bits & 16 else 0
            lengths.append(number + (lengths[-2] if len(lengths) > 2 else 0))
            number = shift = 0
    return lengths
