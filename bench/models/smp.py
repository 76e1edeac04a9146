"""Any architecture of segmentation-models-pytorch, on any of its own or timm's encoders."""

import inspect
import re
import warnings
from pathlib import Path
from typing import Any

import segmentation_models_pytorch as smp
import timm
from pydantic import BaseModel, ValidationError
from safetensors.torch import load_file
from torch import nn

from bench.core.errors import InputError, unknown
from bench.core.spec import ModelSpec
from bench.models.encoders import Statistics, timm_config, timm_repository
from bench.models.weights import CONFIG, DEFAULT_ENCODER, weights_file

ARCHITECTURES: dict[str, Any] = {
    name.lower(): value
    for name, value in vars(smp).items()
    if inspect.isclass(value) and issubclass(value, smp.base.SegmentationModel)
}


class _Config(BaseModel):
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


def _timm_name(spec: ModelSpec) -> str | None:
    """smp's ResNets are torchvision's, whose weights timm publishes under the same names."""
    encoder = spec.encoder or DEFAULT_ENCODER
    if re.fullmatch(r"resnet\d+", encoder):
        return f"{encoder}.tv_in1k"
    return encoder if encoder.startswith("tu-") else None


def repository(spec: ModelSpec) -> str:
    """Where the encoder's weights are."""
    if name := _timm_name(spec):
        return timm_repository(name)[0]
    if spec.encoder not in smp.encoders.encoders:
        raise _unknown_encoder(str(spec.encoder))
    settings = smp.encoders.encoders[spec.encoder]["pretrained_settings"]
    # A few encoders were published only with other training data, such as imagenet+5k or instagram.
    chosen = settings.get("imagenet") or next(iter(settings.values()))
    return f"{chosen['repo_id']}@{chosen['revision']}"


def statistics_for(spec: ModelSpec, folder: Path | None) -> Statistics:
    """The mean and deviation, from 0 to 1, that its weights expect."""
    if name := _timm_name(spec):
        return timm_repository(name)[1]
    file = weights_file(repository(spec), folder, file=CONFIG)
    try:
        config = _Config.model_validate_json(file.read_bytes())
    except ValidationError:
        raise InputError(f"{file} gives no mean and std for three channels. Download it again.") from None
    return config.mean, config.std


def _unknown_encoder(encoder: str) -> InputError:
    return unknown("encoder", encoder, [*smp.encoders.encoders, "tu-<any timm model>"])


def make(spec: ModelSpec, classes: int, pretrained: bool, folder: Path | None) -> tuple[nn.Module, Statistics | None]:
    encoder = spec.encoder or DEFAULT_ENCODER
    if encoder.startswith("tu-"):
        timm_config(encoder)
    elif encoder not in smp.encoders.encoders:
        raise _unknown_encoder(encoder)
    # Only None means no weights to smp: for timm's encoders, False loads them.
    options: dict[str, Any] = {"encoder_weights": None, **spec.options}
    file = weights_file(repository(spec), folder) if pretrained else None
    if file and encoder.startswith("tu-"):  # timm renames some layers as it loads them
        options |= {"encoder_weights": "imagenet", "pretrained_cfg_overlay": {"file": str(file)}}
    with warnings.catch_warnings(action="ignore"):
        network = ARCHITECTURES[spec.architecture.lower()](encoder_name=encoder, classes=classes, **options)
    if file and not encoder.startswith("tu-"):
        network.encoder.load_state_dict(load_file(file))
    return network, statistics_for(spec, folder) if pretrained else None


def has_fixed_size(spec: ModelSpec) -> bool:
    """Whether the encoder, like most vision transformers, is built for one input size."""
    encoder = spec.encoder or DEFAULT_ENCODER
    return encoder.startswith("tu-") and bool(getattr(timm_config(encoder), "fixed_input_size", False))


def encoder_names(containing: str) -> list[str]:
    names = [*smp.encoders.encoders, *(f"tu-{name}" for name in timm.list_models())]
    return [name for name in names if containing.lower() in name]
