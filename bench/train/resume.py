"""Save and restore all of a training's state, so that it carries on exactly where it stopped."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.store.project import COPIES_OF_WEIGHTS
from bench.train.checkpoint import read_tensors, write_tensors
from bench.train.loop import Position, Training

KIND = "resume"
SHARE_OF_TIME = 0.02
SHORTEST_WAIT, LONGEST_WAIT = 10.0, 300.0
ASSUMED_BYTES_PER_SECOND = 4e8  # until one write has been timed


def save(training: Training, file: Path) -> None:
    optimizer = training.optimizer.state_dict()
    groups = {
        "model": training.model.changing_state(),
        "average": training.average.model.changing_state() if training.average else {},
        "best": training.best_weights,
        "adam": {f"{i}/{name}": value for i, state in optimizer["state"].items() for name, value in state.items()},
        "loop": {"loss_sum": training.loss_sum, "random": training.device.random_state()},
    }
    details = {
        "position": asdict(training.position),
        "averaged_at": training.average.updated_at if training.average else 0,
        "rates": [group["lr"] for group in training.optimizer.param_groups],
        "plateau": {"best": training.plateau.best, "num_bad_epochs": training.plateau.num_bad_epochs},
        "scaler": training.scaler.state_dict(),
    }
    write_tensors(file, KIND, {f"{g}/{name}": t for g, named in groups.items() for name, t in named.items()}, details)


def restore(training: Training, file: Path) -> None:
    """Raises InputError, having changed nothing, if the file is damaged."""
    stored = read_tensors(file, KIND)
    tensors, details = stored.tensors, _from_format_1(stored.details) if stored.format == 1 else stored.details

    def group(prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

    training.model.load_changing_state(group("model/"))
    like = training.model.state_dict()
    training.best_weights = {name: torch.empty_like(like[name]).copy_(t) for name, t in group("best/").items()}
    if training.average:
        training.average.model.load_changing_state(group("average/"))
        training.average.updated_at = details["averaged_at"]
    for settings, rate in zip(training.optimizer.param_groups, details["rates"], strict=True):
        settings["lr"] = rate
    parameters = [parameter for settings in training.optimizer.param_groups for parameter in settings["params"]]
    for index, parameter in enumerate(parameters):
        # Fused AdamW miscomputes silently unless its state has the memory layout of the weights.
        training.optimizer.state[parameter] = {
            name: saved.to(parameter.device, copy=True) if name == "step" else torch.empty_like(parameter).copy_(saved)
            for name, saved in group(f"adam/{index}/").items()
        }
    training.plateau.load_state_dict(training.plateau.state_dict() | details["plateau"])
    if details["scaler"]:
        training.scaler.load_state_dict(details["scaler"])
    training.position = Position(**details["position"])
    training.loss_sum.copy_(tensors["loop/loss_sum"])
    training.device.restore_random_state(tensors["loop/random"])


def _from_format_1(details: dict[str, Any]) -> dict[str, Any]:
    """It had one group of parameters, and named the best score after its metric."""
    position = dict(details["position"])
    position["best_score"] = position.pop("best_dice")
    return details | {"position": position, "rates": [details["lr"]]}


def size_of(training: Training) -> int:
    return COPIES_OF_WEIGHTS * sum(tensor.nbytes for tensor in training.model.changing_state().values())


class Saver:
    """Spaces the saves so that they take a small share of the time, while little work is at risk."""

    def __init__(
        self, training: Training, file: Path, seconds: float | None, afterwards: Callable[[], None] = lambda: None
    ) -> None:
        self.training, self.file, self.seconds, self.afterwards = training, file, seconds, afterwards
        self.saved_at: Position | None = None
        self._wait_after(size_of(training) / ASSUMED_BYTES_PER_SECOND)

    def _wait_after(self, cost: float) -> None:
        wait = min(LONGEST_WAIT, max(SHORTEST_WAIT, cost / SHARE_OF_TIME))
        self.due = time.monotonic() + (wait if self.seconds is None else self.seconds)

    def save_if_due(self) -> None:
        if time.monotonic() >= self.due:
            self.save()

    def save(self) -> None:
        if self.training.position == self.saved_at:
            return
        started, self.saved_at = time.monotonic(), replace(self.training.position)
        save(self.training, self.file)
        self.afterwards()
        self._wait_after(time.monotonic() - started)
