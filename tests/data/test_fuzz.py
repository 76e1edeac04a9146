"""Every reader that segbench wrote itself gives a result or an InputError, within a time and an amount of memory.

Each case is a valid dataset or checkpoint with a few edits. FUZZ_EXAMPLES=2000 runs that many of each, unseeded.
"""

import json
import os
import re
import resource
import signal
import tempfile
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_masks
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import photo, save, squares, write_text
from trainings import built_in_card

import bench
from bench.core.errors import InputError
from bench.core.spec import Bands, DataSpec
from bench.data.dataset import read_dataset
from bench.models.build import Sources
from bench.models.for_task import build_for
from bench.tasks import TASKS
from bench.train.checkpoint import save_model

MOST_SECONDS, MOST_BYTES = 20, 2 << 30
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzzing = settings(max_examples=EXAMPLES or 20, derandomize=not EXAMPLES, phases=[Phase.generate])
IMAGES, SHAPE = range(6), (24, 32)

NUMBERS = [0, 1, -1, 2, 255, 256, 70_000, 2**31, 2**63, 10**30, 0.5, -0.5, 1e300, float("inf"), float("nan")]
TEXTS = ["", " ", "a", "0", "-1", "0.png", "..", "/", "\0", "\x1b[2J", "写", "²", "x" * 5000, "9" * 5000]
scalars = st.sampled_from([None, True, *NUMBERS, *TEXTS])
values = scalars | st.lists(scalars, max_size=7) | st.sampled_from([{}, {"a": 1}, [[]], [[1, 2]], [{}]])
tokens = st.sampled_from([*map(str, NUMBERS), *TEXTS, *"\n\r\t,;:|#'\"[]{}&*!-", "[" * 100_000, "!!binary", "*a"])


def edited_tree(data, tree):
    """One value, at any depth, is replaced, removed or repeated."""
    if not isinstance(tree, dict | list) or not tree or data.draw(st.integers(0, 7)) == 7:
        return data.draw(values)
    tree, key = tree.copy(), data.draw(st.sampled_from(list(tree) if isinstance(tree, dict) else range(len(tree))))
    action = data.draw(st.integers(0, 7))
    if action == 7:
        del tree[key]
    elif action == 6 and isinstance(tree, list):
        tree.append(tree[key])
    else:
        tree[key] = edited_tree(data, tree[key])
    return tree


def edited_text(data, text):
    parts = re.findall(r"[\w.]+|\W", text) or [""]
    at = data.draw(st.integers(0, len(parts) - 1))
    parts[at : at + data.draw(st.integers(0, 2))] = data.draw(st.lists(tokens, max_size=2))
    return "".join(parts)


def edited(data, content):
    if not isinstance(content, str) and data.draw(st.integers(0, 9)) == 9:
        content = json.dumps(content)
    for _ in range(data.draw(st.integers(1, 3))):
        content = edited_text(data, content) if isinstance(content, str) else edited_tree(data, content)
    return content


@contextmanager
def capped():
    def out_of_time(*_):
        pytest.fail(f"it took over {MOST_SECONDS} s")

    before, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGALRM, out_of_time)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MOST_BYTES, before[1]))
    signal.alarm(MOST_SECONDS)
    try:
        with suppress(InputError):
            yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, handler)
        resource.setrlimit(resource.RLIMIT_AS, before)


def coco(segmentation, **more):
    return {
        "images": [{"id": i, "file_name": f"{i}.png", "height": 24, "width": 32} for i in IMAGES],
        "categories": [{"id": 1, "name": "cell", "isthing": 1}, {"id": 2, "name": "dust", "isthing": 0}],
        "annotations": [
            {"id": i, "image_id": i, "category_id": 1 + i % 2, "iscrowd": 0, "segmentation": segmentation} | more
            for i in IMAGES
        ],
    }


def labelme(number):
    outlines = {"polygon": [[2, 2], [12, 3], [9, 14]], "rectangle": [[15, 2], [22, 9]], "circle": [[9, 18], [9, 21]]}
    shapes = [{"label": "cell", "points": at, "shape_type": kind, "group_id": None} for kind, at in outlines.items()]
    shapes.append({"label": "hair", "points": [[20, 20], [30, 12]], "shape_type": "linestrip", "group_id": 1})
    return {"imagePath": f"{number}.png", "imageHeight": 24, "imageWidth": 32, "shapes": shapes}


def table(header, row):
    return header + "\n" + "".join(row.format(i, split=("train", "val", "test")[i % 3]) + "\n" for i in IMAGES)


