"""Descriptions of work that can be sent to another process. Importing them does not import torch."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.data.cache import Cache
from bench.project import Project
from bench.scoring import HeldOut
from bench.spec import Epoch, ModelCard, RunSpec
from bench.store.records import Store


@dataclass(frozen=True)
class Setting:
    """Where a job runs."""

    project: Project
    device: str
    weights: Path | None
    code: Path
    threads: int = 1
    contended: bool = False


@dataclass(frozen=True)
class Train:
    run: str
    spec: RunSpec
    card: ModelCard
    cache: Cache
    train_rows: list[int]
    val_rows: list[int]
    checkpoint_seconds: float | None
    test: HeldOut | None = None  # a trial is never given the test split
    should_stop: Callable[[Store, Epoch], bool] | None = None


def perform(task: str, setting: Setting, *arguments: Any) -> Any:
    """Run a function of bench.tasks. It is named, not passed, so that only workers import torch."""
    import torch

    torch.set_num_threads(setting.threads)
    return getattr(importlib.import_module("bench.tasks"), task)(setting, *arguments)
