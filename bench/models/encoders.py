"""timm's encoders, and segbench's own architectures on them."""

import logging
from pathlib import Path
from typing import Any

import timm
from torch import nn

from bench.core.errors import InputError
from bench.core.spec import ModelSpec
from bench.models.frozen import FrozenHead
from bench.models.lean import Lean
from bench.models.weights import weights_file

Statistics = tuple[tuple[float, ...], tuple[float, ...]]
PYRAMID_LEVELS = 4
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)  # it would list the classifier's unused weights


def timm_config(encoder: str) -> Any:
    name = encoder.removeprefix("tu-")
    if not timm.is_model(name):
        raise InputError(f"timm has no model '{name}'. `segbench models --encoders TEXT` searches the names.")
    return timm.get_pretrained_cfg(name)


def timm_repository(encoder: str) -> tuple[str, Statistics]:
    """Where its weights are, and the mean and deviation, from 0 to 1, that they expect."""
    config = timm_config(encoder)
    if not config or not config.hf_hub_id:
        raise InputError(f"timm has no pretrained weights for '{encoder}'. Set pretrained = false.")
    return config.hf_hub_id, (config.mean, config.std)


def encoder_of(spec: ModelSpec) -> str:
    if not spec.encoder:
        raise InputError(f"The architecture {spec.architecture} needs one of timm's models as its `encoder`.")
    return spec.encoder.removeprefix("tu-")


def _create(spec: ModelSpec, pretrained: bool, folder: Path | None, **options: Any) -> tuple[Any, Statistics | None]:
    name = encoder_of(spec)
    timm_config(name)
    source, statistics = timm_repository(name) if pretrained else (None, None)
    if source:
        options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": str(weights_file(source, folder))}}
    return timm.create_model(name, **options), statistics


def pyramid(spec: ModelSpec, pretrained: bool, folder: Path | None) -> tuple[Any, Statistics | None]:
    """An encoder that gives its last few maps."""
    return _create(spec, pretrained, folder, features_only=True, out_indices=range(-PYRAMID_LEVELS, 0))


def make(
    spec: ModelSpec, classes: int, bands: int, pretrained: bool, folder: Path | None
) -> tuple[nn.Module, Statistics | None]:
    if spec.architecture == "lean":
        encoder, statistics = pyramid(spec, pretrained, folder)
        return Lean(encoder, encoder.feature_info.channels(), classes, bands, **spec.options), statistics
    if not spec.pretrained or not encoder_of(spec).startswith(("vit_", "deit")):
        raise InputError("frozen_head needs pretrained = true, and one of timm's vit_ or deit models as its encoder.")
    # Its weights always come from a file, so drawing random ones first would only take time.
    encoder, statistics = _create(spec, pretrained, folder, num_classes=0, dynamic_img_size=True, weight_init="skip")
    return FrozenHead(encoder, classes, bands, **spec.options), statistics
