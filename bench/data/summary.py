"""What `check` and the report say of a dataset."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.data.dataset import Dataset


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
