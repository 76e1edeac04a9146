import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageFilter
from support import labels_of, palette_image, photo, pixels_by_class, read, save, squares, stripes, write_pairs

from bench.core.errors import InputError
from bench.core.spec import VOID
from bench.data.images.geometry import resize_labels
from bench.tasks.semantic.painting import to_image

RED, GREEN, BLUE, BLACK = (128, 0, 0), (0, 128, 0), (0, 0, 200), (0, 0, 0)


def classes_and_row(root, **settings):
    dataset = read(root, **settings)
    row = labels_of(dataset)[0]
    return dataset.reader.encoding.names, row[np.r_[True, row[1:] != row[:-1]]].tolist()


@pytest.mark.parametrize(
    ("values", "dtype", "names", "row"),
    [
        ([0, 255], np.uint8, ["background", "foreground"], [0, 1]),
        ([0, 1], np.uint8, ["background", "foreground"], [0, 1]),
        ([0, 1], bool, ["background", "foreground"], [0, 1]),
        ([0, 1, 2, 255], np.uint8, ["0", "1", "2"], [0, 1, 2, VOID]),
        ([0, 1, 255], np.uint8, ["0", "1"], [0, 1, VOID]),
        ([0, 128, 255], np.uint8, ["0", "128", "255"], [0, 1, 2]),
        ([0, 100, 255], np.uint8, ["0", "100", "255"], [0, 1, 2]),
        ([0, 15, 255], np.uint8, ["0", "15"], [0, 1, VOID]),
        ([40, 7, 90], np.uint8, ["7", "40", "90"], [1, 0, 2]),
        ([0, 255, 300, 4000], np.uint16, ["0", "255", "300", "4000"], [0, 1, 2, 3]),
        ([(1, 1, 1), (3, 3, 3), (255, 255, 255)], np.uint8, ["1", "3"], [0, 1, VOID]),
        ([(255, 160, 1), (255, 159, 0)], np.uint8, ["255,159,0", "255,160,1"], [1, 0]),
        ([(9, 9, 9, 0), (*RED, 255)], np.uint8, ["0,0,0", "128,0,0"], [0, 1]),
        ([(0, 0, 0, 0), (0, 0, 0, 255)], np.uint8, ["0,0,0", "transparent"], [1, 0]),
        ([BLACK, RED, (224, 224, 192)], np.uint8, ["0,0,0", "128,0,0"], [0, 1, VOID]),
    ],
)
def test_how_values_are_read(tmp_path, values, dtype, names, row):
    assert classes_and_row(write_pairs(tmp_path, [stripes(values, dtype=dtype)] * 3)) == (names, row)


def test_check_says_how_it_read_a_binary_mask(tmp_path):
    assert "only 0 and 255: two classes" in " ".join(read(write_pairs(tmp_path, [stripes([0, 255])] * 3)).notes)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_palette_indices_are_the_labels(tmp_path, bits):
    write_pairs(tmp_path, [palette_image(stripes([0, 1, 2]), [BLACK, RED, GREEN])] * 3, bits=bits)
    assert classes_and_row(tmp_path) == (["0", "1", "2"], [0, 1, 2])


def test_palettes_that_differ_are_read_by_colour(tmp_path):
    orders = ([RED, BLUE], [BLUE, RED], [GREEN, RED])
    dataset = read(write_pairs(tmp_path, [palette_image(stripes([0, 1]), colours) for colours in orders]))
    assert [labels_of(dataset, stem)[0, [0, -1]].tolist() for stem in "012"] == [[2, 0], [0, 2], [1, 2]]


def test_a_halved_mask_holds_only_its_own_values():
    assert set(resize_labels(stripes([0, 10] * 5), (12, 16)).flat) == {0, 10}


