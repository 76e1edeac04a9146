"""Splits do not leak, and do not move."""

import json
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance
from support import FIXTURES, photo, read, save, scene, splits_of, squares, stripes, write_pairs, write_text

import bench
from bench.core.errors import InputError

MASK = stripes([0, 1])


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


def write_named(root, names, first=0):
    for n, name in enumerate(names, first):
        save(root / f"images/{name}.png", photo(n))
        save(root / f"masks/{name}.png", MASK)
    return root


def splits_by(dataset, key):
    found = defaultdict(set)
    for name, split in splits_of(dataset).items():
        found[key(name)].add(split)
    return found


COPIES = {
    **{turn.name: lambda image, turn=turn: image.transpose(turn) for turn in Image.Transpose},
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.4),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.4),
    "flipped and darker": lambda image: ImageEnhance.Brightness(image.transpose(0)).enhance(0.6),
}


@pytest.mark.parametrize("change", COPIES)
def test_a_changed_copy_stays_with_its_original_whatever_its_name(tmp_path, change):
    for n in range(40):
        picture = COPIES[change](scene(n - 20)) if n >= 20 else scene(n)
        save(tmp_path / f"images/{n}.jpg", picture)
        save(tmp_path / f"masks/{n}.png", stripes([0, 1], picture.size[::-1]))
    groups = {int(sample.pair.image.file.stem): sample.group for sample in read(tmp_path).samples}
    assert all(groups[n] == groups[n + 20] for n in range(20)) and len(set(groups.values())) == 20


@pytest.mark.parametrize(
    ("pattern", "sources"),
    [
        ("patient{s:02}_slice{k:03}", 12),
        ("Subject-{s}_t{k}", 3),
        ("p{s}slice{k}", 6),
        ("TCGA_CS_{s}_19960809_{k}", 6),
        ("PT{s}/{k}", 6),
        ("P{s}_{k}", 4),
        ("{word}/{k:05}", 9),
        ("{word}_frame{k}", 4),
        ("{word}_tile_{k}_0", 4),
        ("area{s}_{k}00_512", 7),
        ("{word}{change}", 9),
    ],
)
def test_images_of_one_source_share_a_split(tmp_path, pattern, sources):
    changes = ["", "_flip", "_rot15", "_crop2", "-aug-1"]
    source_of = {
        pattern.format(s=s, k=k, word="abcdefghijkl"[s] * 3, change=changes[k]): s
        for s in range(sources)
        for k in range(5)
    }
    write_named(tmp_path, source_of)

    def spread(**settings):
        return max(map(len, splits_by(read(tmp_path, **settings), lambda name: source_of[name[7:-4]]).values()))

    assert spread() == 1 and spread(group=False) > 1


@pytest.mark.parametrize("pattern", ["{word}_{k}", "{word}/{k}", "20{s:02}_{k:06}", "frame_{s}{k}"])
def test_names_of_kinds_and_years_are_no_sources(tmp_path, pattern):
    names = [pattern.format(s=s, k=k, word="abcdef"[s] * 3) for s in range(6) for k in range(4)]
    assert len({sample.group for sample in read(write_named(tmp_path, names)).samples}) == 24


def test_folders_that_each_hold_one_class_are_no_sources(tmp_path):
    for n in range(36):
        save(tmp_path / f"images/kind{n % 6}/{n}.png", photo(n))
        save(tmp_path / f"masks/kind{n % 6}/{n}.png", stripes([0, 1 + n % 6]))
    assert len({sample.group for sample in read(tmp_path).samples}) == 36


def test_blank_slices_do_not_tie_patients_together(tmp_path):
    write_named(tmp_path, [f"patient{s}_{k}" for s in range(6) for k in range(3)])
    for patient in range(6):
        save(tmp_path / f"images/patient{patient}_0.png", 0 * photo(0))
    assert len({sample.group for sample in read(tmp_path).samples}) == 6


def test_exposures_of_the_same_things_are_no_sources(tmp_path):
    for exposure in range(6):
        write_named(tmp_path, [f"exp{exposure}_{7 * exposure + thing}" for thing in range(7)])
    assert len({sample.group for sample in read(tmp_path).samples}) == 7


def test_check_says_what_it_grouped_and_when_groups_are_too_few(tmp_path):
    six, two = (
        read(write_named(tmp_path / str(n), [f"case{s}_{k}" for s in range(n) for k in range(6)])) for n in (6, 2)
    )
    assert "in 6 groups, such as images/case0_0.png with" in six.notes[-1] and "1 in test" in six.warnings[-1]
    assert "too few to keep apart" in " ".join(two.warnings)


def held_out(dataset):
    return {int(Path(name).stem): split for name, split in splits_of(dataset).items() if int(Path(name).stem) >= 12}


