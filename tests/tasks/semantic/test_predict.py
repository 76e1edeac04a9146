"""predict and score."""

import json

import numpy as np
import pytest
import tifffile
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin
from support import card_for, palette_image, photo, save, save_tiff, segbench, stripes, without_torch
from trainings import CPU

import bench
from bench.core.spec import Bands, ModelCard, ModelSpec
from bench.data.images.pixels import read_pixels
from bench.tasks.semantic import enlarge
from bench.tasks.semantic.predictor import Predictor


def brightest_channel(network=None, tile=False, **card):
    return Predictor(network or torch.nn.Identity(), card_for(ModelSpec(architecture="none"), **card), CPU, tile)


def plainly(pixels, small):
    scores = torch.tensor(np.array(Image.fromarray(pixels).resize(small[::-1], Image.Resampling.BILINEAR))).float()
    return F.interpolate(scores.permute(2, 0, 1)[None], pixels.shape[:2], mode="bilinear")[0].argmax(0).numpy()


@pytest.mark.parametrize(("shape", "small"), [((80, 160), (16, 32)), ((90, 45), (32, 16)), ((8, 8), (32, 32))])
def test_fitted_scores_are_enlarged_bilinearly(shape, small, monkeypatch):
    monkeypatch.setattr(enlarge, "SCORES_PER_PART", 2000)
    assert (brightest_channel().predict(photo(0, shape)) == plainly(photo(0, shape), small)).mean() > 0.995


@given(st.integers(0, 10**6))
def test_resizing_only_contested_cells_changes_no_pixel(seed):
    torch.manual_seed(seed)
    scores = torch.randn(40, 5, 6) + 4 * torch.randn(40, 1, 1)
    expected = F.interpolate(scores[None], (23, 31), mode="bilinear")[0].argmax(0)
    np.testing.assert_array_equal(enlarge.enlarged_labels([scores], (5, 6), (23, 31)), expected)


@given(st.integers(0, 10**6), st.sampled_from([2, 5, 40]), *[st.integers(1, 9)] * 3, *[st.integers(1, 40)] * 2)
def test_every_pixel_gets_the_best_class_of_the_resized_scores(seed, classes, rows, columns, band, height, width):
    torch.manual_seed(seed)
    scores = torch.randn(classes, rows, columns) + torch.randn(classes, 1, 1)
    resized = F.interpolate(scores[None], (height, width), mode="bilinear")[0]
    labels = enlarge.enlarged_labels(scores.split(band, dim=1), (rows, columns), (height, width))
    torch.testing.assert_close(resized.gather(0, torch.tensor(labels).long()[None])[0], resized.amax(0))


@given(st.integers(2, 90), st.integers(2, 90), st.sampled_from([1, 0.5]))
def test_tiles_add_up_to_the_whole_image(height, width, scale):
    pixels = photo(height, (2 * height, 2 * width))
    expected = plainly(pixels, (int(2 * height * scale), int(2 * width * scale)))
    assert (brightest_channel(tile=True, scale=scale).predict(pixels) != expected).sum() <= 0.01 * expected.size + 1


def test_blending_hides_what_a_model_gets_wrong_at_a_tiles_edge():
    class BadAtEdges(torch.nn.Module):
        def forward(self, x):
            return F.pad(x[..., 2:-2, 2:-2], (2,) * 4) + torch.tensor([50.0, 0, 0]).view(3, 1, 1)

    labels = brightest_channel(BadAtEdges(), crop=True).predict(np.tile(np.uint8([0, 200, 0]), (150, 170, 1)))
    assert (labels[2:-2, 2:-2] == 1).all()


