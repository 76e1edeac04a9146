"""From a finished study onwards: evaluate, fine-tune, fit finally, and choose the metrics."""

import json
import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image
from support import save, segbench, write_text

import bench
from bench.data.synthetic import CLASSES, write_sample

pytestmark = pytest.mark.usefixtures("blank_charts")


def best_of(project):
    return bench.load_results("toy", out=project.folder)


def evaluate(project, data, checkpoint=None, **options):
    checkpoint = checkpoint or best_of(project).best_checkpoint
    return bench.evaluate(checkpoint, data, trust_code=True, quiet=True, device="cpu", **options)


def test_evaluate_leaves_out_what_the_model_saw_and_gives_the_files_own_score(finished):
    found = best_of(finished)
    done = segbench("evaluate", found.best_checkpoint, "data", "--json", "--trust-code", cwd=finished.folder)
    scores, own = json.loads(done.stdout), found.checkpoint_scores["test_miou"]
    assert (scores["seen"], scores["images"]) == (16, 6) and scores["miou"] == pytest.approx(own, abs=1e-3)
    assert own != found.table.test_miou.iloc[0]
    assert all(f"That file has test mIoU {own:.3f}" in text for text in (finished.output.stdout, finished.markdown))
    rows = finished.csv("images").query("run == @found.best_checkpoint.parent.name")
    assert len(rows) == 6 * len(CLASSES)
    by_class = rows.groupby(["class", "group"]).nsd.mean().groupby("class").mean()
    assert by_class.mean() == pytest.approx(scores["nsd"], abs=2e-3)


def test_an_image_is_known_again_under_another_name_and_in_another_format(finished, tmp_path):
    for number, split in enumerate(("train", "val", "test")):
        source = finished.folder / "data" / split
        save(tmp_path / f"images/{number}.jpg", Image.open(source / "images/scene-001.png"), quality=80)
        save(tmp_path / f"masks/{number}.png", Image.open(source / "masks/scene-001.png"))
    assert (scores := evaluate(finished, tmp_path))["seen"] == 2 and scores["images"] == 1
    (tmp_path / "images/2.jpg").unlink()
    with pytest.raises(bench.InputError, match="All 2 images"):
        evaluate(finished, tmp_path)


def test_evaluate_remembers_merges_and_ignores_and_matches_labels_by_name(toy, tmp_path):
    found = toy.study(models="wide", ignore="ball", settings={"data.merge.players": ["team A", "team B"]})
    expected = evaluate(toy, toy.folder / "data")
    assert list(expected["iou"]) == [*CLASSES[:3], "players"]
    assert expected["miou"] == pytest.approx(found.table.test_miou.iloc[0], abs=1e-6)
    bare = shutil.copytree(toy.folder / "data/test", tmp_path / "bare")  # the same ids, without a class file
    assert evaluate(toy, bare)["iou"] == expected["iou"]
    for file in bare.glob("masks/*"):
        save(file, 5 - np.array(Image.open(file)))
    write_text(bare / "classes.txt", "\n".join(CLASSES[::-1]).upper())
    assert evaluate(toy, bare)["iou"] == expected["iou"]
    write_text(bare / "classes.txt", "\n".join(CLASSES[::-1]).replace("crowd", "fans"))
    with pytest.raises(bench.InputError, match="hold fans, which wide was not trained on"):
        evaluate(toy, bare)
    assert evaluate(toy, bare, settings={"data.merge.crowd": ["fans"]})["iou"] == expected["iou"]


def test_fine_tuning_starts_from_the_checkpoint_and_tests_on_new_images_alone(finished, toy):
    earlier = best_of(finished)
    write_sample(toy.folder / "new", {"more": 12}, seed=1)
    pooled = toy.folder / "pooled"
    for source in [finished.folder / "data/train", finished.folder / "data/val", toy.folder / "new/more"]:
        for file in source.glob("*/*.png"):
            save(pooled / file.parent.name / f"{source.name[::-1]}{file.name}", Image.open(file))
    for mask in pooled.glob("masks/erom*"):
        save(mask, np.pad(np.array(Image.open(mask))[8:], ((8, 0), (0, 0)), constant_values=6))
    write_text(pooled / "classes.txt", "\n".join([*CLASSES, "sky"]))
    tuned = toy.study(data=pooled, init=earlier.best_checkpoint, settings={"data.group": False, "data.similarity": 1})
    assert list(tuned.table.index) == [earlier.table.index[0]]
    assert {name[:11] for name in tuned.images.image} == {"images/erom"} and "sky" in tuned.class_scores.index
    assert tuned.history.epoch.tolist() == [0, 1, 2, 3]
    assert tuned.history.val_dice[0] > 0.6 * earlier.table.val_dice.iloc[0]
    assert evaluate(toy, pooled, tuned.best_checkpoint)["images"] == tuned.images.image.nunique()


def test_a_test_split_that_the_checkpoint_learnt_from_is_cut_down_or_refused(finished, toy):
    checkpoint, data = best_of(finished).best_checkpoint, toy.folder / "data"
    for kind in ("images", "masks"):
        (data / f"train/{kind}/scene-000.png").rename(data / f"test/{kind}/moved.png")
    with toy.context(init=checkpoint) as context:
        assert context.dataset.split_sizes == {"train": 11, "val": 4, "test": 6, "left out": 1}
    for file in data.glob("test/*/scene-*"):
        file.unlink()
    with pytest.raises(bench.InputError, match="learnt from every test image"), toy.context(init=checkpoint):
        pass


