"""What `check` shows of a dataset: a summary, and a contact sheet to confirm by eye that labels sit on images."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from bench.data.dataset import Dataset
from bench.data.images import fitted, in_threads, read_fitted, resize_labels
from bench.data.masks import overlay
from bench.files import replacing

CELL = (180, 240)
COLUMNS = 4
PICTURES = 12
CAPTION = 18


def summarise(dataset: Dataset) -> dict[str, Any]:
    totals = dataset.pixels.sum(0).tolist()
    images = (dataset.pixels > 0).sum(0).tolist()
    return {
        "pairs": len(dataset.samples),
        "splits": dataset.split_sizes,
        "classes": [
            {"name": label.name, "pixels": pixels, "images": count, "colour": list(label.colour)}
            for label, pixels, count in zip(dataset.reader.encoding.classes, totals, images)
        ],
        "ignored_pixels": totals[-1],
        "working_size": list(dataset.size),
        "duplicates": dataset.duplicates,
        "near_duplicates": dataset.near_duplicates,
        "problems": dataset.problems,
        "warnings": dataset.warnings,
        "notes": dataset.notes,
        "fingerprint": dataset.fingerprint,
    }


def telling_samples(pixels: NDArray, count: int) -> list[int]:
    """Rows of `pixels` that between them show the most classes, filled up with evenly spaced ones."""
    unseen = pixels[:, :-1] > 0
    chosen: list[int] = []
    while len(chosen) < count and unseen.any():
        chosen.append(int(unseen.sum(1).argmax()))
        unseen = unseen & ~unseen[chosen[-1]]
    spaced = np.linspace(0, len(pixels) - 1, count).astype(int).tolist()
    return list(dict.fromkeys(chosen + spaced))[:count]


def write_contact_sheet(dataset: Dataset, file: Path) -> None:
    encoding = dataset.reader.encoding
    samples = [dataset.samples[index] for index in telling_samples(dataset.pixels, PICTURES)]
    height = max(fitted(sample.shape, CELL)[0] for sample in samples) + CAPTION + 6
    width = CELL[1] + 6
    legend_top = -(-len(samples) // COLUMNS) * height + 6
    legend_rows = -(-len(encoding.classes) // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * width + 6, legend_top + legend_rows * CAPTION + 6), "white")
    draw = ImageDraw.Draw(sheet)

    def picture(index: int) -> NDArray:
        pixels, shape = read_fitted(samples[index].pair.image, CELL, dataset.white)
        labels = dataset.reader.read(samples[index].pair.label, shape)
        return overlay(pixels, resize_labels(labels, fitted(shape, CELL)), encoding)

    for index, pixels in enumerate(in_threads(picture, range(len(samples)))):
        left, top = 6 + index % COLUMNS * width, index // COLUMNS * height
        draw.text((left, top + 6), f"{samples[index].split}: {samples[index].pair.name[-34:]}", "black")
        sheet.paste(Image.fromarray(pixels), (left, top + CAPTION + 3))
    for index, label in enumerate(encoding.classes):
        left, top = 6 + index % COLUMNS * width, legend_top + index // COLUMNS * CAPTION
        draw.rectangle((left, top, left + 12, top + 12), label.colour, "black")
        draw.text((left + 18, top), label.name[:36], "black")
    with replacing(file) as scratch:
        sheet.save(scratch, compress_level=1)