def test_a_folder_keeps_its_shape_and_an_unreadable_image_is_named(tmp_path):
    for name in ("a.JPG", "a.tif", "deep/er/b.v2.png"):
        save(tmp_path / "in" / name, stripes([(255, 0, 0), (0, 0, 255)], (40, 64)))
    (tmp_path / "in/broken.png").write_text("not a picture")
    for _ in range(2):  # the second time, its own masks lie inside the folder
        written = bench.predict_files(brightest_channel(), tmp_path / "in", tmp_path / "in/out", overlays=True)
    assert [str(file.relative_to(tmp_path / "in/out")) for file in written.masks] == [
        "a.JPG.png",
        "a.tif.png",
        "deep/er/b.v2.png",
    ]
    np.testing.assert_array_equal(Image.open(written.masks[2]), stripes([0, 20], (40, 64)))
    assert Image.open(tmp_path / "in/out/deep/er/b.v2.overlay.jpg").size == (64, 40)
    assert len(written.unreadable) == 1 and "broken.png" in written.unreadable[0]


def test_inputs_and_true_masks_are_never_overwritten(tmp_path):
    save(tmp_path / "in/a.png", photo(0))
    save(tmp_path / "drawn/a.png", stripes([0, 1]))
    (tmp_path / "link").symlink_to(tmp_path / "in")
    for source, out in (("in", "in"), ("in/a.png", "in"), ("in", "link"), ("in", "drawn")):
        with pytest.raises(bench.InputError, match="--out"):
            bench.predict_files(brightest_channel(), tmp_path / source, tmp_path / out)
    np.testing.assert_array_equal(Image.open(tmp_path / "in/a.png"), photo(0))


def test_a_corrected_prediction_or_someones_overlay_is_never_overwritten(tmp_path):
    save(tmp_path / "in/a.png", photo(0))
    save(overlay := tmp_path / "out/a.overlay.jpg", photo(1))

    def predict(overlays):
        return bench.predict_files(brightest_channel(), tmp_path / "in", tmp_path / "out", overlays=overlays)

    before = overlay.read_bytes()
    with pytest.raises(bench.InputError, match=r"a\.overlay\.jpg exists"):
        predict(overlays=True)
    (mask,) = predict(overlays=False).masks
    assert overlay.read_bytes() == before
    corrected, kept_text = Image.open(mask), PngImagePlugin.PngInfo()
    for key, value in corrected.text.items():
        kept_text.add_text(key, value)
    corrected.putpixel((0, 0), 77)
    corrected.save(mask, pnginfo=kept_text, compress_level=1)
    with pytest.raises(bench.InputError, match=r"a\.png exists"):
        predict(overlays=False)
    assert kept_text.chunks and Image.open(mask).getpixel((0, 0)) == 77


def test_predict_then_score_gives_the_reports_test_score(finished, tmp_path):
    run = finished.csv().iloc[-1]
    words = ("predict", run.checkpoint, "data/test/images", "--out", tmp_path)
    assert "--trust-code" in segbench(*words, cwd=finished.folder, expect=2).stderr
    segbench(*words, "--trust-code", cwd=finished.folder, env={"HF_HUB_OFFLINE": "1"})
    scores = json.loads(without_torch(finished.folder, "score", tmp_path, "data/test/masks", "--json").stdout)
    assert [scores[name] for name in ("miou", "dice", "boundary_iou")] == pytest.approx(
        [run.test_miou, run.test_dice, run.test_boundary_iou], abs=1e-6
    )


def scored(folder, truth, predicted, **options):
    save(folder / "true/a_mask.png", truth)
    save(folder / "predicted/a.png", predicted)
    return bench.score_masks(folder / "predicted", folder / "true", **options)


COLOURS = [(0, 0, 0), (128, 0, 0)]


