"""One labelling, saved in every layout and encoding, reads back the same."""

import base64
import io
import json
import tempfile
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import labels_of, palette_image, photo, read, save, save_tiff, stripes, write_pairs, write_text

from bench.core.errors import InputError
from bench.core.spec import VOID

SPLITS = ["train", "train", "train", "val", "test"]
NAMES = ["background", "cat", "dog"]
COLOURS = np.array([(0, 0, 0), (128, 0, 0), (200, 0, 9)], np.uint8)
CELL, SHAPE = 8, (24, 32)
ENCODINGS = {
    "grey": lambda labels, n: labels.astype(np.uint8),
    "sparse": lambda labels, n: (7 + 30 * labels).astype(np.uint8),
    "16-bit": lambda labels, n: (1000 * labels).astype(np.uint16),
    "grey as RGB": lambda labels, n: np.dstack([labels.astype(np.uint8)] * 3),
    "palette": lambda labels, n: palette_image(labels, COLOURS),
    "shuffled palettes": lambda labels, n: palette_image((labels + n) % 3, np.roll(COLOURS, n, axis=0)),
    "RGB": lambda labels, n: COLOURS[labels],
    "RGBA": lambda labels, n: np.dstack([COLOURS[labels], 255 * (labels > 0).astype(np.uint8)]),
}
# The image's and the mask's path, and whether the layout states the split.
FILE_LAYOUTS = {
    "flat": ("images/{n}.jpg", "masks/{n}.png", False),
    "split first": ("{split}/images/{n}.jpg", "{split}/labels/{n}.png", True),
    "split last": ("img_dir/{split}/{n}.png", "ann_dir/{split}/{n}.png", True),
    "split in the name": ("{split}_images/{n}.JPG", "{split}_masks/{n}_mask.PNG", True),
    "nested": ("Images/case {n}/a.tif", "Ground Truth/case {n}/a.tif", False),
    "per case": ("patient{n}/image/scan.bmp", "patient{n}/mask/scan.png", False),
    "prefixes": ("imgs/image_{n}.webp", "gt/mask_{n}.png", False),
    "odd names": ("x/images/Größe 写真 v1.{n}.jpeg", "x/masks/größe 写真 v1.{n}.png", False),
    "suffix": ("{n}.gif", "{n}_mask.png", False),
    "suffix in a folder": ("segmentation_data/{n}_sat.jpg", "segmentation_data/{n}_mask.png", False),
    "same stem": ("all/{n}.jpg", "all/{n}.png", False),
    "fuse": ("images/F ({n}).jpg", "images/F ({n}).jpg___fuse.png", False),
    "segnet camvid": ("{split}/{n}.png", "{split}annot/{n}.png", True),
    "kaggle camvid": ("{split}/{n}.png", "{split}_labels/{n}_L.png", True),
    "original camvid": ("701_StillsRaw_full/{n}.png", "LabeledApproved_full/{n}_L.png", False),
    "roboflow": ("{split}/{n}_png.rf.ab{n}.jpg", "{split}/{n}_png.rf.ab{n}_mask.png", True),
    "voc": ("VOC2012/JPEGImages/{n}.jpg", "VOC2012/SegmentationClass/{n}.png", True),
    "voc aug": ("JPEGImages/{n}.jpg", "SegmentationClassAug/{n}.png", True),
    "cvat": ("JPEGImages/{n}.png", "SegmentationClass/{n}.png", False),
    "lists": ("a/x{n}.jpg", "b/y{n}.png", True),
    "sensor suffixes": ("S2Hand/Town_{n}_S2Hand.tif", "LabelHand/Town_{n}_LabelHand.tif", False),
    "numbered unlike": ("images/scan{n}.avif", "1st_manual/{n:03}_manual1.png", False),
    "folder for each pair": ("s{n}/image.png", "s{n}/mask.png", False),
    "ending beside a JPEG": ("all/I_{n}L.jpg", "all/I_{n}L_1stHO.png", False),
    "nnunet": ("imagesTr/case_{n}_0000.png", "labelsTr/case_{n}.png", False),
    "manifest": ("a/x{n}.jpg", "b/{split}.{n}.png", True),
    "ultralytics": ("images/{split}/{n}.jpg", "pixels/{split}/{n}.png", True),
}


