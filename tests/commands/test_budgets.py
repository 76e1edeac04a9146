"""Races and fitted studies, by command line. Whether they keep to the clock is for `benchmarks.budgets` to show."""

import json
import re
import shlex
import signal
from pathlib import Path

import pytest
from support import ToyProject, segbench, wait_for

import bench
from bench.study.publish import publish
from bench.study.race import running

RACE = """
race = true
models = ["wide", "broken", "lean_convnext", "narrow"]
weights = "weights"
[data]
path = "data"
[recipe]
lr = 0.02
patience = 3
epoch_images = 24
[model.narrow]
architecture = "toys:Toy"
options = { width = 1 }
[model.wide]
architecture = "toys:Toy"
options = { width = 16 }
[model.broken]
architecture = "toys:Toy"
options = { fault = "crash", at_step = 12 }
"""

SLOW_TO_VALIDATE = """
import time, toys

class Slow(toys.Toy):
    validated = []

    def forward(self, x):
        if not self.training and not self.validated:
            self.validated.append(time.sleep(2))
        return super().forward(x)
"""


def racing(folder):
    project = ToyProject(folder)
    (folder / "toy.toml").write_text(RACE)
    (folder / "weights").mkdir()
    return project


def test_a_race(tmp_path):
    """One test, so that only one process runs it. The toys stop improving long before the budget is up."""
    project = racing(tmp_path / "raced")
    project.output = project.run("--budget", "5m", "--size", "32x48")
    the_best_on_validation_wins_and_is_alone_in_being_tested(project)
    the_report_says_what_a_race_is_and_who_was_left_out(project)
    the_printed_command_compares_the_finalists(project)
    a_repeat_trains_nothing_and_a_larger_budget_goes_on_from_the_best(project, tmp_path)


def the_best_on_validation_wins_and_is_alone_in_being_tested(raced):
    runs = raced.csv().set_index("model")
    assert runs.status.to_dict() == {"wide": "complete", "broken": "failed", "narrow": "pruned"}
    assert runs.val_dice.idxmax() == "wide" and runs.test_miou.notna().sum() == 1
    assert raced.sql("SELECT count(*) FROM bench_arrays") == [(2,)]
    assert not list(raced.folder.glob("studies/runs/*/resume.safetensors"))
    segbench("predict", runs.checkpoint["wide"], "data/test/images", "--out", "masks", "--trust-code", cwd=raced.folder)
    scores = json.loads(segbench("score", "masks", "data/test/masks", "--json", cwd=raced.folder).stdout)
    assert scores["miou"] == pytest.approx(runs.test_miou["wide"], abs=1e-6)


def the_report_says_what_a_race_is_and_who_was_left_out(raced):
    opening, _, rest = raced.markdown.partition("![")
    assert re.search(r"\*\*Use `wide`\*\*.*test.*95% interval", opening) and "](race.png)" in rest.splitlines()[0]
    assert "no fair comparison" in rest and "the toy broke" in rest
    assert "lean_convnext is left out" in raced.output.stderr and "lean\\_convnext is left out" in rest


def the_printed_command_compares_the_finalists(raced):
    command = shlex.split(bench.load_results("toy", out=raced.folder).fair_command)
    planned = segbench(*command[1:], "--plan", "--set", "search.model=narrow", cwd=raced.folder).stdout
    assert re.findall(r"benchmark +(\w+) +(\d)", planned) == [("wide", "3"), ("narrow", "3")]


def a_repeat_trains_nothing_and_a_larger_budget_goes_on_from_the_best(raced, tmp_path):
    project, before = raced.copy(tmp_path / "copy"), raced.csv().set_index("model")
    assert "already run" in project.run("--budget", "5 min", "--size", "32x48").stderr
    assert project.outcome() == raced.outcome()
    found = project.study(budget="6m", size="32x48", models="wide")
    history = found.history.set_index("epoch")
    assert history.val_dice[0] == pytest.approx(before.val_dice["wide"])
    assert len(history) > 1 and found.table.val_dice["wide"] >= history.val_dice[0]
    assert (project.folder / before.checkpoint["wide"]).exists()


def test_a_large_test_split_is_sampled_and_the_verdict_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.study.context.ALWAYS_TESTED_IMAGES", 2)
    monkeypatch.setattr("bench.study.context.SECONDS_FOR_A_TEST_IMAGE", 100)
    project = racing(tmp_path)
    found, masks = project.study(budget="5m", models="wide", size="32x48"), tmp_path / "data/test/masks"
    whole, scored = list(masks.iterdir()), {Path(name).stem for name in project.csv("images").image}
    assert len(scored) == 3 and f"a random 3 of the {len(whole)} test images" in found.verdict
    for image in (tmp_path / "data/test").glob("*/*"):
        if image.stem not in scored:
            image.unlink()
    segbench("predict", found.best_checkpoint, "data/test/images", "--out", "masks", "--trust-code", cwd=tmp_path)
    assert bench.score_masks(tmp_path / "masks", masks)["miou"] == pytest.approx(found.table.test_miou["wide"])


