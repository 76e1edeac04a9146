"""Images, bad files, splits and the cache."""

import io
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from support import SEMANTIC, photo, read, save, segbench, stripes, without_torch, write_pairs

import bench
from bench.core.errors import InputError
from bench.core.spec import VOID
from bench.data import images, survey
from bench.data.cache import Cache
from bench.data.images import read_image

MASK = stripes([0, 1])


def scene(seed, shape=(96, 128)):
    return Image.fromarray(photo(seed, (6, 8))).resize(shape[::-1], Image.Resampling.BICUBIC)


def splits_of(dataset):
    return {sample.pair.name: sample.split for sample in dataset.samples}


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.jpg", "CMYK"), ("a.jpg", "L"), ("a.png", "RGBA"), ("a.png", "LA"), ("a.gif", "P"), ("a.bmp", "RGB")],
)
def test_every_mode_gives_the_same_picture(tmp_path, name, mode):
    grey = stripes([20, 120, 240, 60])
    save(tmp_path / name, Image.fromarray(grey).convert(mode))
    np.testing.assert_allclose(read_image(tmp_path / name)[0], np.dstack([grey] * 3), atol=3)


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_images_are_scaled_alike_over_the_dataset(tmp_path, white):
    write_pairs(tmp_path, [MASK] * 3)
    for n, peak in enumerate((white, white // 5, white // 3)):
        save(tmp_path / f"images/{n}.png", (photo(n)[..., 0] > 127).astype(np.uint16) * peak)
    assert np.max(read_image(tmp_path / "images/1.png", white=read(tmp_path).white)[0]) == 51


def test_exif_rotation_is_applied(tmp_path):
    write_pairs(tmp_path, [stripes([0, 1], (200, 300))] * 3)
    upright, exif = Image.fromarray(stripes([0, 255], (200, 300))), Image.Exif()
    exif[274] = 6
    (tmp_path / "images/0.png").unlink()
    save(tmp_path / "images/0.jpg", upright.transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert {sample.shape for sample in read(tmp_path).samples} == {(200, 300)}
    pixels, _ = images.read_fitted(tmp_path / "images/0.jpg", (20, 30), None)
    assert pixels[5, [2, -2], 0].tolist() == [0, 255]


def test_all_bad_files_are_named_in_one_message(tmp_path):
    write_pairs(data := tmp_path / "data", [MASK] * 8)
    (data / "images/0.png").write_bytes((data / "images/0.png").read_bytes()[:900])
    (data / "masks/1.png").unlink()
    (data / "images/2.png").unlink()
    save(data / "masks/3.png", stripes([0, 1], (10, 10)))
    for words in (["check", data], ["--study", "unet", "--data", data]):
        message = segbench(*words, cwd=tmp_path, expect=2).stderr
        for part in ("0.png: cannot read", "1.png: no mask", "2.png: no image", "3.png: the image is 24×32"):
            assert part in message
    assert not (tmp_path / "studies").exists()
    assert len(json.loads(segbench("check", data, "--json", cwd=tmp_path, expect=2).stdout)["problems"]) == 4
    assert len(read(data, skip_bad_files=True).samples) == 4


def test_an_image_over_the_limit_is_refused_from_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(InputError, match="over the limit of 100 pixels"):
        read(write_pairs(tmp_path, [MASK] * 3))


def test_pillows_own_limit_is_left_alone():
    code = "from PIL import Image as i; a = i.MAX_IMAGE_PIXELS; import bench.data.images; exit(i.MAX_IMAGE_PIXELS != a)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "options",
    [{"format": kind} for kind in ("PNG", "JPEG", "BMP", "TIFF", "WEBP")]
    + [{"format": "TIFF", "compression": "tiff_lzw"}],
    ids=str,
)
def test_images_past_pillows_limit_and_within_ours_are_read(tmp_path, monkeypatch, options):
    save(file := tmp_path / "a", photo(0), **options)
    expected = np.asarray(Image.open(file))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    for source in (file, io.BytesIO(file.read_bytes())):
        np.testing.assert_array_equal(read_image(source)[0], expected)
    with pytest.raises(Image.DecompressionBombError):
        Image.open(file)


def test_an_image_far_past_both_limits_is_refused_and_pillows_is_put_back(tmp_path, monkeypatch):
    save(tmp_path / "a.webp", photo(0))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    monkeypatch.setattr("bench.data.images.MAX_IMAGE_PIXELS", 200)
    with pytest.raises(ValueError, match="over the limit of 200 pixels"):
        read_image(tmp_path / "a.webp")
    assert Image.MAX_IMAGE_PIXELS == 100


def test_an_edited_contact_sheet_is_kept(tmp_path):
    write_pairs(tmp_path / "data", [MASK] * 4)
    first, again = (bench.check(tmp_path / "data", out=tmp_path)["contact_sheet"] for _ in range(2))
    Image.open(first).rotate(180).save(first)
    assert again == first and bench.check(tmp_path / "data", out=tmp_path)["contact_sheet"].endswith("data.new.png")


def test_check_needs_no_torch_and_leaves_the_dataset_alone(tmp_path):
    write_pairs(tmp_path, [stripes([0, 1, 2, 255])] * 6)
    shutil.copy(tmp_path / "images/0.png", tmp_path / "images/5.png")
    before = sorted(tmp_path.rglob("*"))
    found = json.loads(without_torch(tmp_path, "check", ".", "--json", "--ignore", "2").stdout)
    assert (found["pairs"], sum(found["splits"].values()), found["ignored_pixels"]) == (6, 6, 6 * 24 * 16)
    assert [(c["name"], c["pixels"]) for c in found["classes"]] == [("0", 6 * 24 * 8), ("1", 6 * 24 * 8)]
    assert found["duplicates"] == [["images/0.png", "images/5.png"]] and found["problems"] == []
    assert Image.open(found["contact_sheet"]).width > 500 and sorted(tmp_path.rglob("*")) == before


def test_a_split_depends_on_content_and_seed_alone(tmp_path):
    first = read(write_pairs(tmp_path / "a", [MASK] * 20))
    for n in range(20):
        for kind in ("images", "masks"):
            save(tmp_path / f"b/{kind}/{(n * 7) % 20}x.png", Image.open(tmp_path / f"a/{kind}/{n}.png"))
    assert first.split_sizes == {"train": 14, "val": 3, "test": 3}
    assert read(tmp_path / "b").fingerprint == first.fingerprint
    assert splits_of(read(tmp_path / "a", split_seed=1)) != splits_of(first)


@pytest.mark.parametrize("seed", range(5))
def test_made_splits_spread_a_rare_class_and_keep_groups_whole(tmp_path, seed):
    for n in range(40):
        picture = scene(n // 2 if n < 12 else n)  # six near-copies: resized and compressed
        shape = (72, 96) if n % 2 else (96, 128)
        save(tmp_path / f"images/v{n // 4 if n >= 28 else n + 50}_{n}.jpg", picture.resize(shape[::-1]), quality=60)
        rare = n in (13, 17, 21)
        save(tmp_path / f"masks/v{n // 4 if n >= 28 else n + 50}_{n}.png", stripes([0, 1, 2][: 2 + rare], shape))
    dataset = read(tmp_path, split_seed=seed, group=r"v(\d+)_")
    split = {int(name[:-4].rpartition("_")[2]): where for name, where in splits_of(dataset).items()}
    assert len(dataset.near_duplicates) == 6 and all(split[n] == split[n + 1] for n in range(0, 12, 2))
    assert all(len({split[n + k] for k in range(4)}) == 1 for n in (28, 32, 36))
    assert {split[n] for n in (13, 17, 21)} == {"train", "val", "test"}


def test_frames_of_one_scene_share_a_split(tmp_path):
    write_pairs(tmp_path, [stripes([0, 1], (96, 128))] * 30)
    for n in range(30):
        frame = np.array(scene(n // 3))
        frame[30:50, 20 + 30 * (n % 3) : 32 + 30 * (n % 3)] = 210  # a player who moves
        save(tmp_path / f"images/{n}.png", frame)
    split = splits_of(dataset := read(tmp_path))
    assert not dataset.near_duplicates
    assert all(len({split[f"images/{n + k}.png"] for k in range(3)}) == 1 for n in range(0, 30, 3))


def test_images_from_a_fixed_camera_are_not_all_copies(tmp_path):
    write_pairs(tmp_path, [stripes([0, 1], (96, 128))] * 13)
    for n in range(13):
        part = np.array(scene(0))
        part[40:43, 8 + 9 * (n % 12) : 16 + 9 * (n % 12)] = 0  # a flaw, which the first and the last image share
        save(tmp_path / f"images/{n}.png", part // 2 + photo(n, (96, 128)) // 128)
    dataset = read(tmp_path)
    assert dataset.near_duplicates == [["images/0.png", "images/12.png"]] and "fixed camera" in dataset.warnings[0]


def test_an_image_that_the_users_splits_share_leaves_training(tmp_path):
    for split, first in (("train", 0), ("val", 10), ("test", 3)):
        write_pairs(tmp_path / split, [MASK] * 4, first=first)
    dataset = read(tmp_path)
    assert dataset.split_sizes == {"train": 3, "val": 4, "test": 4, "left out": 1}
    assert "train/images/3.png" in dataset.warnings[0]


def test_folds_validate_on_every_image_but_the_test_split(tmp_path):
    dataset = read(write_pairs(tmp_path, [MASK] * 20))
    folds, pool = dataset.folds(4), sorted(dataset.indices("train") + dataset.indices("val"))
    assert sorted(index for _, val in folds for index in val) == pool
    assert all(sorted(train + val) == pool for train, val in folds)


def test_files_are_read_again_only_when_edited(tmp_path, monkeypatch):
    before = read(write_pairs(tmp_path, [MASK] * 4)).fingerprint
    examined, examine = [], survey.examine
    monkeypatch.setattr(survey, "examine", lambda pair, *rest: examined.append(pair.name) or examine(pair, *rest))
    assert read(tmp_path).fingerprint == before and not examined
    stat = (mask := tmp_path / "masks/2.png").stat()
    save(mask, stripes([1, 0]))
    os.utime(mask, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert read(tmp_path).fingerprint != before and examined == ["images/2.png"]


def test_the_cache_keeps_aspect_ratio_and_notices_damage(tmp_path):
    dataset = read(write_pairs(tmp_path / "data", [stripes([0, 1], (40, 20))] * 5), size="20x32")
    cache = Cache.of(dataset, tmp_path / "cache")
    cache.build(dataset, SEMANTIC.encode)
    assert cache.open()[1][0, 0].tolist() == [0] * 5 + [1] * 5 + [VOID] * 22 and cache.is_intact()
    time.sleep(0.02)  # file times are coarser than this test is quick
    with (cache.folder / "images.bin").open("r+b") as file:
        file.write(b"oops")
    assert not cache.is_intact()


def test_crops_hold_every_pixel_once_at_its_own_scale(tmp_path):
    dataset = read(write_pairs(tmp_path / "data", [stripes([0, 1], (50, 70))] * 4), size="32x32", crop=True)
    cache = Cache.of(dataset, tmp_path / "cache")
    cache.build(dataset, SEMANTIC.encode)
    (sample, rows), (pixels, labels) = next(iter(cache.rows.items())), cache.open()
    assert len(rows) == 6 and (labels[rows] != VOID).sum() == 50 * 70
    np.testing.assert_array_equal(pixels[rows[0]], np.asarray(Image.open(dataset.samples[sample].pair.image))[:32, :32])
