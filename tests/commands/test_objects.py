"""Instance and panoptic studies, from the command line through to the predicted files."""

import json
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image
from pycocotools import mask as rle
from scenes import discs, write_discs
from support import ROOT, ToyProject, dashboard, save, segbench, wait_for, without_torch, write_text

import bench
from bench.data.synthetic import write_objects
from bench.tasks.objects.grouping import Maps, group
from bench.train.device import Device

STUDY = """
task = "{task}"
models = ["toy", "boxes"]
seeds = 1
[data]
path = "data"
[recipe]
epochs = {epochs}
batch_size = 2
lr = 0.004
[search]
trials = 0
[model.toy]
architecture = "toys:Toy"
options = {{ width = 24 }}
[model.boxes]
architecture = "mask_rcnn"
encoder = "tu-test_resnet"
options = {{ width = 16, box_width = 32, mask_layers = 1, proposals = 32, sampled = 16 }}
"""


def project_for(task, folder, epochs):
    project = ToyProject(folder, fresh=False)
    write_text(folder / "toy.toml", STUDY.format(task=task, epochs=epochs))
    shutil.copy(ROOT / "tests/toys.py", folder)
    if task == "instance":
        write_discs(folder / "data", {"train": 20, "val": 5, "test": 6})
    else:
        write_objects(folder / "data", {"train": 12, "val": 3, "test": 4}, (64, 96))
    return project


def test_an_instance_study(tmp_path, monkeypatch):
    """One test, so that only one process trains."""
    monkeypatch.chdir(tmp_path)
    project = project_for("instance", tmp_path, epochs=8)
    assert "use --task instance" in without_torch(tmp_path, "check", "data").stdout
    project.run()
    runs = project.csv().set_index("model")
    assert (runs.test_ap50 > 0.5).all() and (runs.test_ap < runs.test_ap50).all()
    assert "red ring" in project.markdown and "box AP" in project.markdown
    segbench("predict", runs.checkpoint["boxes"], "data/test/images", "--out", "boxes", "--overlays", cwd=tmp_path)
    bench.predict_files(runs.checkpoint["toy"], "data/test/images", "toy", trust_code=True, quiet=True)
    for name, run in runs.iterrows():
        scoring_gives_the_reports_ap(tmp_path, name, run)
        the_masks_table_and_json_list_the_same_objects(tmp_path / name)
        evaluated = bench.evaluate(run.checkpoint, "data", trust_code=True, quiet=True)
        assert (evaluated["seen"], evaluated["ap"]) == (25, pytest.approx(run.test_ap, abs=2e-3))
    python_finds_the_objects_of_a_mosaic(runs.checkpoint["toy"])
    a_corrected_table_is_not_replaced(tmp_path, runs.checkpoint["toy"])
    export_gives_maps_or_says_why_not(tmp_path, runs)
    project.add('[outside]\nother = "boxes"')
    again = project.study().runs.set_index("model")
    assert again.test_ap["other"] == pytest.approx(runs.test_ap["boxes"])
    with dashboard(tmp_path) as get:
        [study] = get("api/studies")["study_summaries"]
        assert len(get(f"api/studies/{study['study_id']}")["trials"]) >= 2


def scoring_gives_the_reports_ap(folder, name, run):
    scores = json.loads(without_torch(folder, "score", name, "data/test", "--task", "instance", "--json").stdout)
    keys = ("ap", "ap50", "ap75", "box_ap", "count_error")
    assert [scores[key] for key in keys] == pytest.approx([run[f"test_{key}"] for key in keys], abs=1e-5)


def the_masks_table_and_json_list_the_same_objects(out):
    table, document = pd.read_csv(out / "objects.csv"), json.loads((out / "objects.json").read_text())
    assert len(table) == len(document["annotations"]) > 10 and table.score.min() >= document["info"]["threshold"] - 1e-4
    for row, annotation in zip(table.itertuples(), document["annotations"]):
        runs, ids = annotation["segmentation"], np.asarray(Image.open(out / row.image))
        assert [row.area, row.left, row.top, row.width, row.height] == [rle.area(runs), *rle.toBbox(runs)]
        inside = rle.decode(runs) > 0
        assert ids[inside].all() and inside[ids == row.id].all()


def python_finds_the_objects_of_a_mosaic(checkpoint):
    image, ids = discs(0, (300, 400), count=200)
    found = bench.load_model(checkpoint, trust_code=True).predict(image)
    assert found.ids.shape == ids.shape
    assert len(found.objects) == pytest.approx(len(np.unique(ids)) - 1, rel=0.2)


def a_corrected_table_is_not_replaced(folder, checkpoint):
    table, before = folder / "toy/objects.csv", len(pd.read_csv(folder / "toy/objects.csv"))
    save(folder / "new/=1+1.png", discs(1)[0])
    bench.predict_files(checkpoint, "new", "toy", trust_code=True, quiet=True)
    assert (pd.read_csv(table).image != "'=1+1.png").sum() == before < len(pd.read_csv(table))
    table.write_text(corrected := table.read_text().replace("foreground", "cell"))
    with pytest.raises(bench.InputError, match=r"objects\.csv exists"):
        bench.predict_files(checkpoint, "new", "toy", trust_code=True, quiet=True)
    assert table.read_text() == corrected


def export_gives_maps_or_says_why_not(folder, runs):
    with pytest.raises(bench.InputError, match="boxes is a Mask R-CNN"):
        bench.export_model(runs.checkpoint["boxes"], "model.onnx")
    bench.export_model(runs.checkpoint["toy"], "model.onnx", trust_code=True)
    image, _ = discs(2)
    session = onnxruntime.InferenceSession("model.onnx")
    maps = Maps(*(output[0] for output in session.run(list(Maps._fields), {"image": image[None]})))
    model = bench.load_model(runs.checkpoint["toy"], trust_code=True, device="cpu")
    model.device = Device(model.device.where, torch.float32)
    expected = model.predict(image).candidates
    scores = sorted(found.score for found in group(maps, [1]))
    assert scores == pytest.approx(sorted(found.score for found in expected), abs=1e-3)


def test_a_panoptic_study_that_is_killed_resumes_exactly(tmp_path, monkeypatch):
    whole = project_for("panoptic", tmp_path / "whole", epochs=4)
    killed, words = whole.copy(tmp_path / "killed"), ("--workers", 1, "--set", "checkpoint_seconds=0")
    whole.run(*words)
    process = killed.start(*words)
    wait_for(lambda: killed.sql("SELECT 1 FROM bench_epochs WHERE epoch = 2 AND run LIKE 'boxes%'"))
    process.kill()
    process.communicate()
    first_epochs = killed.sql("SELECT * FROM bench_epochs WHERE epoch = 1")
    killed.run(*words)
    assert set(first_epochs) <= set(killed.sql("SELECT * FROM bench_epochs"))  # with their timings, so not redone
    curves = "SELECT run, epoch, train_loss, score FROM bench_epochs ORDER BY 1, 2"
    assert killed.sql(curves) == whole.sql(curves) and killed.csv().test_pq.tolist() == whole.csv().test_pq.tolist()
    assert "PQ of stuff" in whole.markdown
    monkeypatch.chdir(whole.folder)
    shutil.copytree("data", "truth", ignore=shutil.ignore_patterns("*train*", "*val*"))
    for run in whole.csv().itertuples():
        bench.predict_files(run.checkpoint, "data/test", run.model, trust_code=True, quiet=True)
        scores = bench.score_masks(run.model, "truth", task="panoptic")
        assert 0.1 < run.test_pq == pytest.approx(scores["pq"], abs=1e-5)