@pytest.mark.parametrize("values", [[0, 255], [0, 128, 255], [BLACK, (255, 0, 0), (40, 255, 0), BLUE]])
def test_jpeg_masks_are_snapped_to_their_labels(tmp_path, values):
    mask = np.roll(stripes(values, (60, 100)), 3, axis=1)
    clean = labels_of(read(write_pairs(tmp_path / "png", [mask] * 3)))
    dataset = read(write_pairs(tmp_path / "jpeg", [mask] * 3, ".jpg", quality=80))
    assert len(dataset.reader.encoding.classes) == len(values) and (labels_of(dataset) == clean).mean() > 0.96


def test_jpeg_masks_of_close_ids_are_refused(tmp_path):
    write_pairs(tmp_path, [stripes([0, 2, 5, 255], (64, 128))] * 3, ".jpg", quality=95)
    with pytest.raises(InputError, match="too close to survive compression"):
        read(tmp_path)


SMOOTHINGS = {
    "turned": lambda image: image.rotate(20, Image.Resampling.BILINEAR),
    "enlarged": lambda image: image.resize((128, 128), Image.Resampling.BILINEAR),
    "with ringing": lambda image: image.resize((150, 150), Image.Resampling.LANCZOS),
    "shrunk": lambda image: image.resize((45, 45), Image.Resampling.BOX),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
    "once a JPEG": lambda image: Image.open(io.BytesIO(imagecodecs.jpeg8_encode(np.asarray(image), level=90))).copy(),
}


def disc(inner=255, outer=0):
    return np.where(np.hypot(*np.mgrid[-30:34, -33:31]) < 17, inner, outer).astype(np.uint8)


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_blended_binary_masks_are_snapped_and_keep_their_foreground(tmp_path, smoothing):
    mask = SMOOTHINGS[smoothing](Image.fromarray(disc()))
    dataset = read(write_pairs(tmp_path, [mask] * 3))
    assert dataset.reader.encoding.names == ["background", "foreground"]
    np.testing.assert_array_equal(labels_of(dataset), np.asarray(mask) > 127)


def test_blends_of_more_than_two_labels_are_refused_until_snapping_is_asked_for(tmp_path):
    colours = np.array([BLACK, RED, BLUE], np.uint8)[disc(2, stripes([0, 1], (64, 64)))]
    with pytest.raises(InputError, match="resized with smoothing"):
        read(write_pairs(tmp_path, [SMOOTHINGS["enlarged"](Image.fromarray(colours))] * 3))
    assert len(read(tmp_path, lossy_masks=True).reader.encoding.names) == 3


def test_mid_grey_in_two_roundings_is_one_class(tmp_path):
    write_pairs(tmp_path, [stripes([0, 127, 255]), stripes([0, 128, 255])] * 2)
    assert classes_and_row(tmp_path) == (["0", "128", "255"], [0, 1, 2])


def test_thin_lines_of_several_classes_are_no_blends(tmp_path):
    mask = disc()
    mask[2], mask[5], mask[8] = 60, 120, 180
    assert read(write_pairs(tmp_path, [mask] * 3)).reader.encoding.names == ["0", "60", "120", "180", "255"]


OBJECT_IDS = {
    "counted from 1": lambda n: squares(range(1, 2 + n % 5), n),
    "with void": lambda n: np.maximum(squares(range(1, 2 + n % 5), n), stripes([0] * 31 + [255])),
    "unique in the dataset": lambda n: squares(range(70000 + 9 * n, 70001 + 9 * n + n % 5), n, dtype=np.int32),
    "in a palette": lambda n: palette_image(squares(range(1, 2 + n % 5), n), [BLACK, *photo(0)[0]]),
    "random colours": lambda n: np.array([BLACK, *photo(n)[0]], np.uint8)[squares(range(1, 2 + n % 5), n)],
}


@pytest.mark.parametrize("kind", OBJECT_IDS)
def test_object_ids_are_one_class(tmp_path, kind):
    write_pairs(tmp_path, [OBJECT_IDS[kind](n) for n in range(12)], ".tif")
    dataset = read(tmp_path)
    assert dataset.reader.encoding.names == ["background", "foreground"]
    assert (dataset.objects, pixels_by_class(dataset)["foreground"]) == (33, 33 * 16)
    assert read(tmp_path, classes=["cell"]).reader.encoding.names == ["background", "cell"]


