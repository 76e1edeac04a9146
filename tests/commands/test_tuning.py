"""The searches, in whole studies."""

import numpy as np
import pytest
from trainings import CPU

from bench.data.cache import Decoded
from bench.train.feed import Feed

pytestmark = pytest.mark.usefixtures("blank_charts")

EPOCHS_OF = "SELECT epoch, train_loss, score, seconds FROM bench_epochs WHERE run = '{}' ORDER BY epoch"


def test_a_run_goes_on_from_its_winning_trial_and_ends_as_a_fresh_one_does(finished, tmp_path):
    results, trials = finished.csv(), finished.csv("trials")
    run = results[(results.model == "wide") & (results.seed == 0)].iloc[0]
    trial = trials[(trials.model == "wide") & (trials.lr == run.lr)].iloc[0]
    continued = finished.sql(EPOCHS_OF.format(run.run))
    assert continued[:2] == finished.sql(EPOCHS_OF.format(trial.run))  # with their timings, so not trained again
    assert not list(finished.folder.glob("studies/runs/*/resume.safetensors"))

    project = finished.copy(tmp_path / "copy")
    project.study(models="wide", trials=6, rerun=True)
    fresh = project.sql(EPOCHS_OF.format(f"{run.run}-2"))
    assert [epoch[:3] for epoch in fresh] == [epoch[:3] for epoch in continued] and fresh[0] != continued[0]
    weights = [project.folder / f"studies/runs/{run.run}{suffix}/best.safetensors" for suffix in ("", "-2")]
    assert weights[0].read_bytes() == weights[1].read_bytes()


def test_close_rates_get_a_second_seed_and_no_trial_is_judged_too_early(toy):
    # So low that no rate changes the weights, so all score alike.
    settings = {"search.lr": [1e-12, 1e-12], "search.model_trials": 12}
    trials = toy.study(models="wide", trials=1, settings=settings).trials
    own = trials[trials.model == "wide"]
    assert own.seed.tolist()[-3:] == [0, 1, 1] and set(own.status) == {"complete"}

    def epochs_of_pruned_trials(fewest_steps):
        settings = {"search.fewest_steps": fewest_steps, "search.per_model": "shared"}
        trials = toy.study(models="narrow", trials=8, settings=settings).trials.query("model == 'narrow'")
        return set(trials.epochs[trials.status == "pruned"])

    assert min(epochs_of_pruned_trials(0)) == 1 and epochs_of_pruned_trials(7) == {3}  # an epoch has three steps


def test_the_shared_search_is_skipped_when_no_entry_uses_it(toy):
    toy.add('[entry.fixed]\nmodel = "wide"\nrecipe = { lr = 0.01, weight_decay = 0.1 }')
    assert toy.study(models="fixed", trials=2).trials.empty
    assert (
        toy.study(models="wide", trials=2, settings={"search.per_model": "full"}).trials.model.tolist() == ["wide"] * 2
    )


def test_the_shared_search_trains_at_half_size_and_the_rest_at_full_size(toy):
    toy.add_model("noting", f'sizes_file = "{toy.folder / "sizes"}"')
    found = toy.study(
        models="noting", trials=1, size="96x144", settings={"search.model": "noting", "search.per_model": "shared"}
    )
    _tried_for_memory, *sizes = (toy.folder / "sizes").read_text().split()
    trial_steps = 3 * found.trials.epochs.sum()
    assert sizes[:trial_steps] == ["48x72"] * trial_steps and set(sizes[trial_steps:]) == {"96x144"}


def test_halved_labels_stay_on_their_pixels():
    labels = np.kron(np.random.default_rng(0).integers(200, size=(2, 9, 7)), np.ones((2, 2)))[:, :17].astype(np.int16)
    images = np.repeat(labels[..., None], 3, -1).astype(np.uint8)
    (batch,) = Feed(Decoded(images, labels), range(2), CPU, shrink=2).in_order(2)
    assert batch.labels.shape == (2, 8, 7) and (batch.images[:, 0] == batch.labels).all()