@pytest.mark.parametrize("folder", ["eval", "Evaluation", "hold_out", "held-out", "testset", "TestA", "unseen"])
def test_a_held_out_folder_is_the_test_split(tmp_path, folder):
    write_pairs(tmp_path / "train", [MASK] * 12)
    write_pairs(tmp_path / folder, [MASK] * 3, first=12)
    assert held_out(read(tmp_path)) == dict.fromkeys((12, 13, 14), "test")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test.csv", "12.png\n13.png\n14.png\n"),
        ("Test.CSV", "My test images\n\nFile;Grade\n12.png;1\n;\n13.png;2\n14.png;0\n"),
        ("test.csv", ",image\n0,images/12.png\n1,images/13.png\n2,images/14.png\n"),
        ("lists/test.txt", "12 1 1 1\n13 2 1 1\n14 3 1 1\n"),
        ("holdout_ids.txt", "12\n13\n14\n"),
        ("test_public.tsv", "C:\\data\\12.png\tx\nC:\\data\\13.png\ty\nC:\\data\\14.png\tz\n"),
        ("meta.csv", "Filename,Split\n" + "".join(f"{n}.png,{'TEST' if n > 11 else 'train'}\n" for n in range(15))),
    ],
)
@pytest.mark.parametrize("folder", ["", "train"])
def test_a_held_out_list_is_the_test_split(tmp_path, name, text, folder):
    write_pairs(tmp_path / folder, [MASK] * 15)
    write_text(tmp_path / name, text)
    assert held_out(dataset := read(tmp_path)) == dict.fromkeys((12, 13, 14), "test")
    assert dataset.split_sizes == {"train": 10, "val": 2, "test": 3}


def test_every_test_list_is_held_out(tmp_path):
    write_text(write_pairs(tmp_path, [MASK] * 15) / "test.txt", "12")
    write_text(tmp_path / "test_hard.txt", "13\n14")
    assert held_out(read(tmp_path)) == dict.fromkeys((12, 13, 14), "test")


def test_trainval_gives_training_and_validation(tmp_path):
    write_pairs(tmp_path, [MASK] * 15)
    write_text(tmp_path / "trainval.txt", "\n".join(map(str, range(12))))
    write_text(tmp_path / "test.txt", "12\n13\n14")
    assert read(tmp_path).split_sizes == {"train": 10, "val": 2, "test": 3}
    write_text(tmp_path / "val.txt", "0\n1\n2\n3")
    assert read(tmp_path).split_sizes == {"train": 8, "val": 4, "test": 3}


@pytest.mark.parametrize("file", ["splits.json", "train_test_split.yaml"])
def test_a_mapping_can_give_the_splits(tmp_path, file):
    write_named(tmp_path, [f"{n:03}" for n in range(15)])
    write_text(tmp_path / file, {"train": [*range(12)], "test": ["012.png", 13, 14]})
    assert held_out(read(tmp_path)) == dict.fromkeys((12, 13, 14), "test")


def test_lists_of_folds_are_refused_until_one_is_chosen(tmp_path):
    for fold, split in np.ndindex(2, 2):
        names = "\n".join(str(n) for n in range(16) if n % 2 == (fold + split) % 2)
        write_text(write_pairs(tmp_path, [MASK] * 16) / f"{('train', 'val')[split]}_fold{fold}.txt", names)
    with pytest.raises(InputError, match="are folds"):
        read(tmp_path)
    assert read(tmp_path, splits={"train_fold0": "train", "val_fold0": "val"}).split_sizes["val"] == 8


def test_file_names_can_give_the_splits(tmp_path):
    dataset = read(write_named(tmp_path, [*(f"train_{n}" for n in range(9)), "testA_1", "testB_1"]))
    assert {name for name, split in splits_of(dataset).items() if split == "test"} == {
        "images/testA_1.png",
        "images/testB_1.png",
    }


@pytest.mark.parametrize("as_list", [False, True])
def test_what_may_be_held_out_is_refused_with_advice_that_works(tmp_path, as_list):
    if as_list:
        write_text(write_pairs(tmp_path, [MASK] * 15) / "exam.txt", "12\n13\n14")
    else:
        write_pairs(tmp_path / "train", [MASK] * 12)
        write_pairs(tmp_path / "exam", [MASK] * 3, first=12)
    with pytest.raises(InputError, match=r"unclear whether 'exam' is held out.*data\.splits\.exam=test"):
        read(tmp_path)
    assert set(held_out(read(tmp_path, splits={"exam": "test"})).values()) == {"test"}
    assert read(tmp_path, own_splits=False).split_sizes == {"train": 11, "val": 2, "test": 2}


