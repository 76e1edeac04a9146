"""What the verdict may and may not claim, on made-up results."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import save, segbench
from torchmetrics.functional.classification import binary_f1_score, binary_jaccard_index

import bench
from bench.store.history import Store
from bench.store.project import Project
from benchmarks.synthetic import write_results


def made(folder, accuracy, seeds=3, names="abc"):
    write_results(folder, accuracy, seeds, images=40, names=list(names))
    return Store(Project.at(folder))


def load(folder):
    return bench.load_results("made", out=folder)


def mispredict(store, model, classes, as_class=0):
    """Make every run of a model give those true classes' pixels to another class, and never predict them."""
    for run in store.runs():
        if run.spec.name == model:
            test = store.arrays(run.id, "test")
            cells = test["cells"]
            cells[np.isin(cells[:, 1:3], classes).any(1), 2] = as_class
            store.finish_run(run.id, run.status, 999, test=test)


def test_one_seed_proves_nothing_however_wide_the_gap(tmp_path):
    made(tmp_path, {"weak": 0.5, "strong": 0.95}, seeds=1)
    found = load(tmp_path)
    assert found.verdict.startswith("Use strong") and "may be the luck of training" in found.verdict
    report = found.write_report().read_text()
    assert "one seed cannot tell" in report
    assert not [claim for claim in ("beats", "worse", "cheapest", "told apart") if claim in report]


def test_three_seeds_prove_that_gap(tmp_path):
    made(tmp_path, {"weak": 0.5, "strong": 0.95})
    assert "It beats every other model" in load(tmp_path).verdict


@pytest.mark.parametrize(("most", "limited"), [(40, True), (150, False)])
def test_the_first_sentence_is_limited_to_a_budget_that_ran_out(tmp_path, most, limited):
    write_results(tmp_path, {"a": 0.8}, 1, 12, list("abc"), epochs=40, most_epochs=most)
    assert load(tmp_path).verdict.startswith("Use a at a budget of 40 epochs, the only") == limited


def test_a_class_that_is_never_found_is_named(tmp_path):
    store = made(tmp_path, {"finds": 0.8, "misses": 0.8, "also": 0.8}, names=["grass", "team", "*ball*"])
    for model in ("misses", "also"):
        mispredict(store, model, [2])
    found = load(tmp_path)
    assert "also and misses never find “*ball*”." in found.verdict and "finds never" not in found.verdict
    assert "“*ball*”" in found.write_report().with_name("report.html").read_text()


def test_a_model_no_better_than_the_commonest_class_is_neither_recommended_nor_the_cheapest(tmp_path):
    store = made(tmp_path, {"cheap": 0.8, "fair": 0.55, "validates_best": 0.8}, names=["background", "vessel"])
    for model in ("cheap", "validates_best"):
        mispredict(store, model, [1])
    found = load(tmp_path)
    assert found.verdict.startswith("Use fair") and "cheapest" not in found.verdict
    assert "validates_best and cheap are no better than always predicting “background”" in found.verdict
    assert found.baseline.test_miou == found.table.test_miou["cheap"] == pytest.approx(0.25)
    mispredict(store, "fair", [1])
    assert load(tmp_path).verdict.startswith("No model can be recommended")
    assert "Always “background”" in load(tmp_path).write_report().read_text()


def test_with_two_classes_the_foreground_leads(toy):
    for file in toy.folder.glob("data/*/masks/*.png"):
        save(file, np.isin(np.asarray(Image.open(file)), [3, 4]).astype(np.uint8))
    (toy.folder / "data/classes.csv").write_text("id,name\n0,pitch\n1,player\n")
    done = toy.run("--models", "wide", "--epochs", 12)
    results = toy.csv().iloc[0]
    bench.predict_files(
        bench.load_model(toy.folder / results.checkpoint, trust_code=True),
        toy.folder / "data/test/images",
        toy.folder / "masks",
    )
    predicted, true = (
        torch.tensor(np.stack([Image.open(file) for file in sorted((toy.folder / folder).glob("*.png"))]))
        for folder in ("masks", "data/test/masks")
    )
    iou, dice = binary_jaccard_index(predicted, true).item(), binary_f1_score(predicted, true).item()
    assert (results.test_foreground_iou, results.test_foreground_dice) == pytest.approx((iou, dice), abs=2e-3)
    assert f"Its test foreground IoU is {results.test_foreground_iou:.3f} (95%" in done.stdout
    assert f"val foreground Dice {results.val_foreground_dice:.3f}" in done.stderr
    assert "| Model | Test foreground IoU | 95% interval |" in toy.markdown and "is “player”" in toy.markdown
    found = bench.load_results("toy", out=toy.folder)
    row = found.table.loc["wide"]
    assert row.test_foreground_iou_low < iou < row.test_foreground_iou_high and row.test_miou_low < row.test_miou
    assert found.baseline.test_miou == pytest.approx((1 - true.float().mean().item()) / 2)
    assert f"Foreground: IoU {iou:.3f}" in segbench("score", "masks", "data/test/masks", cwd=toy.folder).stdout


def test_with_more_classes_the_foreground_stands_beside_the_means(tmp_path):
    made(tmp_path, {"a": 0.8}, names=["cat", "_Background_", "dog"])
    found = load(tmp_path)
    assert found.table.test_foreground_iou["a"] == pytest.approx(found.class_iou.a[["cat", "dog"]].mean())
    assert "Its test mIoU" in found.verdict and "foreground mIoU" in found.verdict
    assert list(pd.read_csv(found.write_report().with_name("results.csv")).columns[-5:-3]) == [
        "cause",
        "val_foreground_dice",
    ]
