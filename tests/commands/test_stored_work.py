"""Stored work is neither lost nor wrongly reused."""

import re

import pytest
import timm
import torch
from safetensors.torch import save_file
from support import segbench, wait_for

import bench

pytestmark = pytest.mark.usefixtures("blank_charts")

SAVE_OFTEN = ("--set", "checkpoint_seconds=0")


def files_in(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def kill_at(toy, condition, *words):
    process = toy.start(*words)
    wait_for(lambda: toy.sql(condition))
    process.kill()
    process.communicate()


def test_clean_keeps_the_best_checkpoint_and_all_that_is_not_segbenchs(toy):
    better, worse, last = (
        toy.folder / toy.study(models="narrow", lr=lr).runs.checkpoint[0] for lr in (0.01, 1e-5, 2e-5)
    )
    (old_cache,) = (toy.folder / "studies/cache").iterdir()
    toy.study(models="narrow", size="16x16")
    for folder in (better.parent, worse.parent, old_cache):
        (folder / "notes.txt").write_text("mine")
    (last.parent / ".partial-abc").mkdir()
    (last.parent / ".partial-abc/resume.safetensors").touch()
    before = files_in(toy.folder)
    segbench("clean", "--yes", cwd=toy.folder)
    gone = [worse, last.parent / ".partial-abc/resume.safetensors"]
    gone += [old_cache / name for name in ("images.bin", "labels.bin", "record.json")]
    assert {toy.folder / name for name in before - files_in(toy.folder)} == set(gone)
    assert toy.study(models="narrow", lr=0.01).best_checkpoint == better and (old_cache / "notes.txt").exists()


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:-9])])
def test_a_run_whose_checkpoint_is_gone_is_trained_again(finished, tmp_path, damage):
    project = finished.copy(tmp_path / "copy")
    damage(best := bench.load_results("toy", out=project.folder).best_checkpoint)
    assert bench.load_results("toy", out=project.folder).best_checkpoint != best
    output = project.run(*project.FULL)
    assert len(re.findall(r"seed \d, lr", output.stderr)) == 1 and "already trained" not in output.stderr
    assert project.csv().test_miou.tolist() == finished.csv().test_miou.tolist()
    assert all((project.folder / file).exists() for file in project.csv().checkpoint)


def test_editing_a_module_that_the_model_imports_makes_a_new_model(toy):
    (toy.folder / "mine.py").write_text("import sizes, toys\ndef make(classes): return toys.Toy(classes, sizes.WIDTH)")
    toy.add('[model.mine]\narchitecture = "mine:make"')
    parameters = []
    for width in (2, 12):
        (toy.folder / "sizes.py").write_text(f"WIDTH = {width}")
        parameters.append(toy.study(models="mine").table.parameters["mine"])
    assert parameters[1] > 5 * parameters[0]


def test_a_rerun_starts_afresh_and_an_interrupted_one_resumes(toy):
    toy.add_model("slow", "pause = 0.05")
    words = ("--models", "slow", "--epochs", 8, *SAVE_OFTEN)
    kill_at(toy, "SELECT 1 FROM bench_epochs WHERE epoch = 2", *words)
    toy.study(models="slow", epochs=8, lr=0.5, settings={"recipe.patience": 1, "recipe.batch_size": 12})
    assert "resume" not in segbench("clean", cwd=toy.folder).stdout  # another command does not give the run up
    kill_at(toy, "SELECT 1 FROM bench_epochs WHERE epoch = 2 AND run LIKE '%-2'", *words, "--rerun")
    first_epoch = toy.sql("SELECT * FROM bench_epochs WHERE epoch = 1 AND run LIKE '%-2'")
    toy.run(*words, "--rerun")
    assert toy.csv().run[0].endswith("-2") and toy.csv().epochs[0] == 8
    assert toy.sql("SELECT * FROM bench_epochs WHERE epoch = 1 AND run LIKE '%-2'") == first_epoch
    segbench("clean", "--yes", cwd=toy.folder)
    assert not list(toy.folder.glob("studies/runs/*/resume.safetensors"))


def test_another_split_seed_deals_new_folds(toy):
    def fold_of(seed):
        with toy.context(settings={"folds": 2, "data.split_seed": seed}) as context:
            return context.folds[0].val, context.run_spec(context.entries["wide"], context.settings.recipe).key

    (first, first_key), (second, second_key) = fold_of(0), fold_of(1)
    assert first != second and first_key != second_key


def test_another_file_behind_the_weights_folder_makes_new_runs(toy):
    toy.add('[model.small]\narchitecture = "FPN"\nencoder = "tu-mobilenetv3_small_050"\npretrained = true')
    (folder := toy.folder / "weights").mkdir()
    runs = []
    for seed in (0, 1, 0):
        torch.manual_seed(seed)
        weights = timm.create_model("mobilenetv3_small_050").state_dict()
        save_file(weights, folder / "mobilenetv3_small_050.lamb_in1k.safetensors")
        runs.append(toy.study(models="small", weights=folder, epochs=1).runs.iloc[0])
    assert runs[0].run == runs[2].run != runs[1].run and runs[0].train_loss != runs[1].train_loss


def test_the_report_gives_the_settings_that_were_chosen_and_each_budget(toy):
    searched = ("--set", 'search.loss=["cross_entropy"]', "--set", "search.batch_size=[3]")
    output = toy.run("--trials", 2, "--models", "narrow", *searched)
    assert "loss cross_entropy" in output.stdout and "batch size 3" in output.stdout
    assert "on the same budget" in toy.markdown and "focal_dice" not in toy.markdown
    assert re.search(r'^narrow: lr=.*batch_size=3,\s+loss="cross_entropy"', toy.markdown, re.M)
    assert toy.csv().loss.tolist() == ["cross_entropy"] and set(toy.csv("trials").batch_size) == {3}
    toy.run("--trials", 3, "--models", "wide", "--set", "search.model_trials=4")
    assert "on the same budget" not in toy.markdown and "different budgets" in toy.markdown
    assert re.search(r"`narrow` .* `cross_entropy` \| 2×4 shared, 3×2 own", toy.markdown)
    assert re.search(r"`wide` .* `focal_dice` \| 3×4 shared, 4×2 own", toy.markdown)


def test_edits_to_a_report_are_kept_and_the_new_files_go_beside_them(finished, tmp_path):
    project = finished.copy(tmp_path / "copy")
    edited = {
        name: (project.report / name).read_bytes() + b"mine" for name in ("README.md", "summary.png", "rates.png")
    }
    for name, content in edited.items():
        (project.report / name).write_bytes(content)
    output = project.run("--models", "narrow", "--epochs", 1)  # a new comparison, which has no chart of rates
    assert "README.new.md" in output.stdout and "README.md holds changes" in output.stderr
    assert "(summary.new.png)" in (project.report / "README.new.md").read_text()
    assert len(project.csv()) == 1 and not (project.report / "search.png").exists()
    assert bench.load_results("toy", out=project.folder).write_report().name == "README.new.md"
    assert {name: (project.report / name).read_bytes() for name in edited} == edited
    (project.report / "README.md").unlink()
    assert bench.load_results("toy", out=project.folder).write_report().name == "README.md"
    assert not (project.report / "README.new.md").exists()