def test_a_final_fit_takes_the_validation_images_and_is_handed_over(finished, tmp_path):
    project, before = finished.copy(tmp_path / "copy"), best_of(finished)
    output = project.run(*project.FULL, "--final")
    found = best_of(project)
    final, own = found.best_checkpoint, found.checkpoint_scores["test_miou"]
    assert final.parent.name not in set(found.runs.run) and found.table.equals(before.table)
    assert all(f"{own:.3f}" in text and "final fit" in text for text in (output.stdout, project.markdown))
    assert evaluate(project, project.folder / "data")["miou"] == pytest.approx(own, abs=1e-3)
    past = bench.load_model(final, trust_code=True).card.provenance
    assert (len(past.trained_on), len(past.selected_on)) == (16, 0)
    best_epoch = before.runs.set_index("run").best_epoch[before.best_checkpoint.parent.name]
    assert project.sql(f"SELECT count(*) FROM bench_epochs WHERE run = '{final.parent.name}'") == [(best_epoch,)]
    segbench("clean", "--yes", cwd=project.folder)
    assert final.exists() and "Training" not in project.run(*project.FULL, "--final").stderr


def test_a_race_ends_with_a_final_fit_that_the_report_names(toy):
    found = toy.study(models="wide", budget="5m", final=True, settings={"race": True, "recipe.epoch_images": 24})
    assert found.checkpoint_summary.startswith("The final fit") and "is the final fit" in found.report.read_text()
    assert found.best_checkpoint.parent.name not in set(found.runs.run)


def test_the_report_tries_ensembles_and_predict_runs_them(finished, tmp_path):
    rows = re.findall(r"\| (\d) seeds?(, 2 flipped views)? \| ([\d.]+) \|.*\| (\d)× \|", finished.markdown)
    assert [cost for *_, cost in rows] == ["1", "2", "2", "4"] and len({score for _, _, score, _ in rows}) > 1
    found = best_of(finished)
    own = found.runs[found.runs.model == found.table.index[0]]
    assert float(rows[0][2]) == pytest.approx(own.val_dice.max(), abs=2e-3)
    first, second = (finished.folder / path for path in own.checkpoint)
    words = shlex.split(f"predict {first} data/test/images --out {tmp_path} --with {second} --flips --trust-code")
    segbench(*words, cwd=finished.folder)
    image = np.array(Image.open(finished.folder / "data/test/images/scene-000.png"))
    models = [bench.load_model(file, trust_code=True) for file in (first, second)]
    views = [own for m in models for own in (m.probabilities(image), m.probabilities(image[:, ::-1])[..., ::-1])]
    assert (np.mean(views, axis=0).argmax(0) == Image.open(tmp_path / "scene-000.png")).mean() > 0.98


def test_a_binary_study_with_its_own_metrics_threshold_and_pixel_size(toy):
    binary = {
        "data.merge.background": ["pitch", "crowd", "advertising"],
        "data.merge.player": ["team A", "team B", "ball"],
    }
    settings = binary | {"recipe.select_by": "image_dice", "compare_by": "NSD"}
    found = toy.study(settings=settings, fit_threshold=True)
    assert "Its test surface Dice is" in found.verdict and found.table.val_image_dice.is_monotonic_decreasing
    assert "test_nsd" in found.score_titles
    assert found.table.test_nsd_low.iloc[0] < found.table.test_nsd.iloc[0] < found.table.test_nsd_high.iloc[0]
    assert toy.sql("SELECT max(score) FROM bench_epochs") == [(found.table.val_image_dice.max(),)]
    assert bench.load_model(found.best_checkpoint, trust_code=True).threshold != 0.5
    scores = evaluate(toy, toy.folder / "data")
    assert scores["nsd"] == pytest.approx(found.checkpoint_scores["test_nsd"]) and 0.7 < scores["roc_auc"] <= 1
    in_pixels = found.images.hd95
    in_mm = toy.study(settings=settings | {"data.pixel_size": 0.5, "data.pixel_unit": "mm"}, fit_threshold=True)
    assert in_mm.runs.run.equals(found.runs.run) and "Distances are in mm" in toy.markdown
    assert in_mm.images.hd95.tolist() == pytest.approx((in_pixels / 2).tolist(), abs=1e-5, nan_ok=True)
    assert evaluate(toy, toy.folder / "data", settings={"data.pixel_size": 0.5})["hd95"] == pytest.approx(
        scores["hd95"] / 2
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "data"}, "would go unused"),
        ({"weights": "toy.toml"}, "is a file. To go on from a checkpoint, use --init"),
        ({"weights": "gone"}, "does not exist"),
        ({"init": "toy.toml"}, "not a segbench checkpoint"),
        ({"fit_threshold": True}, "two classes"),
        ({"settings": {"compare_by": "hd95"}}, "Choose from: dice, miou, image_dice, image_iou, nsd"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message, toy, monkeypatch):
    monkeypatch.chdir(toy.folder)
    with pytest.raises(bench.InputError, match=message):
        toy.study(**options)