@pytest.mark.parametrize(
    ("truth", "predicted", "miou"),
    [
        (stripes([0, 0, 0, 1]), stripes([0]), 0.375),
        (stripes([0]), stripes([0, 0, 0, 1]), 0.375),
        (stripes([0, 1, 255, 255]), stripes([0, 1, 0, 1]), 1),
        (stripes([0, 0, 1, 2]), stripes([0, 255, 1, 2]), 2.5 / 3),
        (stripes([0, 255]), stripes([0, 1]), 1),
        (stripes([0, 1]), stripes([0, 255]), 1),
        (palette_image(stripes([0, 1]), COLOURS), stripes(COLOURS), 1),
        (stripes(COLOURS), palette_image(stripes([1, 0]), COLOURS[::-1]), 1),
        (stripes([0, 1]), palette_image(stripes([0, 1]), COLOURS), 1),
    ],
)
def test_score_reads_either_side_in_any_spelling(tmp_path, truth, predicted, miou):
    assert scored(tmp_path, truth, predicted)["miou"] == pytest.approx(miou)


def test_score_shows_an_absent_class_as_null(tmp_path):
    settings = {"data.classes": ["a", "b", "c"]}
    assert scored(tmp_path, stripes([0, 1]), stripes([0, 1]), settings=settings)["iou"] == {"a": 1, "b": 1, "c": None}


@pytest.mark.parametrize(("images", "masks"), [("images", "masks"), ("JPEGImages", "SegmentationClass")])
def test_a_true_mask_without_its_image_is_scored(tmp_path, images, masks):
    for name, predicted in (("a", [0, 1]), ("b", [0, 0])):
        save(tmp_path / f"true/{masks}/{name}.png", stripes([0, 1]))
        save(tmp_path / f"predicted/{name}.png", stripes(predicted))
    save(tmp_path / f"true/{images}/a.jpg", photo(0))
    save(tmp_path / f"true/{images}/c.jpg", photo(1))
    scores = bench.score_masks(tmp_path / "predicted", tmp_path / "true")
    assert scores["images"] == 2 and scores["miou"] == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert f"Not scored: {images}/c.jpg: no mask." in scores["notes"]


@pytest.mark.parametrize(
    ("truth", "predicted"),
    [
        ([1, 2, 3], [0, 1, 2]),
        ([0, 1, 2], [1, 2, 3]),
        ([0, 1, 2], [0, 127, 255]),
        ([0, 1, 2], [0, 255]),
        ([0, 255], [0, 90, 255]),
    ],
)
def test_score_refuses_labels_that_the_truth_cannot_have(tmp_path, truth, predicted):
    with pytest.raises(bench.InputError, match=f"hold {min(set(predicted) - set(truth))}, but the truth's labels"):
        scored(tmp_path, stripes(truth), stripes(predicted))


def test_a_panorama_is_tiled():
    pixels = photo(0, (16, 400))
    np.testing.assert_array_equal(brightest_channel().predict(pixels), pixels.argmax(2))


def test_a_stack_is_answered_with_a_stack(tmp_path):
    truth = np.stack([stripes(np.roll([0, 1, 2, 2], page), (32, 32)) for page in range(5)])
    save_tiff(tmp_path / "in/a.tif", 200 * np.eye(3, dtype=np.uint8)[truth], photometric="rgb")
    save_tiff(tmp_path / "true/a.tif", 10 * truth, photometric="minisblack")
    for _ in range(2):  # it knows its own file again
        (mask,) = bench.predict_files(brightest_channel(), tmp_path / "in", tmp_path / "out", overlays=True).masks
    np.testing.assert_array_equal(tifffile.imread(mask), 10 * truth)
    np.testing.assert_array_equal(brightest_channel().predict(tmp_path / "in/a.tif"), truth)
    scores = bench.score_masks(tmp_path / "out", tmp_path / "true")
    assert (scores["images"], scores["miou"]) == (5, 1) and (tmp_path / "out/a.5.overlay.jpg").exists()


