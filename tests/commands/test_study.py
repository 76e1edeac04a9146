"""Whole studies, through the command line."""

import re
import shutil
import socket
from contextlib import closing

import numpy as np
import optuna
import pandas as pd
import pytest
from PIL import Image
from support import dashboard, save, segbench, without_torch

import bench

FINISHED_TRIALS = "SELECT lr.param_value, state FROM trials JOIN studies USING (study_id) JOIN trial_params lr USING (trial_id) WHERE study_name LIKE '%/search/%' AND param_name = 'lr' ORDER BY number"  # noqa: E501


def test_a_study_tunes_trains_and_reports(finished):
    results, history, trials = (finished.csv(name) for name in ("results", "history", "trials"))
    assert results[["model", "seed", "status"]].to_numpy().tolist() == [
        [model, seed, "complete"] for model in ("narrow", "wide") for seed in (0, 1)
    ]
    for run in results.itertuples():
        best = history[history.run == run.run].sort_values("val_dice").iloc[-1]
        assert (run.best_epoch, run.train_loss, run.val_miou) == (best.epoch, best.train_loss, best.val_miou)
        assert [file.name for file in (finished.folder / run.checkpoint).parent.iterdir()] == ["best.safetensors"]
        own = trials[(trials.model == run.model) & trials.search.str.contains("/rate/")]
        assert run.lr == own.lr[own.val_dice[own.status == "complete"].idxmax()]
        assert own.lr.max() / own.lr.min() == pytest.approx(10)
    assert len(trials) == 6 + 2 * 3 and "pruned" in set(trials.status)
    assert re.findall(r"(\w+) seed (\d), lr", finished.output.stderr) == [
        (m, s) for s in "01" for m in ("narrow", "wide")
    ]
    assert "Test mIoU" in finished.output.stdout and "trial 0" not in finished.output.stdout


def test_a_search_opens_with_the_usual_rates_that_its_range_allows(toy):
    toy.run("--trials", 3, "--shared-params", "--models", "narrow", "--set", "search.lr=[0.002, 0.02]")
    *opening, drawn = (rate for rate, _ in toy.sql(FINISHED_TRIALS))
    assert opening == [0.003, 0.01] and 0.002 <= drawn <= 0.02 and drawn not in opening


def test_optuna_sees_the_same_trials(finished):
    storage = f"sqlite:///{finished.database}"
    for name, ours in finished.csv("trials").groupby("search"):
        theirs = optuna.load_study(study_name=name, storage=storage).trials
        assert [(t.state.name.lower(), len(t.intermediate_values)) for t in theirs] == list(
            zip(ours.status, ours.epochs)
        )
        assert [t.value for t in theirs] == pytest.approx(ours.val_dice.tolist())


def test_repeating_it_in_a_copied_folder_trains_nothing(finished, tmp_path):
    moved = finished.copy(tmp_path / "moved & renamed? 100%")
    (moved.report / "summary.png").unlink()
    assert "already trained" in without_torch(moved.folder, "--study", "toy.toml", *moved.FULL).stderr
    assert moved.outcome() == finished.outcome() and (moved.report / "summary.png").exists()


def test_a_search_stopped_after_three_trials_goes_on_to_the_same_six(finished, toy):
    toy.run("--trials", 3, "--shared-params", "--models", "narrow")
    assert "`--shared-params`" in (toy.report / "README.md").read_text()
    first = toy.sql("SELECT * FROM bench_runs WHERE search IS NOT NULL")
    toy.run("--trials", 6, "--shared-params", "--models", "narrow")
    assert toy.sql(FINISHED_TRIALS) == finished.sql(FINISHED_TRIALS) and len(set(toy.sql(FINISHED_TRIALS))) == 6
    assert set(first) < set(toy.sql("SELECT * FROM bench_runs"))


