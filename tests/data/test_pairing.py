"""Which mask belongs to which image, and what is said when that cannot be known."""

import re

import numpy as np
import pytest
from support import labels_of, photo, pixels_by_class, read, save, splits_of, squares, stripes, write_pairs, write_text

from bench.core.errors import InputError
from bench.core.spec import VOID

AREA = 24 * 32
FIELD_OF_VIEW = np.uint8(255) * (np.hypot(*np.mgrid[-12:12, -16:16]) < 13)


def write(root, image, masks, count=6):
    """`masks` gives each path its pixels, by the pair's number."""
    for n in range(count):
        save(root / image.format(n=n), photo(n))
        for path, pixels in masks.items():
            if (mask := pixels(n)) is not None:
                save(root / path.format(n=n, other=f"{7919 * (n + 3) * len(path):x}"), mask)
    return root


def first(n):
    return squares([255], n)


def second(n):
    return squares([0, 255], n)


def following(advice, root):
    """The dataset, read with the first setting that a refusal suggests."""
    key, value = re.search(r"--set '?data\.(\w+)=([^' ]+)", str(advice.value)).groups()
    return read(root, **{key: value})


def test_a_field_of_view_is_not_taken_for_the_labels(tmp_path):
    masks = {
        "training/1st_manual/{n:02}_manual1.gif": first,
        "training/mask/{n:02}_training_mask.gif": lambda n: FIELD_OF_VIEW,
    }
    write(tmp_path, "training/images/{n:02}_training.tif", masks)
    save(tmp_path / "test/images/9_test.tif", photo(9))
    save(tmp_path / "test/mask/9_test_mask.gif", FIELD_OF_VIEW)
    for dataset in (read(tmp_path), read(tmp_path, masks="1st_manual")):
        assert pixels_by_class(dataset)["foreground"] == 6 * 16
    assert "data.region=mask" in " ".join(read(tmp_path).notes)
    inside = read(tmp_path, region="mask")
    np.testing.assert_array_equal(labels_of(inside, "03_training"), np.where(FIELD_OF_VIEW, first(3) > 0, VOID))
    assert pixels_by_class(inside)[None] == 6 * (FIELD_OF_VIEW == 0).sum()


def test_a_field_of_view_beside_a_folder_of_another_name_is_refused(tmp_path):
    write(tmp_path, "images/{n}.png", {"vessels/{n}.png": first, "mask/{n}.png": lambda n: FIELD_OF_VIEW})
    with pytest.raises(InputError, match="vessels, and mask") as refusal:
        read(tmp_path)
    assert pixels_by_class(following(refusal, tmp_path))["foreground"] == 6 * 16


@pytest.mark.parametrize("folder", ["masks/{}", "ManualMask/{}Mask"])
def test_a_masks_folder_names_its_class_even_if_each_image_has_one(tmp_path, folder):
    masks = {
        f"{folder.format(name)}/{{n}}.png": lambda n, k=k: first(n) if n % 2 == k else None
        for k, name in enumerate(("Left", "Right"))
    }
    assert pixels_by_class(read(write(tmp_path, "images/{n}.png", masks))) == {
        "background": 6 * (AREA - 16),
        "Left": 48,
        "Right": 48,
    }


def test_an_array_beside_its_image_is_its_mask_only_if_nothing_else_is(tmp_path):
    for n in range(4):
        np.save(write(tmp_path, "{n}.jpg", {}, 4) / f"{n}.npy", squares([1, 2], n))
    assert len(read(tmp_path).reader.encoding.names) == 3
    assert len(read(write(tmp_path, "{n}.jpg", {"{n}_mask.png": first}, 4)).reader.encoding.names) == 2


def test_slices_along_the_last_axis_are_not_taken_for_classes(tmp_path):
    np.save(write(tmp_path, "{n}.jpg", {}, 1) / "0_mask.npy", np.dstack([first(0)] * 8))
    with pytest.raises(InputError, match="If they are slices"):
        read(tmp_path)


def test_a_manifest_may_leave_out_the_folders(tmp_path):
    rows = "".join(f"{n}.png,{n}.png,{n // 2}\n" for n in range(8))
    write_text(write_pairs(tmp_path, [stripes([0, 1])] * 8) / "manifest.csv", "image,mask,group\n" + rows)
    assert len({sample.group for sample in read(tmp_path).samples}) == 4


def test_one_region_can_serve_all_images(tmp_path):
    save(write_pairs(tmp_path, [stripes([0, 1])] * 4) / "lens.png", FIELD_OF_VIEW)
    assert pixels_by_class(read(tmp_path, region="lens.png"))[None] == 4 * (FIELD_OF_VIEW == 0).sum()
    with pytest.raises(InputError, match="no file or folder of masks called 'fov'"):
        read(tmp_path, region="fov")