def test_more_objects_than_classes_are_allowed_and_the_255th_is_no_void(tmp_path):
    masks = [squares(range(1, count + 1), count, (240, 240), np.uint16) for count in (1500, 300, 255, 20)]
    dataset = read(write_pairs(tmp_path, masks))
    assert dataset.objects == 2075 and pixels_by_class(dataset) == {
        "background": 4 * 240**2 - 2075 * 16,
        "foreground": 2075 * 16,
    }


@pytest.mark.parametrize(
    "mask",
    [
        lambda n: squares(range(1, 2 + n % 3), n),  # an organ, and not always its lesions
        lambda n: squares(range(1, 7), n),
        lambda n: squares([1 + n % 6, 1 + (n + 2) % 6], n),
        lambda n: squares([*range(1, 2 + n % 5)] * 2, n),  # each in several pieces
        lambda n: stripes(range(3 + n % 4)),
    ],
)
def test_class_ids_stay_classes(tmp_path, mask):
    dataset = read(write_pairs(tmp_path, [mask(n) for n in range(12)]))
    assert len(dataset.reader.encoding.names) > 3 and dataset.objects is None


def test_objects_with_gaps_or_in_a_folder_of_instances(tmp_path):
    masks = [squares([k for k in range(1, 6 + n) if (k + n) % 5], n) for n in range(12)]
    assert read(write_pairs(tmp_path / "gaps", masks)).objects == sum(len(np.unique(mask)) - 1 for mask in masks)
    (write_pairs(tmp_path / "few", [squares([1, 2])] * 3) / "masks").rename(tmp_path / "few/instance_masks")
    assert read(tmp_path / "few").objects == 6


def test_four_one_hot_bands_are_not_colours_with_opacity(tmp_path):
    masks = [np.uint8(255 * np.eye(4)[stripes(values)]) for values in ([0, 1, 2, 3], [3, 0], [1, 2])]
    assert classes_and_row(write_pairs(tmp_path, masks, ".tif")) == (["1", "2", "3", "4"], [0, 1, 2, 3])


def test_soft_opacity_ends_halfway(tmp_path):
    alpha = np.asarray(SMOOTHINGS["blurred"](Image.fromarray(disc())))
    dataset = read(write_pairs(tmp_path, [np.dstack([np.full((64, 64, 3), 255, np.uint8), alpha])] * 3))
    np.testing.assert_array_equal(labels_of(dataset), alpha > 127)


def test_the_user_can_say_what_ids_are(tmp_path):
    write_pairs(tmp_path / "many", [OBJECT_IDS["counted from 1"](n) for n in range(12)])
    assert len(read(tmp_path / "many", object_ids=False).reader.encoding.names) == 6
    assert read(write_pairs(tmp_path / "two", [squares([1, 2])] * 3), object_ids=True).objects == 6


def test_negative_and_missing_values_are_void(tmp_path):
    write_pairs(tmp_path, [stripes([0, 255, -1, np.nan], dtype=np.float32)] * 3, ".tif")
    assert classes_and_row(tmp_path) == (["background", "foreground"], [0, 1, VOID])


def test_stray_pixels_are_ignored_but_a_small_ball_stays(tmp_path):
    masks = [stripes([0, 1], (64, 64)).copy() for _ in range(8)]
    masks[0][[3, 9, 20], 5] = 77
    masks[1][30:32, 30:32] = 9
    dataset = read(write_pairs(tmp_path, masks))
    assert dataset.reader.encoding.names == ["0", "1", "9"] and dataset.pixels[:, -1].sum() == 3
    assert "3 stray pixels: 77 in images/0.png" in " ".join(dataset.notes)