COUNTS = coco_masks.encode(np.asfortranarray(squares([1, 1])))["counts"].decode()
SEGMENTS = [{"id": 1, "category_id": 1, "iscrowd": 0}, {"id": 2, "category_id": 2}]
PANOPTIC = [{"image_id": i, "file_name": f"{i}.png", "segments_info": SEGMENTS} for i in IMAGES]
# By format: the folder of its masks if it has any, and its text files, of which the first two are edited.
FORMATS = {
    "class table": ("masks", {"classes.csv": "id,name,colour\n0,ground,#000000\n1,cell,#ff0000\n2,dust,#00ff00\n"}),
    "class list": ("masks", {"classes.txt": "ground\ncell\ndust\n"}),
    "class json": ("masks", {"classes.json": {"0": "ground", "1": "cell", "2": "dust"}}),
    "split lists": ("masks", {"train.txt": "0\n1\n", "val.txt": "images/2.png masks/2.png\n3\n", "test.txt": "4\n5\n"}),
    "split json": ("masks", {"splits.json": {"train": ["0", "1", "2", "3"], "val": ["4"], "test": ["5"]}}),
    "manifest": ("masks", {"pairs.csv": table("image,mask,split,group", "images/{0}.png,masks/{0}.png,{split},{0}")}),
    "run lengths": (None, {"train.csv": table("ImageId,ClassId,EncodedPixels", "{0}.png,1,30 5 54 5 78 5")}),
    "yolo": (
        None,
        {"data.yaml": "train: images\nnames:\n  0: cell\n  1: dust\n"}
        | {f"labels/{i}.txt": f"{i % 2} 0.1 0.1 0.6 0.2 0.4 0.7\n" for i in IMAGES},
    ),
    "yolo alone": (None, {f"labels/{i}.txt": f"{i % 2} 0.1 0.1 0.6 0.2 0.4 0.7\n" for i in IMAGES}),
    "yolo masks": ("masks", {"data.yaml": "train: images\nnc: 3\nlabel_mapping:\n  0: 0\n  1: 1\n  2: 1\n"}),
    "coco polygons": (None, {"annotations.json": coco([[2, 2, 12, 3, 9, 14]], bbox=[2, 2, 10, 12], area=50)}),
    "coco runs": (None, {"annotations.json": coco({"size": [24, 32], "counts": [30, 5, 19, 5, 709]})}),
    "coco packed runs": (None, {"annotations.json": coco({"size": [24, 32], "counts": COUNTS})}),
    "coco panoptic": ("panoptic", {"panoptic.json": coco(None) | {"annotations": PANOPTIC}}),
    "labelme": (None, {f"images/{i}.json": labelme(i) for i in IMAGES}),
}


def read_all(masks, files, task):
    with tempfile.TemporaryDirectory() as folder:
        root, kind = Path(folder), TASKS[task]
        for number in IMAGES:
            save(root / f"images/{number}.png", photo(number, SHAPE))
            if masks:
                ids = squares([1, 2], number)
                save(root / f"{masks}/{number}.png", ids if masks == "masks" else np.dstack([ids, 0 * ids, 0 * ids]))
        for name, content in files.items():
            write_text(root / name, content)
        dataset = read_dataset(root, DataSpec(), kind.read_labels, with_objects=kind.has_objects)
        return [kind.truth(dataset.reader, sample) for sample in dataset.samples]


@pytest.mark.parametrize("name", FORMATS)
def test_datasets(name):
    masks, files = FORMATS[name]
    assert len(read_all(masks, files, "semantic")) == len(IMAGES)

    @fuzzing
    @given(st.data(), st.sampled_from(list(files)[:2]), st.sampled_from(["semantic", "instance"]))
    def reads_or_refuses(data, file, task):
        changed = files | {file: edited(data, files[file])}
        with capped():
            read_all(masks, changed, task)

    reads_or_refuses()


@pytest.mark.parametrize("task", ["semantic", "instance"])
def test_checkpoint_cards(task, tmp_path):
    bands = Bands(counts=(3,), used=(1, 2, 3), low=(0,) * 3, high=(255,) * 3)
    card, file = built_in_card("unet_small", task, (32, 32)), tmp_path / "model.safetensors"
    card = card.model_copy(update={"bands": bands, "model": card.model.model_copy(update={"options": {"width": 2}})})
    save_model(file, card, build_for(card, Sources()).state_dict())
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    with safe_open(file, "pt") as stored:
        header = json.loads(stored.metadata()["segbench"])
    assert bench.load_model(file, device="cpu").predict(photo(0, SHAPE)).shape == SHAPE

    @fuzzing
    @given(st.data(), st.integers(0, 4))
    def predicts_or_refuses(data, part):
        details = edited_tree(data, header["details"])
        forged = {"details": details, "details_crc32": zlib.crc32(json.dumps(details, sort_keys=True).encode())}
        changed = header | forged if part < 4 else edited(data, header)
        save_file(tensors, file, {"segbench": changed if isinstance(changed, str) else json.dumps(changed)})
        with capped():
            bench.load_model(file, device="cpu").predict(photo(0, SHAPE))

    predicts_or_refuses()
