"""Bad files, `check` and the cache."""

import json
import os
import shutil
import time

import numpy as np
from PIL import Image
from support import SEMANTIC, photo, read, save, segbench, stripes, without_torch, write_pairs

import bench
from bench.core.spec import VOID
from bench.data import survey
from bench.data.cache import Cache

MASK = stripes([0, 1])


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
    np.testing.assert_array_equal(
        pixels[rows[0]], np.asarray(Image.open(dataset.samples[sample].pair.image.file))[:32, :32]
    )


def test_a_panorama_is_cut_into_tiles_instead_of_squeezed(tmp_path):
    masks = [stripes([0, 1], (32, 1024 if n == 0 else 32)) for n in range(8)]
    for split, first in (("val", 20), ("test", 30)):
        write_pairs(tmp_path / "data" / split, masks[1:3], first=first)
    dataset = read(write_pairs(tmp_path / "data/train", masks).parent)
    cache = Cache.of(dataset, tmp_path / "cache")
    cache.build(dataset, SEMANTIC.encode)
    rows = max(cache.rows.values(), key=len)
    np.testing.assert_array_equal(np.hstack(list(cache.open().images[rows])), photo(0, (32, 1024)))
    assert "train/images/0.png" in dataset.notes[-1]
