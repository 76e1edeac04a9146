"""Made-up files for the manual's medical and mapping pages.

python -m benchmarks.examples scans|aerial FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import rasterio
import tifffile
from numpy.typing import NDArray
from PIL import Image
from rasterio.windows import Window
from scipy.ndimage import gaussian_filter

LAND = {"field": (900, 1200, 800, 3600), "water": (400, 600, 900, 300), "forest": (350, 700, 400, 2700)}
LAND |= {"built": (1900, 1800, 1700, 2000)}
METRES, TILE = 0.5, 256


def smooth(rng: np.random.Generator, shape: tuple[int, int], sigma: float) -> NDArray:
    field = gaussian_filter(rng.normal(size=shape), sigma)
    return field / field.std()


def write_scans(root: Path, patients: range, side: int = 160) -> None:
    """Four 16-bit slices of each patient, with thin vessels, and their pixel size as ImageJ stores it."""
    for kind in ("images", "masks"):
        (root / kind).mkdir(parents=True, exist_ok=True)
    for patient in patients:
        rng = np.random.default_rng(patient)
        for number in range(4):
            vessels = (np.abs(smooth(rng, (side, side), 9)) < 0.09) & (smooth(rng, (side, side), 25) > -0.4)
            shade = 9000 + 900 * smooth(rng, (side, side), 14) + rng.normal(0, 700, (side, side))
            image = (shade + rng.uniform(1500, 2600) * gaussian_filter(1.0 * vessels, 0.7)).astype(np.uint16)
            name = f"patient{patient:02}_slice{number}"
            tifffile.imwrite(
                root / f"images/{name}.tif", image, imagej=True, resolution=(4, 4), metadata={"unit": "mm"}
            )
            Image.fromarray(255 * vessels.astype(np.uint8)).save(root / f"masks/{name}.png")


def land(rng: np.random.Generator, side: int) -> tuple[NDArray, NDArray]:
    """Red, green, blue and infrared, and each pixel's class."""
    classes = np.argmax([smooth(rng, (side, side), 18) for _ in LAND], axis=0).astype(np.uint8)
    values = np.array(list(LAND.values()))[classes] * (1 + 0.1 * smooth(rng, (side, side), 30))[..., None]
    return (values + rng.normal(0, 350, values.shape)).clip(1).astype(np.uint16).transpose(2, 0, 1), classes


def new_map(file: Path, side: int, east: float) -> rasterio.io.DatasetWriter:
    file.parent.mkdir(parents=True, exist_ok=True)
    grid = rasterio.Affine(METRES, 0, 400_000 + east, 0, -METRES, 5_800_000)
    return rasterio.open(file, "w", "GTiff", side, side, 4, "EPSG:32633", grid, "uint16", nodata=0)


def write_tiles(root: Path, count: int) -> None:
    (root / "masks").mkdir(parents=True)
    (root / "classes.txt").write_text("\n".join(LAND) + "\n")
    for number in range(count):
        values, classes = land(np.random.default_rng(number), TILE)
        with new_map(root / f"images/{number:04}.tif", TILE, number * TILE * METRES) as tile:
            tile.write(values)
        Image.fromarray(classes).save(root / f"masks/{number:04}.png")


def write_mosaic(file: Path, side: int, piece: int = 1000) -> Path:
    """One piece of land, mirrored over and over, with a corner that has no data."""
    values, _ = land(np.random.default_rng(10**6), piece)
    with new_map(file, side, east=-50_000) as mosaic:
        for top in range(0, side, piece):
            rows = values[:, :: -1 if top // piece % 2 else 1][:, : side - top]
            rows = np.pad(rows, ((0, 0), (0, 0), (0, max(0, side - piece))), "symmetric")[..., :side]
            rows *= np.add.outer(top + np.arange(rows.shape[1]), np.arange(side)) > side // 4
            mosaic.write(rows, window=Window(0, top, side, rows.shape[1]))
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["scans", "aerial"])
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    if options.kind == "scans":
        write_scans(options.folder / "clinic", range(20))
        write_scans(options.folder / "later", range(18, 26))
    else:
        write_tiles(options.folder / "tiles", 40)
        write_mosaic(options.folder / "district.tif", 3000)


if __name__ == "__main__":
    main()
