"""GeoTIFFs, probabilities, class ids and ensembles in `predict`."""

import numpy as np
import pytest
import rasterio
import tifffile
import torch
import torch.nn.functional as F
from PIL import Image
from rasterio.control import GroundControlPoint
from support import card_for, photo, save, scene
from trainings import CPU

import bench
from bench.core.spec import Bands, DataSpec, ModelSpec
from bench.data.images.pixel_size import Ruler
from bench.tasks.semantic import large_maps, maps
from bench.tasks.semantic.ensemble import Ensemble
from bench.tasks.semantic.predictor import Predictor

GRID = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 300_000, 0, -0.25, 5_000_000)}
FOUR_BANDS = Bands(counts=(4,), used=(1, 2, 3, 4), low=(0,) * 4, high=(2550,) * 4)


class Brightest(torch.nn.Module):
    def forward(self, images, features=None, size=None):
        return images / 40


def predictor(classes=3, tile=None, network=None, **card):
    return Predictor(network or Brightest(), card_for(ModelSpec(architecture="none"), classes, **card), CPU, tile)


def write_map(file, values, grid=GRID, **profile):
    file.parent.mkdir(exist_ok=True)
    height, width, count = values.shape
    with rasterio.open(file, "w", "GTiff", width, height, count, dtype=values.dtype, **grid, **profile) as target:
        target.write(values.transpose(2, 0, 1))
    return file


def four_bands(shape):
    return 10 * np.dstack([scene(0, shape), scene(1, shape)])[..., :4].astype(np.uint16) + 1


@pytest.mark.parametrize("shape", [(32, 32), (300, 600)])
def test_a_map_keeps_its_grid_and_no_data(shape, tmp_path):
    values = four_bands(shape)
    values[:9, :5], values[20, 20, 0] = 0, 0
    file, model = write_map(tmp_path / "in/a.tif", values, nodata=0), predictor(4, bands=FOUR_BANDS)
    for _ in range(2):  # its own files are replaced
        [mask] = bench.predict_files(model, file, tmp_path / "out", probabilities=True, quiet=True).masks
    with rasterio.open(mask) as classes, rasterio.open(tmp_path / "out/a.probabilities.tif") as shares:
        for written in (classes, shares):
            assert (written.crs, written.transform, written.shape) == (GRID["crs"], GRID["transform"], shape)
            np.testing.assert_array_equal(written.dataset_mask() > 0, values.any(2))
        assert classes.colormap(1)[10] == (40, 0, 255, 255) and shares.descriptions == ("c0", "c1", "c2", "c3")
        assert (classes.read(1) == 10 * values.argmax(2))[values.all(2)].mean() > 0.99
        expected = torch.tensor(values / 400).softmax(2).numpy()
        np.testing.assert_allclose(shares.read().transpose(1, 2, 0)[values.all(2)], expected[values.all(2)], atol=3e-3)
    with rasterio.open(mask, "r+") as corrected:
        corrected.write(np.zeros((1, *shape), np.uint8))
    with pytest.raises(bench.InputError, match="not an unchanged prediction"):
        bench.predict_files(model, file, tmp_path / "out", quiet=True)


@pytest.mark.parametrize("scale", [1, 0.4, 1.5])
def test_stripes_join_without_a_seam(scale, tmp_path, monkeypatch):
    monkeypatch.setattr(large_maps, "BYTES_OF_A_ROW_OF_TILES", 1)
    monkeypatch.setattr(maps, "WIDEST_IN_STRIPS", 256)
    monkeypatch.setattr(maps, "VALUES_IN_A_READ", 20_000)
    pixels = np.array(scene(0, (270, 700)))
    file = write_map(tmp_path / "in/a.tif", pixels, photometric="rgb")
    written = bench.predict_files(predictor(scale=scale), file, tmp_path / "out", ids=True, quiet=True)
    assert "tiled at the training scale" in written.notes[0]
    is_same = tifffile.imread(written.masks[0]) == predictor(tile=True, scale=scale).predict(pixels)
    assert is_same.mean() > 0.995 and min(is_same.mean(0).min(), is_same.mean(1).min()) > 0.9


