"""The size of an image's pixels in the world, and the ruler that distances are measured with."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.core.spec import DataSpec
from bench.data.images.arrays import is_tiff, open_tiff

TOLERANCE_IN_PIXELS = 2
PIXELS = "pixels"
PROJECTED, METRE, FOOT, SURVEY_FOOT = 1, 9001, 9002, 9003  # GeoTIFF's codes
PLACING_TAGS = (33922, 34264, 34735)  # tie points, a transformation, and the keys of a reference system
MICRONS = ("micron", "microns", "um", "\\u00B5m", "μm")


class PixelSize(NamedTuple):
    sides: tuple[float, float]  # down and across
    unit: str


@dataclass(frozen=True)
class Ruler:
    sides: list[tuple[float, float]]  # of each image's pixels
    unit: str
    tolerance: float  # how far an outline may be off, for the surface Dice

    @classmethod
    def of(cls, files: Sequence[Path], spec: DataSpec) -> Ruler:
        """As the study states; or else as the files do, if all of them do in one unit; or else in pixels."""
        stated = PixelSize(spec.pixel_size, spec.pixel_unit) if spec.pixel_size else None
        own = {} if stated else {file: pixel_size_in(file) for file in dict.fromkeys(files)}
        sizes = [size for file in files if (size := stated or own[file])]
        if len(sizes) < len(files) or len({size.unit for size in sizes}) != 1:
            sizes = [PixelSize((1, 1), PIXELS)] * max(1, len(files))
        usual_side = sorted(max(size.sides) for size in sizes)[len(sizes) // 2]
        return cls([size.sides for size in sizes], sizes[0].unit, spec.tolerance or TOLERANCE_IN_PIXELS * usual_side)

    @property
    def description(self) -> str:
        text = f"Distances are in {self.unit}, and the surface Dice has a tolerance of {self.tolerance:.4g}."
        if self.unit == PIXELS or len(set(self.sides)) > 1:
            return text
        return "{} A pixel is {:.6g}×{:.6g}.".format(text, *self.sides[0])


def pixel_size_in(file: Path) -> PixelSize | None:
    """From a projected GeoTIFF, OME-TIFF or ImageJ's TIFF. Other files' dots per inch are only for printing."""
    with suppress(OSError, ValueError):
        if is_tiff(file) and (size := _in_a_tiff(file)) and all(0 < side < math.inf for side in size.sides):
            return size._replace(unit="µm" if size.unit in MICRONS else size.unit)
    return None


def is_georeferenced(file: Path) -> bool:
    with suppress(OSError, ValueError):  # whoever reads it names the cause
        if is_tiff(file):
            with open_tiff(file) as tiff:
                return any(tag in tiff.pages.first.tags for tag in PLACING_TAGS)
    return False


def _in_a_tiff(file: Path) -> PixelSize | None:
    with open_tiff(file) as tiff:
        if (geo := tiff.geotiff_metadata) and geo.get("GTModelTypeGeoKey") == PROJECTED:
            across, down, _ = geo["ModelPixelScale"]
            unit = {METRE: "m", FOOT: "ft", SURVEY_FOOT: "ft"}[geo.get("ProjLinearUnitsGeoKey", METRE)]
            return PixelSize((down, across), unit)
        if stated := dict(re.findall(r'PhysicalSize(\w+)="([^"]*)"', tiff.ome_metadata or "")):
            return PixelSize((float(stated["Y"]), float(stated["X"])), stated.get("XUnit", "µm"))
        if (unit := (tiff.imagej_metadata or {}).get("unit", "pixel")) not in ("pixel", PIXELS, "inch"):
            across, down = tiff.pages.first.resolution
            return PixelSize((1 / down, 1 / across), unit)
    return None