def append(file, line):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as stream:
        stream.write(line + "\n")


def write_files(root, layout, encoding, labelling):
    for n, (labels, split) in enumerate(zip(labelling, SPLITS)):
        image, mask = (path.format(n=n, split=split) for path in FILE_LAYOUTS[layout][:2])
        save(root / image, photo(n))
        save(root / mask, ENCODINGS[encoding](labels, n))
        (root / image).with_name(f"._{Path(image).name}").write_bytes(b"resource fork")
        (root / image).with_name("Thumbs.db").write_bytes(b"")
        if layout == "voc":
            append(root / f"VOC2012/ImageSets/Segmentation/{split}.txt", str(n))
            save(root / f"VOC2012/JPEGImages/detection only {n}.jpg", photo(99))
        elif layout == "voc aug":
            append(root / f"list/{split}{'_aug' * (split == 'train')}.txt", f"/{image} /{mask}")
        elif layout == "cvat":
            append(root / "ImageSets/Segmentation/default.txt", str(n))
            save(root / f"SegmentationObject/{n}.png", photo(n))
        elif layout == "manifest":
            append(root / "pairs.csv", "split,mask,image\n" * (n == 0) + f"{split},{mask},{image}")
        elif layout == "lists":
            append(root / f"{split}.txt", f"/home/someone/data/{image}\t/home/someone/data/{mask}")
        yield image
    names = dict(zip({"sparse": (7, 37, 67), "16-bit": (0, 1000, 2000)}.get(encoding, (0, 1, 2)), NAMES))
    if layout == "nnunet":
        write_text(root / "dataset.json", {"labels": {name: value for value, name in names.items()}})
    if layout == "ultralytics":
        splits = "train: images/train\nval: images/val\ntest: images/test"
        (root / "data.yaml").write_text(f"path: ../elsewhere\n{splits}\nmasks_dir: pixels\nnames: {names}")


def squares(labels):
    for row, column in np.argwhere(labels[::CELL, ::CELL]):
        yield int(labels[row * CELL, column * CELL]), int(column * CELL), int(row * CELL)


def outline(x, y, side=CELL):
    return [x, y, x + side, y, x + side, y + side, x, y + side]


def run_lengths(mask):
    return [len(list(run)) for _, run in groupby([False, *mask.T.flat])]


def write_coco(root, labelling, regions):
    for split in dict.fromkeys(SPLITS):
        own = [n for n, name in enumerate(SPLITS) if name == split]
        document = {
            "images": [{"id": n, "file_name": f"{n}.jpg", "height": SHAPE[0], "width": SHAPE[1]} for n in own],
            "categories": [{"id": 5, "name": "cat"}, {"id": 9, "name": "dog"}],
            "annotations": [
                {"image_id": n, "category_id": 1 + 4 * label, "segmentation": region}
                for n in own
                for label, region in regions(labelling[n])
            ],
        }
        append(root / f"annotations/instances_{split}2017.json", json.dumps(document))
    return [f"{split}2017/{n}.jpg" for n, split in enumerate(SPLITS)]


def coco_polygons(root, labelling):
    return write_coco(root, labelling, lambda labels: [(c, [outline(x, y)]) for c, x, y in squares(labels)])


def coco_rle(root, labelling):
    from pycocotools import mask

    def regions(labels):
        plain = run_lengths(labels == 1)
        packed = mask.encode(np.asfortranarray(labels == 2).astype(np.uint8))["counts"].decode()
        return [(1, {"size": SHAPE, "counts": [plain[0] - 1, *plain[1:]]}), (2, {"size": SHAPE, "counts": packed})]

    return write_coco(root, labelling, regions)