@pytest.mark.parametrize(
    "paths",
    [
        ("1st_manual/{n}_manual1.png", "2nd_manual/{n}_manual2.png"),
        ("masks/anna/{n}.png", "masks/ben/{n}.png"),
        ("masks/{n}_1stHO.png", "masks/{n}_2ndHO.png"),
        ("masks/{n}.png", "masks/{n}_color.png"),
    ],
)
def test_rival_masks_are_listed_and_the_advice_works(tmp_path, paths):
    write(tmp_path, "images/{n}.jpg", {paths[0]: first, paths[1]: lambda n: first(n) // 2})
    with pytest.raises(InputError, match="Several") as refusal:
        read(tmp_path)
    assert all(re.split(r"/?{n}", path)[0] in str(refusal.value) for path in paths)
    assert list(pixels_by_class(following(refusal, tmp_path)).values()) == [6 * (AREA - 16), 6 * 16]


@pytest.mark.parametrize(
    ("image", "paths"),
    [
        ("c{n}/images/c{n}.png", ("c{n}/masks/{other}.png", "c{n}/masks/x{other}.png")),
        ("benign/b ({n}).png", ("benign/b ({n})_mask.png", "benign/b ({n})_mask_1.png")),
        ("images/im{n}.png", ("masks/im{n}/0.png", "masks/im{n}/1.png")),
        ("images/{n}.png", ("masks/{n}_obj1.png", "masks/{n}_obj2.png")),
    ],
)
def test_a_file_for_each_object(tmp_path, image, paths):
    dataset = read(write(tmp_path, image, {paths[0]: first, paths[1]: lambda n: second(n) if n % 2 else None}))
    assert pixels_by_class(dataset) == {"background": 6 * AREA - 9 * 16, "foreground": 9 * 16} and dataset.objects == 9


def test_a_smaller_class_lies_on_top_of_the_one_around_it(tmp_path):
    masks = {"masks/cup/{n}.png": first, "masks/disc/{n}.png": lambda n: np.full((24, 32), 1, np.uint8)}
    assert pixels_by_class(read(write(tmp_path, "images/{n}.png", masks))) == {
        "background": 0,
        "cup": 96,
        "disc": 6 * AREA - 96,
    }


def test_a_copy_of_the_mask_folder_is_no_rival(tmp_path):
    write(tmp_path, "images/{n}.png", {"annotations/trimaps/{n}.png": first, "trimaps/{n}.png": first})
    assert pixels_by_class(read(tmp_path))["foreground"] == 6 * 16


def test_good_images_have_empty_masks(tmp_path):
    write(tmp_path, "test/dent/{n}.png", {"ground_truth/dent/{n}_mask.png": first})
    for n in range(5):
        save(tmp_path / f"train/good/{n}.png", photo(20 + n))
    assert pixels_by_class(read(tmp_path)) == {"background": 11 * AREA - 96, "foreground": 96}


def test_figures_previews_and_augmented_copies_are_counted_but_not_used(tmp_path):
    write(tmp_path, "train/image/{n}.png", {"train/label/{n}.png": first, "train/label_overlay/{n}.png": photo})
    write(tmp_path, "train/aug/image_{n}_77.png", {"train/aug/mask_{n}_77.png": first})
    dataset = read(tmp_path)
    assert len(dataset.samples) == 6 and "Not used: 18 image files (12 in train/aug, 6 in" in " ".join(dataset.notes)
    write(tmp_path / "tiles", "Imgs/{n}.jpg", {"Imgs/{n}.png": first})
    write(tmp_path / "tiles", "figure.jpg", {"figure.png": photo}, count=1)
    assert len(read(tmp_path / "tiles").samples) == 6


@pytest.mark.parametrize(
    ("image", "mask", "settings"),
    [
        ("a/left{n}.png", "b/truth-{n:03}-v2.png", {"images": "a", "masks": "b"}),
        ("a/{n}.png", "a/b/{n}.png", {"images": "a", "masks": "a/b"}),
        ("b/a/{n}.png", "b/{n}.png", {"images": "b/a", "masks": "b"}),
        ("masks/{n}.png", "images/{n}.png", {"images": "masks", "masks": "images"}),
        ("s{n}/x/ct.png", "s{n}/y/out.png", {"images": "x", "masks": "y"}),
        ("all/{n}.tif", "all/{n}_x.tif", {"images": "all", "masks": "all"}),
        ("{n}a.tif", "{n}b.tif", {"images": "*a.tif", "masks": "*b.tif"}),
        ("{n}.png", "out/{n}.png", {"images": ".", "masks": ".\\out\\"}),
    ],
)
def test_stating_both_places_suffices(tmp_path, image, mask, settings):
    dataset = read(write(tmp_path, image, {mask: first}), **settings)
    assert {s.pair.name: s.pair.label.file for s in dataset.samples} == {
        image.format(n=n): tmp_path / mask.format(n=n) for n in range(6)
    }


@pytest.mark.parametrize(
    ("image", "mask"),
    [("images/b7.png", "masks/c7.png"), ("images/x/1.png", "masks/y/1.png"), ("images/1_1.png", "masks/1_2.png")],
)
def test_leftovers_are_never_paired_by_a_guess_nor_offered_for_skipping(tmp_path, image, mask):
    write(
        tmp_path,
        "images/z/{n}.png" if "x" in image else "images/{n}.png",
        {"masks/z/{n}.png" if "x" in image else "masks/{n}.png": first},
    )
    save(tmp_path / image, photo(50))
    save(tmp_path / mask, first(0))
    with pytest.raises(InputError, match=f"such as {image} and masks such as {mask}") as refusal:
        read(tmp_path)
    assert "skip" not in str(refusal.value).replace(str(tmp_path), "")


def test_names_that_share_nothing_are_shown(tmp_path):
    with pytest.raises(InputError, match=r"images/0\.png and masks/\w+\.png.*manifest\.csv"):
        read(write(tmp_path, "images/{n}.png", {"masks/{other}.png": first}))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("via.json", {"0.jpg9": {"regions": [{"shape_attributes": {}}]}}, "VIA.*export as COCO"),
        ("ann/0.jpg.json", {"objects": [{"classTitle": "a"}]}, "Supervisely.*export as masks"),
        ("annotations.xml", "<annotations><image/></annotations>", "CVAT XML.*Segmentation mask 1.1"),
        ("Annotations/0.xml", "<annotation><bndbox/></annotation>", "boxes only"),
        ("0.json", {"shapes": [{"label": "a", "shape_type": "rectangle", "points": [[1, 1], [5, 5]]}]}, "boxes only"),
        ("labels/0.nii.gz", "", "NIfTI.*TIFF stack"),
        ("scans/0.DCM", "", "DICOM"),
    ],
)
def test_an_unread_format_is_named(tmp_path, file, content, message):
    write_text(write(tmp_path, "{n}.jpg", {"AnnotationsVisualization/{n}.jpg": photo}) / file, content)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_a_manifest_expresses_bands_classes_splits_and_groups(tmp_path):
    write(tmp_path / "elsewhere", "p{n}.png", {"q{n}.png": photo, "r{n}.png": first, "s{n}.png": second})
    rows = ["Our scans", "", "Group;Image;Mask;Class;Split"]
    for n in range(6):
        for mask, name in (("r", "liver"), ("s", "kidney")):
            files = f"../elsewhere/p{n}.png + ../elsewhere/q{n}.png;..\\elsewhere\\{mask}{n}.png"
            rows += [f"g{n // 2};{files};{name};{'Test' if n > 3 else ''}", ";;;;"]
    write_text(tmp_path / "data/manifest.csv", "\n".join(rows))
    dataset = read(tmp_path / "data")
    assert (
        pixels_by_class(dataset) == {"background": 6 * (AREA - 32), "kidney": 96, "liver": 96}
        and dataset.band_count == 6
    )
    splits = [splits_of(dataset)[f"../elsewhere/p{n}.png"] for n in range(6)]
    assert splits[::2] == splits[1::2] and splits[4:] == ["test"] * 2