class Changing:
    """A dataset in a project. An image is known by its number, which no change touches."""

    def __init__(self, folder, random):
        self.project, self.root, self.random, self.names, self.next = folder, folder / "data", random, {}, 0
        for _ in range(20):
            self.add()

    def write(self, number, name, picture):
        self.names[number] = name
        save(self.root / f"images/{name}.png", picture)
        save(self.root / f"masks/{name}.png", squares([1, 2][: 1 + number % 2], number))

    def any(self):
        return self.random.choice(sorted(self.names))

    def picture(self, number):
        return np.array(Image.open(self.root / f"images/{self.names[number]}.png"))

    def add(self, name="", picture=None):
        self.next += 1
        self.write(self.next, name or f"n{self.next}", photo(self.next) if picture is None else picture)

    def add_many(self):
        for _ in range(self.random.randint(1, 15)):
            self.add()

    def add_copy(self):
        self.add(picture=self.random.choice([np.array, np.fliplr])(self.picture(self.any())))

    def add_bridge(self):
        """A copy of one image that is named as a copy of another."""
        self.add(f"{self.names[self.any()]}_aug{self.next}", self.picture(self.any()))

    def remove(self, number=None):
        name = self.names.pop(number or self.any())
        for kind in ("images", "masks"):
            (self.root / f"{kind}/{name}.png").unlink()

    def rename_all_as_patients(self):
        for number in list(self.names):
            picture = self.picture(number)
            self.remove(number)
            self.write(number, f"patient{number % 7}_{number}", picture)

    def edit_mask(self):
        save(self.root / f"masks/{self.names[self.any()]}.png", squares([3, 3, 1]))

    def save_again(self):
        number = self.any()
        save(self.root / f"images/{self.names[number]}.png", self.picture(number), compress_level=self.next % 5)

    def move(self):
        self.root = self.root.rename(f"{self.root}x")

    def splits(self):
        files = {file["image"]: file["split"] for file in bench.check(self.root, out=self.project, quiet=True)["files"]}
        return {number: files[f"images/{name}.png"] for number, name in self.names.items()}


CHANGES = [
    "add",
    "add_many",
    "add_copy",
    "add_bridge",
    "remove",
    "rename_all_as_patients",
    "edit_mask",
    "save_again",
    "move",
]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(CHANGES), min_size=2, max_size=5), st.randoms(use_true_random=False))
def test_no_change_moves_an_image_except_to_part_it_from_a_new_copy(changes, random):
    with tempfile.TemporaryDirectory() as folder:
        data = Changing(Path(folder), random)
        first, is_bridged = data.splits(), False
        for change in changes:
            getattr(data, change)()
            is_bridged |= change == "add_bridge"
            for number, split in data.splits().items():
                if split == "left out":
                    assert is_bridged and first.get(number) != "test"
                else:
                    assert first.setdefault(number, split) == split


def test_new_images_fill_up_the_shares(tmp_path):
    bench.check(write_pairs(tmp_path / "data", [MASK] * 10), out=tmp_path)
    grown = bench.check(write_pairs(tmp_path / "data", [MASK] * 90, first=10), out=tmp_path)
    assert grown["splits"] == {"train": 70, "val": 15, "test": 15}


def test_splits_that_were_only_checked_give_way_to_another_grouping(tmp_path):
    data = write_named(tmp_path / "data", [f"case{n % 3}_{n}" for n in range(36)])
    for group, sizes in ((True, [12, 12, 12]), (False, [25, 6, 5])):
        found = bench.check(data, out=tmp_path, settings={"data.group": group})
        assert list(found["splits"].values()) == sizes


def test_a_study_binds_its_splits_and_lists_them(toy):
    for split in ("train", "val", "test"):
        for file in (toy.folder / "data" / split).glob("*/*"):
            save(toy.folder / f"flat/{file.parent.name}/{split[::-1]}{file.name}", Image.open(file))
    toy.study(data=toy.folder / "flat", models="narrow", epochs=1)
    listed = (toy.folder / "reports/toy-flat/splits.csv").read_text(encoding="utf-8-sig").splitlines()
    shutil.copytree(toy.folder / "flat", toy.folder / "copy")
    for folder, forget in (("flat", False), ("copy", False), ("flat", True)):
        if forget:  # the database still knows them by name
            shutil.rmtree(toy.folder / "studies/splits")
        for n in range(3):
            save(toy.folder / folder / f"images/new{n}{forget}.png", photo(n + 9 * forget))
            save(toy.folder / folder / f"masks/new{n}{forget}.png", squares([1]))
        files = bench.check(toy.folder / folder, out=toy.folder, settings={"data.group": False})["files"]
        kept = [f"{file['image']},{file['split']}" for file in files if "new" not in file["image"]]
        assert listed[0] == "image,split,group" and kept == [row.rpartition(",")[0] for row in listed[1:]]


def test_a_format_1_project_keeps_its_test_images(tmp_path):
    shutil.copytree(FIXTURES / "format-1/studies", tmp_path / "studies")
    names = [f"patient{n // 5}_{n}" for n in range(40)]
    stored = [f"images/{name}.png" for name in names[:30:6]]
    with closing(sqlite3.connect(tmp_path / "studies/bench.db")) as database, database:
        change = "UPDATE bench_comparisons SET dataset = json_set(dataset, '$.test_names', json(?))"
        database.execute(change, [json.dumps(stored)])
    for count in (30, 35):
        files = bench.check(write_named(tmp_path / "data", names[:count]), out=tmp_path)["files"]
        assert [f["image"] for f in files if f["split"] == "test" and int(f["image"][16:-4]) < 30] == stored


def test_a_damaged_record_is_named(tmp_path):
    bench.check(write_pairs(tmp_path / "data", [MASK] * 6), out=tmp_path)
    (record,) = (tmp_path / "studies/splits").iterdir()
    record.write_text(json.dumps([1]))
    with pytest.raises(InputError, match="record of splits, is damaged"):
        bench.check(tmp_path / "data", out=tmp_path)