def test_ground_control_points_are_kept_and_a_projected_map_gives_its_pixel_size(tmp_path):
    points = [GroundControlPoint(row, column, 10 + column, 50 - row) for row, column in ((0, 0), (0, 9), (9, 0))]
    file = write_map(tmp_path / "in/a.tif", photo(0), {"gcps": points, "crs": "EPSG:4326"}, photometric="rgb")
    with rasterio.open(bench.predict_files(predictor(), file, tmp_path / "out", quiet=True).masks[0]) as classes:
        assert [point.x for point in classes.gcps[0]] == [10, 19, 10] and classes.gcps[1] == "EPSG:4326"
    assert Ruler.of([file], DataSpec()).unit == "pixels"
    assert Ruler.of([write_map(tmp_path / "b.tif", photo(0))], DataSpec()) == Ruler([(0.25, 0.5)], "m", 1)


def test_a_large_map_with_other_bands_is_named_and_leaves_no_file(tmp_path):
    file = write_map(tmp_path / "in/a.tif", four_bands((99, 99))[..., :2])
    written = bench.predict_files(predictor(4, bands=FOUR_BANDS), file, tmp_path / "out", quiet=True)
    assert "2 bands, but the model takes 4" in written.unreadable[0] and not list(tmp_path.glob("out/*"))


def test_probabilities_are_the_softmax_of_the_enlarged_scores(tmp_path):
    pixels, model = photo(0, (80, 160)), predictor()
    small = torch.tensor(np.array(Image.fromarray(pixels).resize((32, 16), Image.Resampling.BILINEAR))) / 40
    expected = F.interpolate(small.permute(2, 0, 1)[None], (80, 160), mode="bilinear")[0].softmax(0).numpy()
    np.testing.assert_allclose(model.probabilities(pixels), expected, atol=1e-5)
    np.testing.assert_allclose(np.hstack([rows for _, rows in model.probability_rows(pixels)]), expected, atol=1e-5)
    save(tmp_path / "in/a.png", pixels)
    [mask] = bench.predict_files(
        predictor(kind="colour"), tmp_path / "in", tmp_path, probabilities=True, ids=True
    ).masks
    np.testing.assert_allclose(tifffile.imread(tmp_path / "a.probabilities.tif"), expected, atol=1e-5)
    chosen = np.take_along_axis(expected, np.array(Image.open(mask))[None], 0)[0]
    np.testing.assert_allclose(chosen, expected.max(0), atol=1e-5)  # whole-numbered pixels often tie


def test_a_threshold_moves_the_labels_and_not_the_probabilities():
    class Binary(Brightest):
        def forward(self, images):
            return images[:, :2] / 40

    (network := Binary()).register_buffer("threshold", torch.tensor(0.2))
    model, pixels = predictor(2, network=network, has_threshold=True), photo(0, (32, 32))
    np.testing.assert_array_equal(model.probabilities(pixels), predictor(2, network=Binary()).probabilities(pixels))
    np.testing.assert_array_equal(model.predict(pixels), model.probabilities(pixels)[1] > 0.2)


def test_an_ensemble_averages_probabilities_over_members_and_views():
    class Member(torch.nn.Conv2d):
        def forward(self, images, features=None, size=None):
            return super().forward(images)

    torch.manual_seed(0)
    members, x = [Member(3, 4, 3, padding=1) for _ in range(2)], torch.randn(2, 3, 8, 9)
    views = [own.softmax(1) for member in members for own in (member(x), member(x.flip(3)).flip(3))]
    torch.testing.assert_close(Ensemble(members, "horizontal")(x).exp(), torch.stack(views).mean(0))
