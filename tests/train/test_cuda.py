"""What only a real GPU can show. `test_meta.py` runs the same branches without one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from trainings import built_in_training

from bench.core.spec import Recipe
from bench.train import device
from bench.train.graphs import STEPS_TO_RECORD
from bench.workers.inside.timing import LATER_STEP

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


@pytest.fixture(autouse=True)
def shortcuts(monkeypatch):
    monkeypatch.setenv(device.SHORTCUTS, "1")


def steps_of(name, task, dtype, replays):
    """The losses and the run, over batches that all differ and come in two sizes."""
    torch.manual_seed(0)
    gpu = replace(device.select("cuda"), dtype=dtype)
    run = built_in_training(name, task, gpu, Recipe(batch_size=4, lr=1e-4, average_weights=False), (64, 64))
    run.position.steps, run.stepper.graphs.is_on = LATER_STEP, replays
    run.model.train()
    rng, losses = np.random.default_rng(0), []
    for step in range(4 * STEPS_TO_RECORD):
        batch = run.learner.made_up_batch((64, 64)).part(slice(4 - step % 2))
        if task == "semantic":
            batch.labels[:, : 5 * step] = step % 3
        draws = torch.from_numpy(run.learner.draw_augmentation(len(batch.images), rng)).to(gpu.where)
        run.loss_sum.zero_()
        run.step(batch, draws)
        losses.append(run.loss_sum.item())
    return losses, run


@pytest.mark.parametrize(
    ("name", "task", "dtype"),
    [
        ("unet_small", "semantic", torch.float32),
        ("unet_small", "semantic", torch.float16),
        ("resnet34_unet", "semantic", torch.bfloat16),
        ("dinov2_frozen", "semantic", torch.bfloat16),
        ("lean_convnext", "panoptic", torch.bfloat16),
    ],
)
def test_replayed_steps_equal_launched_ones(name, task, dtype):
    (launched, plain), (replayed, graphed) = (steps_of(name, task, dtype, replays) for replays in (False, True))
    assert (len(plain.stepper.graphs.recordings), len(graphed.stepper.graphs.recordings)) == (0, 2)
    assert replayed == pytest.approx(launched, rel=0.01) and np.ptp(launched) > 0.05
    norms = [next(m for m in run.model.modules() if type(m) is torch.nn.BatchNorm2d) for run in (plain, graphed)]
    torch.testing.assert_close(norms[1].state_dict(), norms[0].state_dict(), atol=2e-3, rtol=0.02)
    assert norms[1].bias.abs().max() > 3e-4  # further than the steps before the recording can have moved it


def test_a_step_that_reads_from_the_gpu_is_not_recorded():
    losses, run = steps_of("mask_rcnn", "instance", torch.bfloat16, replays=True)
    assert not run.stepper.graphs.recordings and np.isfinite(losses).all()


def test_cached_blocks_count_as_room():
    gpu = device.select("cuda")
    torch.cuda.empty_cache()
    free = torch.cuda.mem_get_info()[0]
    torch.empty(free // 3, dtype=torch.uint8, device=gpu.where)
    assert gpu.has_room_for(free // 5)
    torch.cuda.empty_cache()


def test_unet_at_the_largest_default_size_trains_in_8_gb():
    gpu, total = device.select("cuda"), torch.cuda.mem_get_info()[1]
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(min(1.0, 7e9 / total))  # the driver and a screen take the rest
    try:
        run = built_in_training("unet", "semantic", gpu, Recipe(batch_size=8), (512, 512), classes=150)
        batch = run.learner.made_up_batch((512, 512))
        for _ in range(2):
            run.room.run(lambda: run.step(batch))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert run.room.is_split and run.position.steps == 2 and run.loss_sum.isfinite()