def labelme(root, labelling):
    Image.new("1", (CELL, CELL), 1).save(patch := io.BytesIO(), "PNG")
    for n, labels in enumerate(labelling):
        shapes = []
        for label, x, y in squares(labels):
            corners = np.reshape(outline(x, y, CELL - 1), (4, 2)).tolist()
            kind, points = [("polygon", corners), ("rectangle", corners[2::-2]), ("mask", corners[::2])][n % 3]
            mask = base64.b64encode(patch.getvalue()).decode()
            shapes.append({"label": NAMES[label], "shape_type": kind, "points": points, "mask": mask})
        append(root / f"{SPLITS[n]}/{n}.json", json.dumps({"shapes": shapes, "imagePath": f"..\\x\\{n}.jpg"}))
    return [f"{split}/{n}.jpg" for n, split in enumerate(SPLITS)]


def yolo_polygons(root, labelling):
    for n, labels in enumerate(labelling):
        for label, x, y in squares(labels):
            points = np.reshape(outline(x, y), (4, 2)) / SHAPE[::-1]
            append(root / f"{SPLITS[n]}/labels/{n}.txt", " ".join(map(str, [label - 1, *points.flat])))
    (root / "data.yaml").write_text(
        "train: ../train/images\nval: ../val/images\ntest: ../test/images\nnames: [cat, dog]"
    )
    return [f"{split}/images/{n}.jpg" for n, split in enumerate(SPLITS)]


def yolo_with(settings, label="{split}/labels/{n}.txt", image="{split}/images/{n}.jpg", file="data.yaml"):
    def write(root, labelling):
        yolo_polygons(root, labelling)
        (root / "data.yaml").unlink()
        for n, split in enumerate(SPLITS):
            write_text(root / label.format(n=n, split=split), (root / f"{split}/labels/{n}.txt").read_text())
            append(root / f"x/{split}.txt", "./" + image.format(n=n, split=split).removeprefix("x/"))
        write_text(root / file, settings)
        return [image.format(n=n, split=split) for n, split in enumerate(SPLITS)]

    return write


def yolo_yaml(source, more=""):
    return "".join(f"{s}: {source.format(s)}\n" for s in ("train", "val", "test")) + "names: [cat, dog]\n" + more


def coco_panoptic(root, labelling):
    images = write_coco(root, labelling, lambda labels: [])
    for split in dict.fromkeys(SPLITS):
        document = json.loads((file := root / f"annotations/instances_{split}2017.json").read_text())
        document["categories"].append({"id": 1, "name": "background", "isthing": 0})
        for entry in document["images"]:
            n, ids = entry["id"], np.array([70000, 300, 9]) + entry["id"]
            segments = [{"id": int(ids[label]), "category_id": 1 + 4 * label} for label in range(3)]
            document["annotations"].append({"image_id": n, "file_name": f"{n}.png", "segments_info": segments})
            colours = np.uint8(ids[labelling[n]][..., None] >> np.array([0, 8, 16]) & 255)
            save(root / f"annotations/panoptic_{split}2017/{n}.png", colours)
        write_text(file.with_name(f"panoptic_{split}2017.json"), document)
    return images


def kaggle_runs(root, labelling):
    for n, split in enumerate(SPLITS):
        for label in (1, 2):
            edges = np.flatnonzero(np.diff([0, *(labelling[n] == label).T.flat, 0])) + 1
            runs = " ".join(f"{start} {end - start}" for start, end in edges.reshape(-1, 2))
            header = "" if (root / f"{split}.csv").exists() else "Image_Label,EncodedPixels\n"
            append(root / f"{split}.csv", f"{header}{n}.jpg_{NAMES[label]},{runs}")
    return [f"{split}_images/{n}.jpg" for n, split in enumerate(SPLITS)]


def file_for_each_class(mask):
    def write(root, labelling):
        for n, split in enumerate(SPLITS):
            for label in (1, 2):
                save(root / split / mask.format(n=n, name=NAMES[label]), np.uint8(255 * (labelling[n] == label)))
        return [f"{split}/images/{n}.jpg" for n, split in enumerate(SPLITS)]

    return write


