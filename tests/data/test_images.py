"""Images of any format, depth and band count are read whole, and scaled by the training images."""

import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support import labels_of, photo, read, save, save_tiff, splits_of, squares, stripes, write_pairs

from bench.core.errors import InputError
from bench.core.spec import GREY_MEAN
from bench.data.images import photos
from bench.data.images.pixels import read_picture, read_pixels
from bench.data.images.source import ImageSource, as_levels

MASK = stripes([0, 1])


def seen(file, bands=None):
    return read_pixels(ImageSource(file), lambda shape: shape, bands)[0]


def stored(file, page=None):
    return as_levels(ImageSource(file, page).decode()[0]).values


def noise(seed, bands, low=0, high=4096, dtype=np.uint16, shape=(24, 32)):
    return np.random.default_rng(seed).uniform(low, high, (*shape, bands)).astype(dtype)


def write_images(root, image, count=8, **options):
    for n in range(count):
        save_tiff(
            root / f"images/{n}.tif", image(n), **{"photometric": "minisblack", "planarconfig": "contig"} | options
        )
        save(root / f"masks/{n}.png", MASK)
    return root


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.jpg", "CMYK"),
        ("a.jpg", "L"),
        ("a.png", "RGBA"),
        ("a.png", "LA"),
        ("a.gif", "P"),
        ("a.bmp", "RGB"),
        ("a.avif", "RGB"),
        *(("a.tif", mode) for mode in ("L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr")),
    ],
)
def test_every_mode_gives_the_same_picture(tmp_path, name, mode):
    grey = stripes([20, 120, 240, 60])
    save(tmp_path / name, Image.fromarray(grey).convert(mode), **{"a.avif": {"quality": 100}}.get(name, {}))
    np.testing.assert_allclose(seen(tmp_path / name), np.dstack([grey] * 3), atol=3)


