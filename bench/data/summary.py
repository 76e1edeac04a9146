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
            {"name": label.name, "pixels": pixels, "images": count, "colour": list(label.colour)} | objects
            for label, pixels, count, objects in zip(dataset.reader.encoding.classes, totals, images, _objects(dataset))
        ],
        "ignored_pixels": totals[-1],
        "objects": dataset.objects,
        "most_objects": max(map(len, dataset.census)) if dataset.census else None,
        "bands": dataset.band_count,
        "working_size": list(dataset.size),
        "duplicates": dataset.duplicates,
        "near_duplicates": dataset.near_duplicates,
        "problems": dataset.problems,
        "warnings": dataset.warnings,
        "notes": dataset.notes,
        "fingerprint": dataset.fingerprint,
        "files": _files(dataset),
    }


def _objects(dataset: Dataset) -> list[dict[str, Any]]:
    """For each class, how many it has, with their least, median and greatest area in pixels."""
    classes = range(len(dataset.reader.encoding.classes))
    if dataset.census is None:
        return [{} for _ in classes]
    labels, areas = np.concatenate(dataset.census).T
    by_class = (areas[labels == label] for label in classes)
    return [
        {"objects": len(own), "areas": np.quantile(own, (0, 0.5, 1), method="lower").tolist() if len(own) else None}
        for own in by_class
    ]


def _files(dataset: Dataset) -> list[dict[str, Any]]:
    """In order of name, with groups numbered as they first occur."""
    files, numbers = [], dict[int, int]()
    for sample in sorted(dataset.samples, key=lambda sample: (sample.pair.name, sample.pair.image.page or 0)):
        page, group = sample.pair.image.page, numbers.setdefault(sample.group, len(numbers))
        file = {"image": sample.pair.name, "split": sample.split, "group": group}
        files.append(file if page is None else file | {"page": page + 1})
    return files


def telling_samples(pixels: NDArray, count: int) -> list[int]:
    """Rows of `pixels` that between them show the most classes, filled up with evenly spaced ones."""
    unseen = pixels[:, :-1] > 0
    chosen: list[int] = []
    while len(chosen) < count and unseen.any():
        chosen.append(int(unseen.sum(1).argmax()))
        unseen = unseen & ~unseen[chosen[-1]]
    spaced = np.linspace(0, len(pixels) - 1, count).astype(int).tolist()
    return list(dict.fromkeys(chosen + spaced))[:count]
