"""The share of this device's matrix rate that training `unet` reaches.

python -m benchmarks.utilisation [--size 96x128]
"""

import argparse

import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.train import device
from bench.workers.inside.cost import seconds
from benchmarks.steps import card_for, network_for, training_for

CLASSES, SIDE, REPEATS = 11, 4096, 9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="96x128")
    height, width = map(int, parser.parse_args().size.split("x"))
    device.keep_freed_memory()
    chosen, card = device.select(), card_for("unet", CLASSES, (height, width))
    matrix = torch.randn(SIDE, SIDE, device=chosen.where).to(chosen.dtype)
    rate = 2 * SIDE**3 / min(seconds(lambda: matrix @ matrix, chosen) for _ in range(REPEATS))
    training, batch = training_for(card, chosen)
    with FlopCounterMode(display=False) as counter, chosen.autocast():  # on a network without the device's shortcuts
        network_for(card).to(chosen.where)(batch.images).sum().backward()
    training.step(batch)
    step = sorted(seconds(lambda: training.step(batch), chosen) for _ in range(REPEATS))[REPEATS // 2]
    reached = counter.get_total_flops() / step
    print(f"{chosen.description}: {reached / 1e9:,.0f} of {rate / 1e9:,.0f} GFLOP/s, {reached / rate:.0%}")


if __name__ == "__main__":
    main()