def test_exif_rotation_is_applied(tmp_path):
    write_pairs(tmp_path, [stripes([0, 1], (200, 300))] * 3)
    upright, exif = Image.fromarray(stripes([0, 255], (200, 300))), Image.Exif()
    exif[274] = 6
    (tmp_path / "images/0.png").unlink()
    save(tmp_path / "images/0.jpg", upright.transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert {sample.shape for sample in read(tmp_path).samples} == {(200, 300)}
    pixels = read_picture(ImageSource(tmp_path / "images/0.jpg"), (20, 30), None)
    assert pixels[5, [2, -2], 0].tolist() == [0, 255]


def test_an_image_over_the_limit_is_refused_from_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(photos, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(InputError, match="over the limit of 100 pixels"):
        read(write_pairs(tmp_path, [MASK] * 3))


def test_pillows_own_limit_is_left_alone():
    code = "from PIL import Image as i; a = i.MAX_IMAGE_PIXELS; import bench.data.survey; exit(i.MAX_IMAGE_PIXELS != a)"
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
    np.testing.assert_array_equal(seen(file), expected)
    np.testing.assert_array_equal(photos.read_photo(file)[0], expected)
    with pytest.raises(Image.DecompressionBombError):
        Image.open(file)


def test_an_image_far_past_both_limits_is_refused_and_pillows_is_put_back(tmp_path, monkeypatch):
    save(tmp_path / "a.webp", photo(0))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    monkeypatch.setattr(photos, "MAX_IMAGE_PIXELS", 200)
    with pytest.raises(ValueError, match="over the limit of 200 pixels"):
        seen(tmp_path / "a.webp")
    assert Image.MAX_IMAGE_PIXELS == 100


WRITERS = {
    "interleaved": lambda file, a: tifffile.imwrite(file, a, photometric="minisblack", planarconfig="contig"),
    "planar LZW": lambda file, a: tifffile.imwrite(
        file, a.transpose(2, 0, 1), photometric="minisblack", planarconfig="separate", compression="lzw"
    ),
    "tiled big-endian zstd": lambda file, a: tifffile.imwrite(
        file, a, photometric="minisblack", planarconfig="contig", tile=(16, 16), compression="zstd", byteorder=">"
    ),
    "a page for each band": lambda file, a: tifffile.imwrite(file, a.transpose(2, 0, 1), photometric="minisblack"),
    "no options": lambda file, a: tifffile.imwrite(file, a),
    "OME": lambda file, a: tifffile.imwrite(file, a.transpose(2, 0, 1), ome=True, metadata={"axes": "CYX"}),
    "array": lambda file, a: np.save(file.with_suffix(""), a) or file.with_suffix(".npy").rename(file),
    "array, bands first": lambda file, a: (
        np.save(file.with_suffix(""), a.transpose(2, 0, 1)) or file.with_suffix(".npy").rename(file)
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(("bands", "dtype"), [(2, np.float32), (6, np.uint8), (7, np.int16), (5, np.float64)])
def test_every_value_of_every_band_is_read(tmp_path, writer, bands, dtype):
    values = noise(0, bands, 0 if dtype == np.uint8 else -200, 250, dtype)
    WRITERS[writer](tmp_path / "a.tif", values)
    np.testing.assert_array_equal(stored(tmp_path / "a.tif"), values)


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_a_16_bit_png_keeps_its_low_bytes(tmp_path, bands):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(noise(0, bands)))
    np.testing.assert_array_equal(stored(tmp_path / "a.png"), noise(0, bands))


def test_overviews_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for step in (1, 2, 4):
            tiff.write(noise(0, 3)[::step, ::step], photometric="rgb", subfiletype=int(step > 1), metadata=None)
    np.testing.assert_array_equal(stored(tmp_path / "a.tif"), noise(0, 3))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_pillow_turns_a_png(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    save(tmp_path / "a.png", photo(0), exif=exif)
    save_tiff(tmp_path / "a.tif", photo(0), extratags=[(274, "H", 1, orientation)])
    np.testing.assert_array_equal(seen(tmp_path / "a.tif"), ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 4096, np.uint16), (-35, -5, np.float32), (0, 1e-3, np.float32), (-900, 300, np.int16)],
)
def test_any_range_gets_full_contrast(tmp_path, low, high, dtype):
    dataset = read(write_images(tmp_path, lambda n: noise(n, 2, low, high, dtype)))
    pixels = seen(tmp_path / "images/0.tif", dataset.bands).astype(float)
    expected = 255 * ((noise(0, 2, low, high, dtype) - low) / (high - low) - 0.02) / 0.96
    np.testing.assert_allclose(pixels, expected, atol=5)
    assert len(np.unique(pixels)) > 512


@pytest.mark.parametrize("fault", [23000, np.nan, np.inf, -9999, -3.4e38])
@pytest.mark.parametrize("rows", [1, 10])
def test_outliers_and_fill_values_leave_the_rest_alone(tmp_path, fault, rows):
    def image(n):
        values = noise(n, 2, 0, 100, np.float32)
        values[:rows, : 1 if rows == 1 else None] = fault
        return values

    pixels = seen(tmp_path / "images/0.tif", read(write_images(tmp_path, image)).bands).astype(float)
    np.testing.assert_allclose(pixels[10:], 2.66 * image(0)[10:] - 5, atol=7)
    assert (pixels >= -255).all() and (pixels <= 510).all()


def test_rare_bright_objects_still_differ_from_each_other(tmp_path):
    def image(n):
        values = noise(n, 2, 100, 150)
        values[0, :3, 0] = [200, 300, 500]
        return values

    row = seen(tmp_path / "images/0.tif", read(write_images(tmp_path, image)).bands)[0, :3, 0]
    assert (np.diff([255, *row]) > 20).all()


def test_a_geotiffs_no_data_value_is_neutral(tmp_path):
    def image(n):
        return np.where(MASK[..., None], noise(n, 4, 1000, 2000), 1500).astype(np.uint16)

    dataset = read(write_images(tmp_path, image, extratags=[(42113, "s", 0, "1500")]))
    assert (
        dataset.bands.no_data == 1500 and (seen(tmp_path / "images/0.tif", dataset.bands)[MASK == 0] == GREY_MEAN).all()
    )


def test_only_training_images_set_the_scale(tmp_path):
    for split, gain in (("train", 1), ("val", 5), ("test", 10)):
        write_images(tmp_path / split, lambda n, gain=gain: noise(n + 10 * gain, 2, 0, 1000 * gain), 4)
    assert read(tmp_path).bands.high == pytest.approx([980, 980], abs=20)


@pytest.mark.parametrize(("is_data", "bands"), [(True, 4), (False, 3)])
def test_a_fourth_band_called_alpha_counts_if_it_holds_data(tmp_path, is_data, bands):
    def image(n):
        return np.dstack([photo(n), photo(n + 50)[..., 0] if is_data else 255 * MASK])

    assert read(write_images(tmp_path, image, photometric="rgb", extrasamples=["unassalpha"])).band_count == bands


def test_bands_can_be_picked_in_any_order(tmp_path):
    write_images(tmp_path, lambda n: noise(n, 6))
    everything, picked = (seen(tmp_path / "images/0.tif", read(tmp_path, bands=b).bands) for b in ([], "6, 2"))
    np.testing.assert_array_equal(picked, everything[..., [5, 1]])
    with pytest.raises(InputError, match="band 7, but the images have 6"):
        read(tmp_path, bands=[7])


def test_an_image_with_other_bands_is_named(tmp_path):
    write_images(tmp_path, lambda n: noise(n, 5 if n == 3 else 6))
    with pytest.raises(InputError, match=r"3\.tif: it has 5 bands, but most images have 6"):
        read(tmp_path)


def test_too_many_bands_and_damaged_arrays_are_named(tmp_path):
    write_images(tmp_path, lambda n: noise(n, 257 if n == 0 else 2), compression="zlib")
    (cut := tmp_path / "images/1.tif").write_bytes(cut.read_bytes()[:600])
    (tmp_path / "images/2.tif").unlink()
    np.save(tmp_path / "images/2.npy", np.array([{"a": 1}]))
    with pytest.raises(InputError, match=r"(?s)3 problems.*257 bands, over the limit of 256.*1\.tif.*2\.npy"):
        read(tmp_path)


STACK_WRITERS = {
    "tifffile": lambda file, a: save_tiff(file, a, photometric="minisblack"),
    "ImageJ": lambda file, a: save_tiff(file, a, imagej=True, metadata={"axes": "ZYX"}),
    "Pillow": lambda file, a: save(file, a[0], save_all=True, append_images=list(map(Image.fromarray, a[1:]))),
    "page by page": lambda file, a: [save_tiff(file, page, append=True) for page in a],
}


@pytest.mark.parametrize("writer", STACK_WRITERS)
def test_the_pages_of_a_stack_are_samples_of_one_split(tmp_path, writer):
    for stack in range(6):
        STACK_WRITERS[writer](
            tmp_path / f"images/{stack}.tif", np.stack([photo(5 * stack + k)[..., 0] for k in range(5)])
        )
        STACK_WRITERS[writer](tmp_path / f"masks/{stack}.tif", np.stack([squares([255], k) for k in range(5)]))
    dataset = read(tmp_path)
    assert len(dataset.samples) == 30 and len({(name[:12], split) for name, split in splits_of(dataset).items()}) == 6
    sample = next(sample for sample in dataset.samples if sample.pair.title == "images/1.tif, page 3")
    np.testing.assert_array_equal(read_picture(sample.pair.image, None, None)[..., 0], photo(7)[..., 0])
    np.testing.assert_array_equal(dataset.reader.read(sample.pair, sample.shape), squares([1], 2))


@pytest.mark.parametrize("pages", [3, 4])
def test_a_short_stack_that_was_saved_as_colour_planes_is_refused(tmp_path, pages):
    for folder, page in (("images", photo(0)[..., 0]), ("masks", MASK)):
        save_tiff(tmp_path / folder / "a.tif", np.stack([page] * pages), photometric="rgb", planarconfig="separate")
    with pytest.raises(InputError, match="may be stacks that were saved as colour planes"):
        read(tmp_path)


def test_a_stack_needs_as_many_masks_as_pages(tmp_path):
    save_tiff(tmp_path / "images/a.tif", np.stack([photo(0)[..., 0]] * 6))
    save_tiff(tmp_path / "masks/a.tif", np.stack([MASK] * 5))
    with pytest.raises(InputError, match="has 6 pages, and they have 5"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("image", "mask", "tags"),
    [
        ("images/s{n}_{tag}.tif", "masks/s{n}.png", ["B2", "B8", "B8A", "B11"]),
        ("images/s{n}/{tag}.tif", "labels/s{n}.png", ["VH", "VV"]),
        ("s{n}/{tag}.tif", "s{n}/mask.png", ["band1", "band2"]),
        ("train_{tag}/{tag}_patch_{n}.tif", "train_gt/gt_patch_{n}.png", ["red", "green", "blue", "nir"]),
    ],
)
def test_a_file_for_each_band(tmp_path, image, mask, tags):
    for n in range(5):
        save(tmp_path / mask.format(n=n), squares([1], n))
        for band, tag in enumerate(tags):
            save_tiff(tmp_path / image.format(n=n, tag=tag), noise(n, len(tags))[..., band])
    dataset = read(tmp_path)
    sample = next(s for s in dataset.samples if s.pair.name == image.format(n=3, tag=tags[0]))
    assert len(dataset.samples) == 5
    np.testing.assert_array_equal(sample.pair.image.decode()[0].values, noise(3, len(tags)))
    np.testing.assert_array_equal(dataset.reader.read(sample.pair, sample.shape), squares([1], 3))


def test_files_that_only_sound_like_bands_stay_images(tmp_path):
    for n, name in enumerate(f"car{k}_{colour}" for k in range(3) for colour in ("red", "blue")):
        save(tmp_path / f"images/{name}.png", photo(n))
        save(tmp_path / f"masks/{name}.png", MASK)
    assert len((dataset := read(tmp_path)).samples) == 6 and labels_of(dataset, "car0_red").any()
