"""Inputs of any size for timing: labelled folders, and databases of made-up results."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from bench.core.spec import Encoding, Epoch, LabelClass, ModelSpec, Recipe, RunSpec, Study
from bench.store.history import Store
from bench.store.project import Project
from bench.store.records import ComparisonRecord, Cost, EntryRecord, Status, Tuning
from bench.tasks.pictures import Picture, Pictures
from bench.tasks.semantic.metrics import MIOU

SIZE = (96, 128)


def write_dataset(root: Path, pairs: int, classes: int, shape: tuple[int, int] = (360, 480)) -> Path:
    """Patches of noisy colour, a colour to a class, as JPEG images and PNG masks."""
    rng = np.random.default_rng(pairs)
    colours = rng.integers(20, 236, (classes, 3)).astype(np.uint8)
    noise = rng.integers(0, 20, (*shape, 3), dtype=np.uint8)
    for kind in ("images", "masks"):
        (root / kind).mkdir(parents=True)
    for number in range(pairs):
        cells = rng.choice(rng.permutation(classes)[:12], (9, 12)).astype(np.uint8)
        mask, image = (
            Image.fromarray(a).resize(shape[::-1], Image.Resampling.NEAREST) for a in (cells, colours[cells])
        )
        Image.fromarray(np.asarray(image) + noise).save(root / f"images/{number}.jpg")
        mask.save(root / f"masks/{number}.png", compress_level=1)
    return root


def write_fifth_band(root: Path, pairs: int = 120, side: int = 192) -> Path:
    """Five bands of 16 bits, each with shapes of its own under heavy noise. Only the last one's are labelled."""
    rng = np.random.default_rng(5)
    for kind in ("images", "masks"):
        (root / kind).mkdir(parents=True)
    for number in range(pairs):
        fields = (Image.fromarray(rng.normal(size=(16, 16)).astype(np.float32)) for _ in range(5))
        shapes = np.stack([np.asarray(field.resize((side, side), Image.Resampling.BICUBIC)) > 0.7 for field in fields])
        bands = (20_000 + 1000 * (shapes + rng.normal(size=shapes.shape))).astype(np.uint16)
        tifffile.imwrite(root / f"images/{number}.tif", bands, photometric="minisblack", planarconfig="separate")
        Image.fromarray(255 * shapes[-1].astype(np.uint8)).save(root / f"masks/{number}.png")
    return root


def write_results(
    out: Path,
    accuracy: dict[str, float],
    seeds: int,
    images: int,
    names: list[str],
    epochs: int = 40,
    most_epochs: int = 150,
) -> None:
    """A study called `made`. Later models validate better and are slower; `accuracy` sets their test scores."""
    rng, store, classes = np.random.default_rng(0), Store(Project.at(out), create=True), len(names)
    labels = [LabelClass(name=name, code=i, colour=rng.integers(256, size=3).tolist()) for i, name in enumerate(names)]
    dataset = {
        "encoding": Encoding(kind="grey", classes=labels).model_dump(mode="json"),
        "test_names": [f"{names[i % classes]}.jpg" for i in range(images)],
        "test_groups": list(range(images)),
        "pairs": images,
        "splits": {"test": images},
        "classes": [{"name": name, "pixels": 1} for name in names],
        "working_size": SIZE,
        "fingerprint": "made",
        "validation_size": SIZE,
        "validation_amounts": [[1] * classes],
        "caches": [],
        "notes": [f"Named by {names[1]}"],
        "warnings": [],
    }
    store.save_comparison(
        ComparisonRecord("made", "made", "made", "-", dataset, Study(models=list(accuracy)), "-", None)
    )
    recipe = Recipe(epochs=most_epochs)
    image, truth = np.nonzero(rng.random((images, classes)) < min(1, 10 / classes))
    for position, (model, right) in enumerate(accuracy.items(), 1):
        for seed in range(seeds):
            spec = RunSpec(name=model, model=ModelSpec(architecture=model), recipe=recipe, data="made", seed=seed)
            store.add_attempts([spec])
            store.update_run(spec.key, devices=["made up"])
            for epoch in range(1, epochs + 1):
                score = (0.5 + 0.02 * position) * (1 - 0.8**epoch)
                metrics = {"dice": score, "miou": 0.8 * score}
                store.record_epoch(spec.key, Epoch(epoch, 1 - score, 1.1 - score, score, metrics, 1e-3, position))
            hits = rng.binomial(1000, np.clip(right + rng.normal(0, 0.05, len(image)), 0, 1))
            mistaken = (truth + rng.integers(1, classes, len(truth))) % classes
            cells = np.concatenate([np.c_[image, truth, truth, hits], np.c_[image, truth, mistaken, 1000 - hits]])
            by_image = {}
            for number in range(4):
                patches = np.kron(rng.integers(classes, size=(2, 4, 6)), np.ones((32, 32), int))
                by_image[number] = Picture(rng.integers(256, size=(128, 192, 3), dtype=np.uint8), *patches)
            pictures = Pictures(by_image, list(by_image), dict.fromkeys(range(3), 0.0)).to_arrays(MIOU)
            test = {"cells": cells, "boundary": np.ones((2, classes), int)}
            store.finish_run(spec.key, Status.COMPLETE, epochs, test=test, pictures=pictures)
        store.save_cost(model, Cost("made up", *[1e8 * position] * 3, latency_seconds=0.01 * position))
        store.save_entry("made", EntryRecord(model, model, Tuning.FIXED, seeds, SIZE, family=spec.family, cost=model))