def test_a_second_heat_trains_however_long_validation_takes(tmp_path):
    project = racing(tmp_path)
    project.add_model("quick", "pause = 0.05")
    (tmp_path / "slow.py").write_text(SLOW_TO_VALIDATE)
    project.add('[model.slow_to_validate]\narchitecture = "slow:Slow"\noptions = { pause = 0.05 }')
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "LONGEST_HEAT_SHARE", 0.001)
        patch.setattr(running, "due_for_a_heat", lambda lanes: [lane for lane in lanes if lane.turns < 2])
        found = project.study(
            budget="5m", models="slow_to_validate,quick", size="32x48", epochs=8, settings={"recipe.patience": 8}
        )
    [(spending,)] = project.sql("SELECT spending FROM bench_comparisons")
    second_heats, seconds = json.loads(spending)["turns"][2:4], found.history.groupby("model").seconds.sum()
    assert {turn["entry"] for turn in second_heats} == {"quick", "slow_to_validate"}
    assert all(seconds[turn["entry"]] - 0.01 > turn["after"] > 0 for turn in second_heats)


def test_ctrl_c_leaves_a_usable_checkpoint_and_the_race_goes_on(tmp_path):
    project = racing(tmp_path)
    project.add_model("slow", "pause = 0.05")
    words = ("--budget", "5m", "--models", "slow", "--size", "32x48", "--epochs", 8, "--set", "recipe.patience=8")
    process = project.start(*words, "--set", "checkpoint_seconds=0")
    wait_for(lambda: len(project.sql("SELECT * FROM bench_epochs")) > 1)
    process.send_signal(signal.SIGINT)
    checkpoint = re.search(r"The best so far, slow, is in (\S+)", process.communicate()[1])[1]
    assert process.returncode == 130
    segbench("predict", checkpoint, "data/test/images", "--out", "masks", "--trust-code", cwd=tmp_path)
    unfinished = bench.load_results("toy", out=tmp_path)
    assert "has not ended" in unfinished.write_report().read_text() and str(unfinished.best_checkpoint) == checkpoint
    first_epoch = project.sql("SELECT * FROM bench_epochs WHERE epoch = 1")
    assert "fair comparison" not in project.run(*words).stdout  # a lone candidate has nothing to be compared with
    assert project.sql("SELECT * FROM bench_epochs WHERE epoch = 1") == first_epoch
    assert project.csv().epochs.tolist() == [8]


@pytest.mark.parametrize(
    ("budget", "message"), [("2s", r"too small.*--budget \d+s"), ("10", "units"), ("0m", "greater than 0")]
)
def test_a_bad_budget_is_refused_before_any_run(toy, budget, message):
    assert re.search(message, segbench("--data", "data", "--budget", budget, cwd=toy.folder, expect=2).stderr)
    assert not toy.sql("SELECT * FROM bench_runs")


def test_crops_of_scaled_tiles_train_a_model_that_predicts_as_it_was_tested(toy):
    recipe = {"crop_size": 16, "epoch_images": 40, "validation_images": 3, "loss_stride": 2}
    settings = {"data.crop": True, "data.crop_scale": 0.5, "entry.cropped": {"model": "watched", "recipe": recipe}}
    toy.add_model("watched", f'width = 16, sizes_file = "{toy.folder / "sizes"}"')
    found = toy.study(models="cropped", size="24x32", settings=settings)
    assert (toy.folder / "sizes").read_text().split()[:30] == ["16x16"] * 30
    assert found.table.test_miou["cropped"] > found.baseline.test_miou + 0.2 and "16×16" in found.verdict
    segbench("predict", found.best_checkpoint, "data/test/images", "--out", "masks", "--trust-code", cwd=toy.folder)
    scores = bench.score_masks(toy.folder / "masks", toy.folder / "data/test/masks")
    assert scores["miou"] == pytest.approx(found.table.test_miou["cropped"], abs=1e-6)


def test_a_study_is_cut_alike_for_all_models_and_says_so(toy, monkeypatch):
    """No machine has the time for these epochs, and every machine for those that early stopping leaves."""
    reports = []

    def publish_and_read(*arguments):
        written = publish(*arguments)
        reports.append(toy.markdown)
        return written

    monkeypatch.setattr("bench.study.budget.fitting.publish", publish_and_read)
    words = ("--budget", "5m", "--epochs", 10**6, "--seeds", 2, "--set", "recipe.patience=1")
    said = toy.run(*words).stderr
    specs = [json.loads(spec) for (spec,) in toy.sql("SELECT spec FROM bench_runs")]
    [epochs] = {spec["recipe"]["epochs"] for spec in specs}
    assert len(specs) == 4 and toy.csv().status.tolist() == ["complete"] * 4
    assert all(f"epochs from 1,000,000 to {epochs:,}" in text for text in (said, toy.markdown))
    assert "**Not final:** 2 more runs are planned" in reports[0] and "Not final" not in reports[1]
    before = toy.outcome()
    toy.run(*words)
    assert toy.outcome() == before


def test_a_study_without_a_budget_names_its_device_and_duration(finished):
    assert re.search(r"On .+float(16|32), this is likely to take", finished.output.stderr)
    assert "--budget" not in finished.output.stderr


def test_a_study_of_over_an_hour_points_to_the_budget(toy):
    process = toy.start("--epochs", 10**7)
    outlook = next(line for line in process.stderr if "likely to take" in line)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert re.search("hours|days", outlook) and "--budget" in outlook
