"""Entries with their own recipes and sizes, in one comparison."""

import re

import numpy as np
import pytest
import torch
from PIL import Image
from support import save, segbench
from torchmetrics.classification import MulticlassF1Score

import bench


def test_two_losses_on_one_model_stand_in_one_report(toy):
    toy.add('[entry.entropy]\nmodel = "wide"\nrecipe = { loss = "cross_entropy" }')
    toy.add('[entry.by_hand]\nmodel = "wide"\nrecipe = { lr = 1e-6, epochs = 2 }')
    output = toy.run("--trials", 2, "--models", "wide,entropy,by_hand")
    results = toy.csv().set_index("model")
    assert results[["base_model", "loss", "most_epochs", "tuning"]].to_numpy().tolist() == [
        ["wide", "focal_dice", 3, "short"],
        ["wide", "cross_entropy", 3, "short"],
        ["wide", "focal_dice", 2, "fixed"],
    ]
    assert results.lr["by_hand"] == 1e-6 and results.epochs["by_hand"] == 2 and "flip" not in results
    trial_specs = toy.sql("SELECT spec FROM bench_runs WHERE search LIKE '%/rate/entropy%'")
    assert len(trial_specs) == 3 and all("cross_entropy" in spec for (spec,) in trial_specs)
    best = results.val_dice.idxmax()
    assert re.search(rf"Use {best} at .* and loss {results.loss[best]}\.", output.stdout)
    assert re.search(r"`entropy` .* `wide` \| 3 \| `cross_entropy`", toy.markdown)
    assert "wide, loss" in segbench("models", "--study", "toy.toml", cwd=toy.folder).stdout


def test_entries_of_different_sizes_are_validated_on_the_same_pixels(toy, monkeypatch):
    monkeypatch.chdir(toy.folder)
    for kind in ("images", "masks"):  # one of another shape, which each size pads differently
        file = toy.folder / f"data/val/{kind}/scene-000.png"
        save(file, np.asarray(Image.open(file))[:, :32])
    toy.add('[entry.large]\nmodel = "wide"\nsize = "64x96"')
    toy.add('[entry.square]\nmodel = "wide"\nsize = "24x24"')
    found = toy.study(models="wide,large,square", device="cpu")
    assert found.runs["size"].tolist() == ["32x48", "64x96", "24x24"] and "scored at 64×96" in toy.markdown
    assert found.table.flops["large"] == 4 * found.table.flops["wide"]
    # The images are 64 pixels high, so at the largest size the labels are the masks themselves.
    for run in found.runs.itertuples():
        model = bench.load_model(toy.folder / run.checkpoint, trust_code=True, device="cpu")
        dice = MulticlassF1Score(6)
        for image in (toy.folder / "data/val/images").iterdir():
            truth = np.array(Image.open(image.parent.with_name("masks") / image.name))
            dice.update(torch.tensor(model.predict(image)).long(), torch.tensor(truth).long())
        assert run.val_dice == pytest.approx(dice.compute().item(), abs=2e-3)
    assert "nothing to clean" in segbench("clean", cwd=toy.folder).stdout


def test_a_larger_entry_starts_a_new_comparison_and_a_smaller_one_joins(toy):
    def ids():
        with toy.context() as context:
            spec = context.benchmark_spec(context.entries["wide"], context.settings.recipe)
            return {context.comparison_id, spec.key}

    before = ids()
    toy.add('[entry.small]\nmodel = "wide"\nsize = "16x24"')
    assert ids() == before
    toy.add('[entry.large]\nmodel = "wide"\nsize = "64x96"')
    assert not ids() & before
