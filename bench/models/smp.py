"""Any architecture of segmentation-models-pytorch, on any of its own or timm's encoders."""

import inspect
import re
import warnings
from pathlib import Path
from typing import Any

import segmentation_models_pytorch as smp
import timm
from safetensors.torch import load_file
from torch import nn

from bench.core.errors import InputError, unknown
from bench.core.spec import ModelSpec
from bench.models.encoders import Statistics, timm_config, timm_repository
from bench.models.weights import DEFAULT_ENCODER, weights_file

ARCHITECTURES: dict[str, Any] = {
    name.lower(): value
    for name, value in vars(smp).items()
    if inspect.isclass(value) and issubclass(value, smp.base.SegmentationModel)
}


def repository(spec: ModelSpec) -> tuple[str, Statistics]:
    """Where the encoder's ImageNet weights are, and the mean and deviation, from 0 to 1, that they expect."""
    encoder = spec.encoder or DEFAULT_ENCODER
    # smp's ResNets are torchvision's, whose weights timm publishes under the same names.
    if encoder.startswith("tu-") or re.fullmatch(r"resnet\d+", encoder):
        return timm_repository(encoder if encoder.startswith("tu-") else f"{encoder}.tv_in1k")
    settings = smp.encoders.encoders[encoder]["pretrained_settings"]
    if "imagenet" not in settings:
        raise InputError(f"smp has no ImageNet weights for '{encoder}'. Set pretrained = false.")
    from segmentation_models_pytorch.encoders._legacy_pretrained_settings import pretrained_settings

    expected = pretrained_settings[encoder]["imagenet"]
    return settings["imagenet"]["repo_id"], (expected["mean"], expected["std"])


def make(spec: ModelSpec, classes: int, pretrained: bool, folder: Path | None) -> tuple[nn.Module, Statistics | None]:
    encoder = spec.encoder or DEFAULT_ENCODER
    if encoder.startswith("tu-"):
        timm_config(encoder)
    elif encoder not in smp.encoders.encoders:
        raise unknown("encoder", encoder, [*smp.encoders.encoders, "tu-<any timm model>"])
    # Only None means no weights to smp: for timm's encoders, False loads them.
    options: dict[str, Any] = {"encoder_weights": None, **spec.options}
    source, statistics = repository(spec) if pretrained else (None, None)
    file = weights_file(source, folder) if source else None
    if file and encoder.startswith("tu-"):  # timm renames some layers as it loads them
        options |= {"encoder_weights": "imagenet", "pretrained_cfg_overlay": {"file": str(file)}}
    with warnings.catch_warnings(action="ignore"):
        network = ARCHITECTURES[spec.architecture.lower()](encoder_name=encoder, classes=classes, **options)
    if file and not encoder.startswith("tu-"):
        network.encoder.load_state_dict(load_file(file))
    return network, statistics


def has_fixed_size(spec: ModelSpec) -> bool:
    """Whether the encoder, like most vision transformers, is built for one input size."""
    encoder = spec.encoder or DEFAULT_ENCODER
    return encoder.startswith("tu-") and bool(getattr(timm_config(encoder), "fixed_input_size", False))


def encoder_names(containing: str) -> list[str]:
    names = [*smp.encoders.encoders, *(f"tu-{name}" for name in timm.list_models())]
    return [name for name in names if containing.lower() in name]
