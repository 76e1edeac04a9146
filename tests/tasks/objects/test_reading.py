"""Every format gives the same objects."""

import numpy as np
import pytest
from pycocotools import mask as rle
from scenes import whole
from support import palette_image, photo, save, stripes, write_pairs, write_text

import bench
from bench.core.spec import VOID, DataSpec
from bench.data.dataset import read_dataset
from bench.tasks import TASKS

TASK, SHAPE, IMAGES = TASKS["instance"], (24, 32), range(6)
# Class, top, left, bottom and right. The first two overlap, and the third touches the second.
BOXES = [("cat", 2, 2, 14, 14), ("cat", 8, 8, 16, 20), ("dog", 16, 10, 22, 30)]


def filled(*box):
    mask = np.zeros(SHAPE, bool)
    mask[box[0] : box[2], box[1] : box[3]] = True
    return mask


WHOLE = [(name, filled(*box)) for name, *box in BOXES]
VISIBLE = [("cat", WHOLE[0][1] & ~WHOLE[1][1]), *WHOLE[1:]]
IDS = sum(number * mask for number, (_, mask) in enumerate(VISIBLE, 1))


def corners(top, left, bottom, right):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def images(folder, name="{}.png"):
    for number in IMAGES:
        save(folder / name.format(number), photo(number))


def coco(root, outline=lambda box: [np.ravel(corners(*box)).tolist()], more=()):
    images(root / "images")
    own = [{"category_id": 1 + (name == "dog"), "segmentation": outline(box)} for name, *box in BOXES]
    document = {
        "images": [{"id": n, "file_name": f"{n}.png", "height": 24, "width": 32} for n in IMAGES],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [{"image_id": n} | each for n in IMAGES[:-1] for each in (*own, *more)],
    }
    write_text(root / "annotations.json", document)


def run_lengths(box):
    return {"size": SHAPE, "counts": rle.encode(np.asfortranarray(filled(*box), np.uint8))["counts"].decode()}


def coco_run_lengths(root):
    coco(root, run_lengths)


def yolo(root):
    images(root / "images/train")
    write_text(root / "data.yaml", "train: images/train\nnames: [cat, dog]\n")
    rows = [[int(name == "dog"), *(np.array(corners(*box)) / SHAPE[::-1]).ravel()] for name, *box in BOXES]
    for number in IMAGES:
        write_text(root / f"labels/train/{number}.txt", "\n".join(" ".join(map(str, row)) for row in rows))


def labelme(root):
    """The dog is drawn as two shapes of one group."""
    images(root)
    drawn = [(*BOXES[0], None), (*BOXES[1], None), ("dog", 16, 10, 22, 15, 4), ("dog", 16, 15, 22, 30, 4)]
    shapes = [
        {"label": name, "points": corners(top, left, bottom - 1, right - 1), "group_id": group}
        for name, top, left, bottom, right, group in drawn
    ]
    for number in IMAGES:
        write_text(root / f"{number}.json", {"shapes": shapes, "imagePath": f"{number}.png"})


def a_file_for_each(root):
    for number in IMAGES:
        save(root / f"s{number}/images/s{number}.png", photo(number))
        for name, (_, mask) in zip(("a81f", "07bc", "e3d2"), WHOLE):
            save(root / f"s{number}/masks/{name}{number}.png", np.uint8(255) * mask)


def masks_of_ids(root):
    images(root / "images")
    for number in IMAGES:
        save(root / f"instances/{number}.png", np.array([0, 3, 300, 7], np.uint16)[IDS])


def ids_beside_classes(root):
    masks_of_ids(root)
    for number in IMAGES:
        save(root / f"masks/{number}.png", np.array([0, 1, 1, 2], np.uint8)[IDS])


def voc(root):
    images(root / "JPEGImages", "{}.jpg")
    colours = np.random.default_rng(0).integers(256, size=(256, 3))
    for number in IMAGES:
        save(root / f"SegmentationClass/{number}.png", palette_image(np.array([0, 8, 8, 12])[IDS], colours))
        save(root / f"SegmentationObject/{number}.png", palette_image(IDS, colours))


def cityscapes(root):
    """Two cars and a bus on a road."""
    for number in IMAGES:
        name = f"train/city{number}/city{number}_000000_000019"
        save(root / f"leftImg8bit/{name}_leftImg8bit.png", photo(number))
        save(root / f"gtFine/{name}_gtFine_labelIds.png", np.array([7, 26, 26, 28], np.uint8)[IDS])
        save(root / f"gtFine/{name}_gtFine_instanceIds.png", np.array([7, 26000, 26001, 28000], np.uint16)[IDS])


