"""Bad input gets one message and exit 2, before any training."""

import pytest
import torch
from support import segbench, without_torch

from bench.cli import main


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--study unt", "Did you mean 'unet'?"),
        ("--study gone.toml", "gone.toml does not exist"),
        ("--study unet --models fcn8", "Did you mean 'fcn8s'?"),
        ("--study unet --set recipe.epoch=3", "did you mean 'recipe.epochs'"),
        ("--study unet --set loss=cross_entropy", "did you mean 'recipe.loss'"),
        ("--study unet --set search.lr=[1,0.1]", "lower bound first"),
        ("--study unet --set oops", "KEY=VALUE"),
        ("--study unet --data nowhere", "nowhere does not exist"),
        ("--study unet --data .", "inside the dataset"),
        ("--study camvid", "needs a dataset"),
        ("--study unet --size big", "HEIGHTxWIDTH"),
        ("--study unet --size 9000x9000", "4096"),
        ("--study unet --epochs 0", "recipe.epochs = 0"),
        ("--study unet --lr nan", "recipe.lr"),
        ("--study unet --trials many", "--trials"),
        ("--study unet --workers 0", "at least 1"),
        ("--study unet --workers 100000", "at most 256"),
        ("--study unet --seeds 100000000 --plan", "the limit is 100"),
        ("--study unet --batch-size 1000000", "the limit is 1,024"),
        ("--study unet --trials 1000000", "the limit is 10,000"),
        ("--study unet --device tpu", "Unknown device"),
        ("--study unet --storage mysql://a:hunter2@127.0.0.1/b", "--storage takes"),
        ("--study unet --storge postgresql://a:hunter2@127.0.0.1/b", "--storge"),
        ("chek .", "Did you mean 'check'?"),
        ("dashboard", "studies/bench.db"),
        ("report --study unet", "studies/bench.db"),
        ("status", "studies/bench.db"),
        ("export nothing.safetensors --out m.onnx", "no checkpoint at"),
    ],
)
def test_bad_input(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    output = capsys.readouterr()
    assert message in output.err and output.err.count("\n") == 1 and "hunter2" not in output.err
    assert not output.out and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("opening", "closing"), ["[]", ("{a=", "}")])
def test_a_study_file_nested_too_deeply(opening, closing, tmp_path, capsys):
    (file := tmp_path / "deep.toml").write_text(f"models = {opening * 100_000}1{closing * 100_000}")
    assert main(["--study", str(file), "--out", str(tmp_path)]) == 2 and "nested too deeply" in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu(toy):
    assert "no CUDA GPU" in toy.run("--device", "cuda", expect=2).stderr and not toy.sql("SELECT * FROM bench_runs")


def test_weights_that_cannot_be_had_stop_the_study_before_any_training(toy):
    no_hub = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(toy.folder / "empty")}
    message = toy.run("--models", "narrow,fcn8s", "--trials", 2, expect=2, env=no_hub).stderr
    assert "timm/vgg16.tv_in1k" in message and "--weights" in message and not toy.sql("SELECT * FROM bench_runs")


def test_help_needs_no_torch(tmp_path):
    assert "--shared-params" in without_torch(tmp_path, "--help").stdout


def test_models_lists_built_in_and_study_models():
    listing = segbench("models", "--study", "modern").stdout
    assert all(name in listing for name in ("fcn8s", "fpn_efficientnet", "DeepLabV3Plus"))