def arrays(encode, suffix=".npy", **options):
    def write(root, labelling):
        write_text(root / "classes.txt", "\n".join(NAMES))
        for n, split in enumerate(SPLITS):
            (file := root / f"{split}/masks/{n}{suffix}").parent.mkdir(parents=True, exist_ok=True)
            (np.save if suffix == ".npy" else save_tiff)(file, encode(labelling[n]), **options)
        return [f"{split}/images/{n}.jpg" for n, split in enumerate(SPLITS)]

    return write


def one_hot(labels):
    return np.stack([labels == label for label in range(3)])


NAMED_LAYOUTS = {
    "COCO polygons": coco_polygons,
    "COCO run lengths": coco_rle,
    "COCO panoptic": coco_panoptic,
    "LabelMe": labelme,
    "Kaggle": kaggle_runs,
    "YOLO": yolo_polygons,
    "YOLO, labels beside images": yolo_with(yolo_yaml("{}/x"), "{split}/x/{n}.txt", "{split}/x/{n}.jpg"),
    "YOLO, path and lists": yolo_with(yolo_yaml("{}.txt", "path: x"), "x/labels/{n}.txt", "x/images/{n}.jpg"),
    "YOLO, no YAML": yolo_with("cat\ndog", file="classes.txt"),
    "a folder for each class": file_for_each_class("masks/{name}/{n}.png"),
    "an ending for each class": file_for_each_class("masks/{n}_{name}.png"),
    "classes in a folder for each image": file_for_each_class("masks/{n}/{name}.png"),
    "an array of ids": arrays(lambda labels: labels),
    "float ids": arrays(np.float32, ".tif"),
    "one-hot, bands first": arrays(one_hot),
    "one-hot, bands last": arrays(lambda labels: np.uint8(one_hot(labels).transpose(1, 2, 0))),
    "one-hot TIFF": arrays(
        lambda labels: np.uint8(255 * one_hot(labels)), ".tif", photometric="minisblack", planarconfig="separate"
    ),
}


def labellings(seed):
    cells = np.random.default_rng(seed).integers(3, size=(len(SPLITS), 3, 4))
    cells[:, 0, :3] = [1, 0, 2]
    return np.kron(cells, np.ones((CELL, CELL), int))


def assert_reads_back(root, images, labelling, has_splits, order=None):
    dataset = read(root)
    samples = {sample.pair.name: sample for sample in dataset.samples}
    assert sorted(samples) == sorted(images)
    rename = np.array([NAMES.index(name) for name in dataset.reader.encoding.names] if order else range(3))
    for image, labels, split in zip(images, labelling, SPLITS):
        np.testing.assert_array_equal(rename[dataset.reader.read(samples[image].pair, SHAPE)], labels)
        assert samples[image].pair.split == (split if has_splits else "train" if "Tr/" in image else None)


@pytest.mark.parametrize("layout", FILE_LAYOUTS)
@settings(max_examples=2)
@given(st.integers(0, 10**6))
def test_mask_files(layout, seed):
    for encoding in ENCODINGS:
        if layout in ("ultralytics", "nnunet") and encoding in ("RGB", "RGBA", "shuffled palettes"):
            continue  # its masks hold ids
        with tempfile.TemporaryDirectory() as folder:
            images = list(write_files(Path(folder), layout, encoding, labellings(seed)))
            assert_reads_back(Path(folder), images, labellings(seed), FILE_LAYOUTS[layout][2])


@pytest.mark.parametrize("layout", NAMED_LAYOUTS)
@settings(max_examples=5)
@given(st.integers(0, 10**6))
def test_layouts_that_name_their_classes(layout, seed):
    with tempfile.TemporaryDirectory() as folder:
        images = NAMED_LAYOUTS[layout](Path(folder), labellings(seed))
        for n, image in enumerate(images):
            save(Path(folder) / image, photo(n))
        assert_reads_back(Path(folder), images, labellings(seed), True, order="by name")