def panoptic(root):
    images(root / "images")
    segments = [{"id": 1 + 256 * n, "category_id": category} for n, category in enumerate((3, 1, 1, 2))]
    for number in IMAGES:
        save(root / f"panoptic/{number}.png", np.stack([0 * IDS + 1, IDS, 0 * IDS], -1).astype(np.uint8))
    document = {
        "images": [{"id": n, "file_name": f"{n}.png"} for n in IMAGES],
        "categories": [{"id": n, "name": own, "isthing": n < 3} for n, own in enumerate(("cat", "dog", "grass"), 1)],
        "annotations": [{"image_id": n, "file_name": f"{n}.png", "segments_info": segments} for n in IMAGES],
    }
    write_text(root / "panoptic.json", document)


def read(root, **settings):
    return read_dataset(root, DataSpec(**settings), TASK.read_labels, with_objects=True)


def first_scene(dataset):
    return TASK.truth(dataset.reader, min(dataset.samples, key=lambda sample: sample.pair.name))


def named(objects):
    return sorted((name, np.flatnonzero(mask).tolist()) for name, mask in objects)


def objects_of(dataset):
    names = dataset.reader.encoding.names
    return named((names[found.label], whole(found, SHAPE)) for found in first_scene(dataset).objects)


ONE_CLASS = {"cat": "foreground", "dog": "foreground"}


@pytest.mark.parametrize(
    ("write", "expected", "renamed"),
    [
        (coco, WHOLE, {}),
        (coco_run_lengths, WHOLE, {}),
        (yolo, WHOLE, {}),
        (labelme, WHOLE, {}),
        (a_file_for_each, WHOLE, ONE_CLASS),
        (masks_of_ids, VISIBLE, ONE_CLASS),
        (ids_beside_classes, VISIBLE, {"cat": "1", "dog": "2"}),
        (voc, VISIBLE, {"cat": "8", "dog": "12"}),
        (cityscapes, VISIBLE, {"cat": "car", "dog": "bus"}),
        (panoptic, VISIBLE, {}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_format_gives_its_objects_whole(tmp_path, write, expected, renamed):
    write(tmp_path)
    dataset = read(tmp_path)
    assert objects_of(dataset) == named((renamed.get(name, name), mask) for name, mask in expected)
    assert dataset.objects == 3 * (5 if write in (coco, coco_run_lengths) else 6)


def test_a_crowd_is_no_object_and_is_void_in_training(tmp_path):
    coco(tmp_path, more=[{"category_id": 1, "segmentation": run_lengths((0, 24, 6, 32)), "iscrowd": 1}])
    dataset = read(tmp_path)
    assert objects_of(dataset) == named(WHOLE)
    assert [found.patch.area for found in first_scene(dataset).candidates if found.is_crowd] == [48]
    decoded = TASK.encode(dataset, min(dataset.samples, key=lambda sample: sample.pair.name))
    assert np.array_equal(decoded.labels[0, :24, :32, 0] == VOID, filled(0, 24, 6, 32))


def test_the_study_file_can_say_what_is_stuff(tmp_path):
    panoptic(tmp_path)
    assert objects_of(read(tmp_path, stuff=["DOG"])) == objects_of(read(tmp_path, things=["cat"])) == named(VISIBLE[:2])
    for settings, message in (
        ({"things": ["grass"]}, "no single object of 'grass'"),
        ({"things": ["cow"]}, "there is no class 'cow'"),
        ({"things": ["cat"], "stuff": ["cat"]}, "in both"),
        ({"stuff": ["cat", "dog"]}, "mark no object"),
    ):
        with pytest.raises(bench.InputError, match=message):
            read(tmp_path, **settings)


def test_objects_that_swap_pixels_are_other_data(tmp_path):
    for name, column in (("a", 10), ("b", 12)):
        outlines = iter([(2, 2, 14, column), (2, column, 14, 20), BOXES[2][1:]])
        coco(tmp_path / name, lambda _, outlines=outlines: run_lengths(next(outlines)))
    assert read(tmp_path / "a").fingerprint != read(tmp_path / "b").fingerprint


def test_masks_of_classes_are_refused_with_the_reason(tmp_path):
    with pytest.raises(bench.InputError, match="do not tell objects apart"):
        read(write_pairs(tmp_path, [stripes([0, 1, 2])] * 6))


def test_check_counts_and_measures_the_objects(tmp_path):
    coco(tmp_path / "data")
    found = bench.check(tmp_path / "data", task="Instance", out=tmp_path, quiet=True)
    sizes = {label["name"]: (label["objects"], label["areas"]) for label in found["classes"] if label["objects"]}
    assert sizes == {"cat": (10, [96, 96, 144]), "dog": (5, [120, 120, 120])}
    assert (found["objects"], found["most_objects"]) == (15, 3)