def test_a_class_only_in_the_test_split_is_kept_and_named(tmp_path):
    write_pairs(tmp_path / "train", [stripes([0, 1])] * 4)
    write_pairs(tmp_path / "test", [stripes([0, 1, 2])], first=9)
    dataset = read(tmp_path, classes=["a", "b", "rare"])
    assert labels_of(dataset, "9").max() == 2 and "Classes missing from the train split: rare." in dataset.warnings


def test_classes_can_be_ignored_and_merged_by_id_name_or_colour(tmp_path):
    write_pairs(tmp_path, [stripes([BLACK, RED, GREEN, BLUE])] * 3)
    classes = {"sky": list(BLACK), "car": list(RED), "bus": list(GREEN), "sea": list(BLUE)}
    merged = classes_and_row(tmp_path, classes=classes, ignore=["SKY"], merge={"vehicle": ["car", "0,128,0"]})
    assert merged == (["sea", "vehicle"], [VOID, 1, 0])
    with pytest.raises(InputError, match="no label '7'"):
        read(tmp_path, ignore=[7])


def test_a_class_list_that_contradicts_the_masks_names_both_sides(tmp_path):
    write_pairs(tmp_path, [stripes([0, 1, 5])] * 3)
    (tmp_path / "_classes.csv").write_text("Pixel Value, Class\n0, grass\n1, cow\n2, sheep\n")
    with pytest.raises(InputError, match=r"_classes\.csv contradicts.*hold 5 \(in images/\d\.png\).*sheep = 2"):
        read(tmp_path)


def test_a_title_cannot_shift_a_plain_list(tmp_path):
    write_pairs(tmp_path, [stripes([0, 1, 2])] * 3)
    (tmp_path / "classes.txt").write_text("My farm\ngrass\ncow\nsheep\n")
    with pytest.raises(InputError, match="If 'My farm' is a title"):
        read(tmp_path)
    (tmp_path / "classes.txt").write_text("My classes\ngrass\ncow\nsheep\nTotal\n")
    assert read(tmp_path).reader.encoding.names == ["grass", "cow", "sheep"]


def test_a_plain_list_names_ids_in_order_only_if_they_are_evenly_spaced(tmp_path):
    for folder, values in (("even", [0, 127, 255]), ("gap", [0, 1, 3]), ("void", [0, 1, 2])):
        write_pairs(tmp_path / folder, [stripes(values)] * 3).joinpath("classes.txt").write_text("a\nb\nc\n")
    assert classes_and_row(tmp_path / "even") == (["a", "b", "c"], [0, 1, 2])
    assert classes_and_row(tmp_path / "void", ignore=[2]) == (["a", "b"], [0, 1, VOID])
    with pytest.raises(InputError, match="contradicts"):
        read(tmp_path / "gap")


def test_binary_masks_in_two_spellings_are_ambiguous(tmp_path):
    write_pairs(tmp_path, [stripes([0, 255]), stripes([0, 1])] * 3)
    with pytest.raises(InputError, match="others 0 and 255"):
        read(tmp_path)
    assert classes_and_row(tmp_path, merge={"foreground": [1, 255]}) == (["0", "foreground"], [0, 1])
    assert classes_and_row(tmp_path, ignore=[255]) == (["0", "1"], [0, VOID])


def test_photographs_as_masks_are_refused(tmp_path):
    write_pairs(tmp_path, [np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)] * 3)
    with pytest.raises(InputError, match="limit of 1,024 classes"):
        read(tmp_path)


@pytest.mark.parametrize(
    "mask",
    [
        stripes([0, 255]),
        stripes([3, 900], dtype=np.uint16),
        stripes([RED, BLUE]),
        palette_image(stripes([0, 2]), [BLACK, RED, GREEN]),
    ],
)
def test_labels_are_written_back_in_the_datasets_own_values(tmp_path, mask):
    dataset = read(write_pairs(tmp_path / "data", [mask] * 3))
    save(tmp_path / "back.png", to_image(labels_of(dataset), dataset.reader.encoding))
    np.testing.assert_array_equal(Image.open(tmp_path / "back.png"), mask)