@pytest.mark.parametrize(
    ("row", "message"),
    [("a.png,masks/0.png,", r"a\.png: listed in"), ("images/0.png,masks/0.png,x", "split 'x'"), ("", "a row under it")],
)
def test_a_manifests_mistakes_are_named(tmp_path, row, message):
    write_text(write_pairs(tmp_path, [stripes([0, 1])] * 3) / "manifest.csv", f"image,mask,split\n{row}\n")
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def write_coco(root, outline, category="a", **entry):
    images = [{"id": n, "file_name": f"{n}.png", "height": 24, "width": 32} | entry for n in range(4)]
    annotations = [{"id": 70 + n, "image_id": n, "category_id": 1, "segmentation": outline} for n in range(4)]
    categories = [{"id": 0, "name": "_background_"}, {"id": 1, "name": category}]
    write_text(
        write(root, "{n}.png", {}, 4) / "x.json",
        {"images": images, "annotations": annotations, "categories": categories},
    )
    return root


SQUARE = [[2, 2], [12, 2], [12, 12], [2, 12]]
FLAT = [number for point in SQUARE for number in point]


@pytest.mark.parametrize("outline", [[FLAT], FLAT, SQUARE, [SQUARE], [FLAT, [1, 1, 2, 2]]])
def test_a_coco_polygon_in_any_spelling(tmp_path, outline):
    dataset = read(write_coco(tmp_path, outline, height=24.0))
    assert pixels_by_class(dataset) == {"background": 4 * (AREA - 100), "a": 400} and dataset.objects == 4


