"""Models small enough to train in milliseconds, and some that go wrong on purpose."""

import os
import signal
import time
from pathlib import Path

import torch
from torch import nn


class Toy(nn.Sequential):
    size_multiple = 1

    def __init__(
        self, classes, width=8, fault=None, at_step=2, while_exists=None, pause=0.0, sizes_file=None, most_pixels=None
    ):
        super().__init__(
            nn.Conv2d(3, width, 3, padding=1),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Conv2d(width, classes, 3, padding=1),
        )
        self.fault, self.at_step, self.while_exists, self.pause, self.steps = fault, at_step, while_exists, pause, 0
        self.sizes_file, self.most_pixels = sizes_file, most_pixels

    def forward(self, x):
        scores = super().forward(x)
        if not self.training:
            return scores
        if self.most_pixels and x[:, 0].numel() > self.most_pixels:
            raise torch.OutOfMemoryError("injected")
        self.steps += 1
        time.sleep(self.pause)
        if self.sizes_file:
            with Path(self.sizes_file).open("a") as file:
                print("{}x{}".format(*x.shape[2:]), file=file)
        if not self.fault or self.steps < self.at_step or (self.while_exists and not Path(self.while_exists).exists()):
            return scores
        if self.fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "memory":
            torch.empty(1 << 50)
        if self.fault == "crash":
            raise RuntimeError("the toy broke")
        return scores * float("nan")