@pytest.mark.parametrize(
    ("settings", "inside"),
    [("train: images/train\nnc: 3", ""), ("train: {images: ../images/train, masks: masks/train}\nnc: 3", "task")],
)
def test_ultralytics_masks_need_neither_masks_dir_nor_names(tmp_path, settings, inside):
    write_text(tmp_path / inside / "data.yaml", settings)
    for n in range(3):
        save(tmp_path / f"images/train/{n}.jpg", photo(n))
        save(tmp_path / inside / f"masks/train/{n}.png", stripes([0, 2, 255, 255]))
    dataset = read(tmp_path / inside)
    assert len(dataset.reader.encoding.names) == 3 and labels_of(dataset)[0, ::8].tolist() == [0, 2, VOID, VOID]


def test_cityscapes_keeps_its_19_classes_and_skips_the_unlabelled_test_split(tmp_path):
    for n, split in enumerate(SPLITS):
        save(tmp_path / f"leftImg8bit/{split}/ulm/ulm_{n}_leftImg8bit.png", photo(n))
        save(tmp_path / f"gtFine/{split}/ulm/ulm_{n}_gtFine_labelIds.png", stripes([1, 7, 9, 33]))
        for other in ("color", "instanceIds"):
            save(tmp_path / f"gtFine/{split}/ulm/ulm_{n}_gtFine_{other}.png", photo(0))
    dataset = read(tmp_path)
    assert len(dataset.samples) == 4 and len(dataset.reader.encoding.names) == 19
    assert labels_of(dataset, "ulm_0_leftImg8bit")[0, ::8].tolist() == [VOID, 0, VOID, 18]


def test_ade20k_leaves_out_zero_in_both_releases(tmp_path):
    for n, split in enumerate(["training"] * 3 + ["validation"]):
        save(tmp_path / f"a/images/{split}/ADE_{n}.jpg", photo(n))
        save(tmp_path / f"a/annotations/{split}/ADE_{n}.png", stripes([0, 1, 2, 2]))
        save(tmp_path / f"b/images/ADE/{split}/urban/ADE_{n}.jpg", photo(n))
        save(tmp_path / f"b/images/ADE/{split}/urban/ADE_{n}_parts_1.png", photo(n))
        objects = stripes([(0, 0, 0), (0, 5, 9), (20, 1, 30), (20, 1, 60)])
        save(tmp_path / f"b/images/ADE/{split}/urban/ADE_{n}_seg.png", objects)
    (tmp_path / "a/objectInfo150.txt").write_text(
        "Idx\tRatio\tTrain\tVal\tName\n1\t.1\t9\t9\twall\n2\t.1\t9\t9\tcar, auto"
    )
    for release, names in (("a", ["wall", "car, auto"]), ("b", ["5", "513"])):
        dataset = read(tmp_path / release)
        assert dataset.reader.encoding.names == names
        assert labels_of(dataset, "ADE_0")[0, ::8].tolist() == [VOID, 0, 1, 1]


def test_two_mask_folders_are_ambiguous_until_one_is_named(tmp_path):
    write_pairs(tmp_path, [stripes([0, 1])] * 3)
    for n in range(3):
        save(tmp_path / f"labels/{n}.png", stripes([4, 5]))
    with pytest.raises(InputError, match="Several folders could hold the labels: labels, masks"):
        read(tmp_path)
    assert read(tmp_path, masks="labels").reader.encoding.names == ["4", "5"]


def test_folders_of_any_name_can_be_stated(tmp_path):
    for n in range(3):
        save(tmp_path / f"bilder/{n}.png", photo(n))
        save(tmp_path / f"soll/{n}-x.png", stripes([0, 1]))
    with pytest.raises(InputError, match="no labels that pair"):
        read(tmp_path)
    for more in ({}, {"mask_suffix": "-x"}):
        assert len(read(tmp_path, images="bilder", masks="soll", **more).samples) == 3