@pytest.mark.parametrize(
    ("outline", "entry", "message"),
    [
        ({"size": [24, 32], "counts": [5, 10]}, {}, "annotation 70: its runs cover 15 pixels"),
        ({"size": [24, 32], "counts": "5:"}, {}, "annotation 70: its runs cover 15 pixels"),
        ({"size": [24, 32], "counts": [900, -132]}, {}, "annotation 70: its runs"),
        ({"size": [32, 24], "counts": [768]}, {}, "annotation 70: they are for an image of 32×24"),
        ([[2, 2, 1e9, 2, 20, 20]], {}, "annotation 70: it has a point far outside"),
        ([[2, 2, float("nan"), 2, 20, 20]], {}, "annotation 70: it has a point"),
        ([[2, 2, 9, 2, 20, 20, 5]], {}, "annotation 70: its points are not pairs"),
        ("round", {}, "annotation 70 is neither"),
        ([FLAT], {"height": 60000, "width": 60000}, "60000×60000, but it is 24×32"),
    ],
)
def test_bad_coco_shapes_are_named_before_they_are_drawn(tmp_path, outline, entry, message):
    with pytest.raises(InputError, match=message):
        read(write_coco(tmp_path, outline, **entry))


@pytest.mark.parametrize(
    ("points", "more", "message"),
    [
        (SQUARE, {"imageWidth": 10**6}, "1000000, but it is 24×32"),
        ([*SQUARE, [1e12, 0]], {}, "shape 1, 'a': it has a point"),
    ],
)
def test_bad_labelme_shapes_are_named_before_they_are_drawn(tmp_path, points, more, message):
    write_text(write(tmp_path, "{n}.png", {}, 1) / "0.json", {"shapes": [{"label": "a", "points": points}], **more})
    with pytest.raises(InputError, match=message):
        read(tmp_path)


@pytest.mark.parametrize(
    ("setting", "pairs", "note"),
    [("", 6, "background alone"), ("skip_if_label_file_missing: true", 4, "Skipped, as data.yaml says")],
)
def test_yolo_images_without_a_label_file(tmp_path, setting, pairs, note):
    write_text(
        write(tmp_path, "images/{n}.jpg", {}) / "data.yaml",
        f"train: images\nval: images\nnames: {{1: a, 7: b}}\n{setting}",
    )
    for n in range(4):
        write_text(tmp_path / f"labels/{n}.txt", "7 0 0 0.5 0 0.5 0.5 0 0.5")
    dataset = read(tmp_path)
    assert pixels_by_class(dataset) == {"a": 0, "b": AREA, "background": (pairs - 1) * AREA}
    assert f"{note}: 2 images without a label file" in " ".join(dataset.notes)


def test_nnunets_ignore_label_is_void_and_its_channels_are_bands(tmp_path):
    channels = {
        "imagesTr/c_{n:03}_0001.png": lambda n: photo(n + 9)[..., 0],
        "labelsTr/c_{n:03}.png": lambda n: squares([1, 2], n),
    }
    write(tmp_path, "imagesTr/c_{n:03}_0000.png", channels)
    write_text(tmp_path / "dataset.json", {"labels": {"background": 0, "a": 1, "ignore": 2}})
    dataset = read(tmp_path)
    assert pixels_by_class(dataset) == {"background": 6 * (AREA - 32), "a": 96, None: 96} and dataset.band_count == 4


@pytest.mark.parametrize("order", "FC")
@pytest.mark.parametrize("shape", [(24, 32), (30, 30)])
def test_run_lengths_go_the_way_that_fits_the_images(tmp_path, order, shape):
    rows = ["id,rle"]
    for n in range(6):
        mask = squares([1, 1], n, shape)
        save(tmp_path / f"train/{n}.png", photo(n, shape) // 4 + 150 * mask[..., None])
        rows.append(f"{n}," + " ".join(f"{start + 1} 1" for start in np.flatnonzero(mask.ravel(order))))
    write_text(tmp_path / "train.csv", "\n".join(rows))
    np.testing.assert_array_equal(labels_of(read(tmp_path)), squares([1, 1], 0, shape))
    write_text(tmp_path / "train.csv", "\n".join([*rows, "0,5000 2"]))
    with pytest.raises(InputError, match="its runs span 5000 to 5001"):
        read(tmp_path)
