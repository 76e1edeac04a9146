"""Inputs of any size for timing: labelled folders, and databases of made-up results."""

from pathlib import Path

import numpy as np
from PIL import Image

from bench.project import Project
from bench.scoring import picture
from bench.spec import Encoding, Epoch, LabelClass, ModelSpec, Recipe, RunSpec, Study
from bench.store.records import Store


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


def write_results(
    out: Path, accuracy: dict[str, float], seeds: int, images: int, names: list[str], epochs: int = 40
) -> None:
    """A study called `made`. Later models validate better and are slower; `accuracy` sets their test scores."""
    rng, store, classes = np.random.default_rng(0), Store(Project.at(out), create=True), len(names)
    labels = [LabelClass(name=name, code=i, colour=rng.integers(256, size=3).tolist()) for i, name in enumerate(names)]
    dataset = {
        "encoding": Encoding(kind="grey", classes=labels).model_dump(mode="json"),
        "test_names": [f"{names[i % classes]}.jpg" for i in range(images)],
        "test_groups": list(range(images)),
        **{"pairs": images, "splits": {"test": images}, "classes": names, "working_size": [96, 128]},
        **{"fingerprint": "made", "notes": [f"Named by {names[1]}"], "warnings": []},
    }
    settings = Study(models=list(accuracy)).model_dump(mode="json")
    store.save_comparison(
        id="made", study="made", label="made", data_path="-", dataset=dataset, settings=settings, command="-"
    )
    image, truth = np.nonzero(rng.random((images, classes)) < min(1, 10 / classes))
    for position, (model, right) in enumerate(accuracy.items(), 1):
        for seed in range(seeds):
            spec = RunSpec(name=model, model=ModelSpec(architecture=model), recipe=Recipe(), data="made", seed=seed)
            store.add_attempts([spec])
            store.update_run(spec.key, device="made up")
            for epoch in range(1, epochs + 1):
                score = (0.5 + 0.02 * position) * (1 - 0.8**epoch)
                store.record_epoch(spec.key, Epoch(epoch, 1 - score, 1.1 - score, score, 0.8 * score, 1e-3, position))
            hits = rng.binomial(1000, np.clip(right + rng.normal(0, 0.05, len(image)), 0, 1))
            mistaken = (truth + rng.integers(1, classes, len(truth))) % classes
            cells = np.concatenate([np.c_[image, truth, truth, hits], np.c_[image, truth, mistaken, 1000 - hits]])
            pictures = {"examples": np.arange(4), "worst": np.arange(3), "worst_miou": np.zeros(3)}
            for number in range(4):
                patches = np.kron(rng.integers(classes, size=(2, 4, 6)), np.ones((32, 32), int))
                pictures |= picture(number, rng.integers(256, size=(128, 192, 3), dtype=np.uint8), *patches)
            test = {"cells": cells, "boundary": np.ones((2, classes), int)}
            store.finish_run(spec.key, "complete", epochs, test=test, pictures=pictures)
        sizes = dict.fromkeys(("parameters", "flops", "peak_bytes"), 1e8 * position)
        store.save_cost(model, device="made up", latency_seconds=0.01 * position, **sizes)
        store.save_entry("made", model, family=spec.family, tuning="fixed", seeds=seeds, cost=model)