def test_what_lies_outside_the_region_is_void(tmp_path):
    for name in ("7", "8"):
        save(tmp_path / f"test/images/{name}_test.png", stripes([(0, 200, 0)]))
        save(tmp_path / f"test/fov/{name}_test_mask.gif", stripes([255, 0] if name == "7" else [0, 255]))
    for model, options in (
        (brightest_channel(region="fov"), {}),
        (brightest_channel(), {"region": tmp_path / "test/fov"}),
    ):
        written = bench.predict_files(model, tmp_path / "test/images", tmp_path / "out", **options)
        np.testing.assert_array_equal(
            [Image.open(mask) for mask in written.masks], [stripes([10, 255]), stripes([255, 10])]
        )


def test_each_split_has_its_own_regions(tmp_path):
    save(tmp_path / "images/test/1.png", stripes([(0, 200, 0)]))
    for split, region in (("train", [255, 0]), ("test", [0, 255])):
        save(tmp_path / f"fov/{split}/1.png", stripes(region))
    (mask,) = bench.predict_files(brightest_channel(region="fov"), tmp_path / "images/test", tmp_path / "out").masks
    np.testing.assert_array_equal(Image.open(mask), stripes([255, 10]))


def test_band_files_are_joined_and_a_missing_one_is_named(tmp_path):
    model = brightest_channel(
        bands=Bands(counts=(3,), used=(1, 2, 3), low=(0,) * 3, high=(900,) * 3, files=("b2", "b3", "b11"))
    )
    for band, tag in enumerate(("B2", "B3", "B11")):
        save(tmp_path / f"in/a_{tag}.png", np.uint16(800 * (stripes([0, 1, 2]) == band)))
    save(tmp_path / "in/b_B2.png", photo(0))
    written = bench.predict_files(model, tmp_path / "in", tmp_path / "out")
    np.testing.assert_array_equal(Image.open(tmp_path / "out/a.png"), stripes([0, 10, 20]))
    assert len(written.masks) == 1 and "b_B2.png has no file for b3, b11" in written.unreadable[0]


def test_masks_score_perfectly_against_themselves_despite_stray_pixels(tmp_path):
    mask = stripes([0, 1], (64, 64)).copy()
    mask[3, 5] = 77
    assert scored(tmp_path, mask, mask, settings={"data.classes": ["a", "b"]})["miou"] == 1


def test_an_image_with_other_bands_than_the_models_is_refused(tmp_path):
    three = Bands(counts=(3,), used=(1, 2, 3), low=(0,) * 3, high=(9,) * 3)
    for model, image, message in (
        (brightest_channel(), np.zeros((8, 8, 6), np.uint8), "6 bands, but the model takes grey or RGB"),
        (brightest_channel(), np.zeros((8, 8, 3), np.float32), "float32, but the model takes uint8"),
        (brightest_channel(bands=three), np.zeros((8, 8), np.float32), "1 band, but the model takes 3"),
    ):
        with pytest.raises(bench.InputError, match=message):
            model.predict(image)


def test_a_format_1_card_scales_deep_images_from_its_white_level():
    stored = card_for(ModelSpec(architecture="none")).model_dump(exclude={"bands", "region", "task"}) | {"white": 4095}
    bands = ModelCard.from_stored(stored).bands
    for values, expected in ((np.uint16([0, 819, 4095]), [0, 51, 255]), (np.uint8([0, 51, 255]),) * 2):
        pixels, _ = read_pixels(Image.fromarray(values[None]), lambda shape: shape, bands)
        np.testing.assert_allclose(pixels[0].T, [expected] * 3, atol=0.1)


def test_score_refuses_what_it_would_misread(tmp_path):
    with pytest.raises(bench.InputError, match="own label values"):
        scored(tmp_path, stripes([0, 50, 100]), stripes([0, 1, 2]))
    with pytest.raises(bench.InputError, match="8×8, but the truth is 24×32"):
        scored(tmp_path, stripes([0, 1]), stripes([0, 1], (8, 8)))
    save(tmp_path / "true/b.png", stripes([0, 1]))
    with pytest.raises(bench.InputError, match=r"b\.png \(none\)"):
        scored(tmp_path, stripes([0, 1]), stripes([0, 1]))
