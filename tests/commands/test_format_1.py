"""Projects that format 1 wrote open whole."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from support import FIXTURES, former_settings, segbench

import bench
from bench.store.history import Store
from bench.store.project import Project
from bench.study.command import as_toml


def as_it_was_run(folder):
    """The changelog's options for going on with a model: the former recipe, and the settings that were chosen."""
    recipe = next(run.spec.recipe for run in Store(Project.at(folder)).runs() if not run.search and run.devices)
    stated = {f"recipe.{key}": getattr(recipe, key) for key in ("lr", "weight_decay", "loss", "scale", "batch_size")}
    settings = former_settings() | stated
    return ["--trials", 0, *(word for key, value in settings.items() for word in ("--set", f"{key}={as_toml(value)}"))]


def test_what_format_1_stored_still_opens_and_is_not_trained_again(tmp_path):
    shutil.copytree(FIXTURES / "format-1", tmp_path, dirs_exist_ok=True)
    stored = bench.load_results("stored", out=tmp_path)
    expected = np.genfromtxt(tmp_path / "expected.csv", delimiter=",", names=True)
    np.testing.assert_allclose(stored.runs[list(expected.dtype.names)].astype(float), expected.tolist())
    assert len(stored.trials) == 5 and len(stored.history) == 2 * 12 and stored.write_report().exists()
    bench.predict_files(stored.best_checkpoint, tmp_path / "data/test/images", tmp_path / "masks")
    scores = bench.score_masks(tmp_path / "masks", tmp_path / "data/test/masks")
    assert scores["miou"] == pytest.approx(stored.runs.test_miou[stored.runs.val_dice.idxmax()], abs=0.02)
    assert "already trained" in segbench("--study", "stored.toml", *as_it_was_run(tmp_path), cwd=tmp_path).stderr


@pytest.fixture
def stopped(tmp_path):
    """Killed in its last run. It has folds with a seed, a model that imports a module, and an outside entry."""
    shutil.copytree(FIXTURES / "format-1-interrupted", tmp_path, dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "format-1/data", tmp_path / "data")
    return tmp_path


def test_an_interrupted_run_resumes_and_nothing_else_is_trained(stopped):
    store = Store(Project.at(stopped))
    before = {run.id: store.curve(run.id) for run in store.runs()}
    assert "Training 1 run" in segbench("--study", "stopped.toml", *as_it_was_run(stopped), cwd=stopped).stderr
    assert {run.id for run in store.runs()} == before.keys()
    for run_id, curve in before.items():  # with their timings, so none was redone
        assert store.curve(run_id)[: len(curve) - 1] == curve[:-1]
    expected = pd.read_csv(stopped / "expected.csv")  # as format 1 itself went on, in float32
    history = pd.read_csv(stopped / "reports/stopped-data/history.csv")[expected.columns]
    exact = all("float32" in device for run in store.runs() for device in run.devices)
    pd.testing.assert_frame_equal(history, expected, atol=1e-3 if exact else 0.03)


def test_inputs_that_format_1_left_out_of_its_ids_count_from_now_on(stopped):
    def runs_left(*words):
        shown = segbench("--study", "stopped.toml", "--plan", *as_it_was_run(stopped), *words, cwd=stopped).stdout
        return int(re.search(r"benchmark\s+own\s+(\d+)", shown)[1])

    assert (runs_left(), runs_left("--set", "data.split_seed=0")) == (1, 2)
    with (stopped / "own_layers.py").open("a") as file:
        file.write("EDITED = True\n")
    assert runs_left() == 2


def test_its_report_is_set_aside_since_it_may_have_been_edited(stopped):
    (folder := stopped / "reports/stopped-data").mkdir(parents=True)
    (folder / ".segbench.json").write_text(json.dumps({"state": "old", "files": ["README.md", "gone.png"]}))
    (folder / "README.md").write_text("My notes")
    assert "earlier" in segbench("report", "--study", "stopped", cwd=stopped).stderr
    assert (folder / "earlier/README.md").read_text() == "My notes" and "**Use" in (folder / "README.md").read_text()
