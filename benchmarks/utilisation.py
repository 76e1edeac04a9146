"""The share of this device's matrix rate that training `unet` reaches.

python -m benchmarks.utilisation [--size 96x128]
"""

import argparse

import torch
from torch.utils.flop_counter import FlopCounterMode

from bench import cost, device
from bench.models.build import Sources, build
from bench.models.catalogue import BUILT_IN
from bench.spec import Recipe, RunSpec
from bench.train.loop import Training

CLASSES, BATCH, SIDE, REPEATS = 11, 8, 4096, 9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="96x128")
    height, width = map(int, parser.parse_args().size.split("x"))
    device.keep_freed_memory()
    chosen, model = device.select(), BUILT_IN["unet"][0]
    matrix = torch.randn(SIDE, SIDE, device=chosen.where).to(chosen.dtype)
    rate = 2 * SIDE**3 / min(cost.seconds(lambda: matrix @ matrix, chosen) for _ in range(REPEATS))
    spec = RunSpec(name="unet", model=model, recipe=Recipe(), data="")
    network = build(model, CLASSES, (height, width), Sources()).to(chosen.where)
    images = 255 * torch.rand(BATCH, height, width, 3, device=chosen.where).permute(0, 3, 1, 2)
    labels = torch.randint(CLASSES, (BATCH, height, width), device=chosen.where)
    with FlopCounterMode(display=False) as counter, chosen.autocast():  # before the device's shortcuts are put in
        network(images).sum().backward()
    network.zero_grad()
    training = Training(spec, network, CLASSES, chosen)
    training.step(images, labels)
    step = sorted(cost.seconds(lambda: training.step(images, labels), chosen) for _ in range(REPEATS))[REPEATS // 2]
    reached = counter.get_total_flops() / step
    print(f"{chosen.description}: {reached / 1e9:,.0f} of {rate / 1e9:,.0f} GFLOP/s, {reached / rate:.0%}")


if __name__ == "__main__":
    main()