def test_rerun_more_seeds_and_clean(finished, tmp_path):
    project = finished.copy(tmp_path / "copy")
    before = project.csv()
    output = project.run("--trials", 6, "--seeds", 3, "--models", "wide")
    assert re.findall(r"(\w+) (\w+ \d), lr", output.stderr) == [("wide", "seed 2")]
    project.run(*project.FULL, "--models", "Narrow", "--rerun")
    after = project.csv()
    assert after.run[:4].tolist() == [*(before.run[:2] + "-2"), *before.run[2:]] and len(after) == 5
    assert after.test_miou[:4].tolist() == before.test_miou.tolist()
    listing = segbench("clean", cwd=project.folder).stdout
    assert before.run[0] in listing and (project.folder / before.checkpoint[0]).exists()
    segbench("clean", "--yes", cwd=project.folder)
    assert {folder.name for folder in (project.folder / "studies/runs").iterdir()} == set(after.run)
    assert project.sql(f"SELECT count(*) FROM bench_epochs WHERE run = '{before.run[0]}'") == [(3,)]


def test_an_edited_mask_makes_new_runs_and_keeps_the_old_apart(finished, tmp_path):
    project = finished.copy(tmp_path / "copy")
    mask = project.folder / "data/train/masks/scene-000.png"
    save(mask, np.asarray(Image.open(mask))[::-1].copy())
    assert "new comparison" in project.run("--models", "narrow").stderr
    assert project.csv().model.tolist() == ["narrow"] and project.csv().run[0] not in set(finished.csv().run)
    assert set(finished.sql("SELECT * FROM bench_epochs")) < set(project.sql("SELECT * FROM bench_epochs"))


def test_the_python_interface_with_folds_crops_a_full_search_and_an_outside_entry(toy):
    shutil.copytree(toy.folder / "data/test/masks", toy.folder / "oracle")
    search = {"search.per_model": "full", "search.loss": ["cross_entropy"], "search.scale": [[1, 1], [0.5, 1]]}
    settings = search | {"folds": 2, "data.crop": True, "outside.oracle": "oracle"}
    found = bench.run_study(
        toy.folder / "toy.toml", out=toy.folder, models=["wide"], trials=2, epochs=2, settings=settings
    )
    assert found.runs[["model", "fold"]].to_numpy().tolist() == [["wide", 0], ["wide", 1], ["oracle", 0]]
    assert found.table.test_miou["oracle"] == 1 and found.verdict.startswith("Use wide")
    assert found.trials.groupby("model").size().to_dict() == {"wide": 2}
    assert all("cross_entropy" in spec for (spec,) in toy.sql("SELECT spec FROM bench_runs WHERE key LIKE 'wide%'"))
    model = bench.load_model(found.best_checkpoint, trust_code=True)
    assert model.predict(np.zeros((70, 99, 3), np.uint8)).shape == (70, 99) and model.classes[-1] == "ball"
    pd.testing.assert_frame_equal(bench.load_results("toy", out=toy.folder).runs, found.runs)


def test_the_demo_says_that_it_is_one(tmp_path):
    words = ("--study", "UNet", "--models", "unet_small", "--trials", 0, "--epochs", 1)
    plan = segbench(*words, "--plan", cwd=tmp_path).stdout
    assert re.search(r"benchmark\s+unet_small\s+1\s+1\s+0:00:\d\d", plan) and "Disk: up to" in plan
    assert not (tmp_path / "studies/bench.db").exists()
    assert "synthetic demo" in segbench(*words, cwd=tmp_path).stderr
    assert "**Synthetic demo**" in (tmp_path / "reports/unet/README.md").read_text()


def test_the_dashboard_serves_trials_runs_and_pictures_on_loopback(finished):
    with dashboard(finished.folder) as get:
        studies = get("api/studies")["study_summaries"]
        assert sorted(study["study_name"].split("/")[1] for study in studies) == ["benchmark", "rate", "rate", "search"]
        for study in studies:
            trials = get(f"api/studies/{study['study_id']}")["trials"]
            assert all(trial["intermediate_values"] and len(trial["artifacts"]) == 1 for trial in trials)
            path = f"artifacts/{study['study_id']}/{trials[0]['trial_id']}/{trials[0]['artifacts'][0]['artifact_id']}"
            assert get(path).startswith(b"\x89PNG")


def test_a_busy_port_is_explained(finished):
    with closing(socket.create_server(("127.0.0.1", 0))) as taken:
        assert "in use" in segbench("dashboard", "--port", taken.getsockname()[1], cwd=finished.folder, expect=2).stderr
