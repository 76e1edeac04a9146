"""A small model learns from images that are no photos, from the command line through to its masks."""

import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from support import photo, save, save_tiff, segbench

import bench

SHAPE = (32, 32)


def truth(n):
    mask, (top, left) = np.zeros(SHAPE, np.uint8), np.random.default_rng(n).integers(2, 18, 2)
    mask[top : top + 12, left : left + 12] = 1
    return mask


def last_of_13_bands(n):
    values = np.random.default_rng(100 + n).normal(3000, 400, (*SHAPE, 13))
    values[..., -1] = values[..., -1] / 20 + 60 * truth(n)
    return values.astype(np.uint16)


def negative_floats(n):
    values = np.random.default_rng(100 + n).normal(-12, 2, (*SHAPE, 1)) - 9 * truth(n)[..., None]
    values[0, :3, 0] = np.nan, np.inf, -9999
    return values.astype(np.float32)


@pytest.mark.parametrize("image", [last_of_13_bands, negative_floats])
def test_it_learns_predicts_and_exports(tmp_path, image):
    for n in range(28):
        folder = tmp_path / ("data" if n < 24 else "new")
        save_tiff(folder / f"images/{n}.tif", image(n).transpose(2, 0, 1).squeeze(), photometric="minisblack")
        save(folder / f"masks/{n}.png", truth(n))
    budget = ("--models", "unet_small", "--trials", 0, "--lr", 0.003, "--epochs", 10, "--seeds", 1)
    segbench("--study", "unet", "--data", "data", *budget, cwd=tmp_path)
    checkpoint = bench.load_results("unet", out=tmp_path).best_checkpoint
    save(tmp_path / "new/images/photo.png", photo(0))
    refusal = segbench("predict", checkpoint, "new/images", "--out", "masks", "--overlays", cwd=tmp_path, expect=1)
    assert "photo.png: it has 3 bands, but the model takes" in refusal.stderr
    scores = json.loads(segbench("score", "masks", "new/masks", "--json", cwd=tmp_path).stdout)
    assert scores["images"] == 4 and scores["foreground_iou"] > 0.8
    bench.export_model(checkpoint, tmp_path / "model.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"image": np.float32(image(25))[None]})
    assert (exported[0][0].argmax(0) == np.asarray(Image.open(tmp_path / "masks/25.png"))).mean() > 0.99
