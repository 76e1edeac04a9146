"""Build any model behind one interface: 0-255 images of any size in, scores of the same size out."""

import importlib
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from bench.core.errors import InputError, unknown
from bench.core.spec import GREY_MEAN, GREY_STD, MASK_RCNN, MEAN, STD, ModelSpec
from bench.models import vgg
from bench.models.frozen import FrozenHead
from bench.models.stem import widen_stem
from bench.models.unet import UNet
from bench.models.upsampling import EncoderDecoder
from bench.models.weights import VGG16, starts_from_coco, weights_file

PLAIN: dict[str, Callable[..., nn.Module]] = {"classic_unet": UNet, "encoder_decoder": EncoderDecoder}
ON_VGG: dict[str, Callable[..., nn.Module]] = {
    "window_vgg": vgg.WindowVgg,
    "conv_vgg": partial(vgg.CoarseVgg, mode="nearest"),
    "bilinear_vgg": partial(vgg.CoarseVgg, mode="bilinear"),
    "fcn32s": partial(vgg.Fcn, skips=0),
    "fcn16s": partial(vgg.Fcn, skips=1),
    "fcn8s": partial(vgg.Fcn, skips=2),
}
ON_TIMM = ("lean", "frozen_head", MASK_RCNN)
DEFAULT_SIZE_MULTIPLE = 32
SMALLEST_SIDE = {"pan": 128, "pspnet": 48}  # their pooling pyramids fail on anything smaller


@dataclass(frozen=True)
class Sources:
    """Where this machine finds a model's parts. They are no part of its identity."""

    weights: Path | None = None
    code: Path | None = None


class Segmenter(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(
        self, network: nn.Module, multiple: int, smallest: int = 1, fixed: tuple[int, int] | None = None
    ) -> None:
        super().__init__()
        self.network, self.multiple, self.smallest, self.fixed = network, multiple, smallest, fixed
        self.tolerates_single_values = False
        self.register_buffer("mean", torch.tensor(MEAN).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(STD).view(3, 1, 1))

    def padded_side(self, side: Any) -> int:
        """`side` is symbolic during export."""
        side = torch.sym_max(side, self.smallest) if self.smallest > 1 else side
        return (side + self.multiple - 1) // self.multiple * self.multiple

    def expecting(self, statistics: Sequence[Sequence[float]] | None) -> Self:
        """Take the mean and deviation, from 0 to 1, that pretrained weights were made for."""
        if statistics:
            self.mean, self.std = (255 * torch.tensor(values).view(3, 1, 1) for values in statistics)
        return self

    @property
    def has_frozen_encoder(self) -> bool:
        return isinstance(self.network, FrozenHead)

    def encode(self, images: Tensor) -> Tensor:
        """The frozen encoder's features, which `forward` takes in place of computing them again."""
        assert isinstance(self.network, FrozenHead)
        return self.network.encode(self.prepared(images))

    def prepared(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        x = (images - self.mean) / self.std
        full = self.fixed or (self.padded_side(height), self.padded_side(width))
        is_exact = not torch.compiler.is_exporting() and full == (height, width)
        return x if is_exact else F.pad(x, (0, full[1] - width, 0, full[0] - height))

    def forward(self, images: Tensor, features: Tensor | None = None, size: Sequence[int] | None = None) -> Tensor:
        """[batch, channels, height, width] from 0 to 255 → [batch, classes, height, width]. One channel is grey.

        With `size`, the scores cover the images at that resolution instead of their own.
        """
        x = self.prepared(images)
        scores = self.network(x) if features is None else self.network(x, features)
        if isinstance(scores, Mapping):  # as torchvision's and transformers' models return
            scores = scores["out" if "out" in scores else "logits"]
        height, width = size or images.shape[-2:]
        full = tuple(x.shape[-2:])
        if size:
            full = round(full[0] * height / images.shape[-2]), round(full[1] * width / images.shape[-1])
        if scores.shape[-2:] != full:
            scores = F.interpolate(scores, full, mode="bilinear")
        is_exact = not torch.compiler.is_exporting() and full == (height, width)
        return scores if is_exact else scores[:, :, :height, :width]

    def frozen_weights(self) -> dict[str, nn.Parameter]:
        """Those that stay as they were built. A user's code may change even weights that take no gradient."""
        named = self.named_parameters() if self.has_frozen_encoder else ()
        return {name: weight for name, weight in named if not weight.requires_grad}

    def changing_state(self) -> dict[str, Tensor]:
        frozen = self.frozen_weights()
        return {name: tensor for name, tensor in self.state_dict().items() if name not in frozen}

    def load_changing_state(self, state: dict[str, Tensor]) -> None:
        missing = self.load_state_dict(state, strict=False).missing_keys
        if absent := self.changing_state().keys() & missing:
            raise RuntimeError(f"the saved state lacks {min(absent)}")

    def tolerate_single_values(self) -> None:
        """Batch norm cannot take statistics of one value, as a batch of one with 1×1 maps has; use its running ones."""

        def choose(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            layer.training = self.training and inputs[0].numel() > inputs[0].shape[1]

        for layer in () if self.tolerates_single_values else self.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.register_forward_pre_hook(choose)
        self.tolerates_single_values = True


def build(
    spec: ModelSpec, classes: int, size: tuple[int, int], sources: Sources, blank: bool = False, channels: int = 3
) -> Segmenter:
    """`blank` skips pretrained weights, for a caller about to load its own."""
    inputs = 3 if channels == 1 else channels  # grey reaches every network as RGB
    if spec.is_users_code:
        function = _user_function(spec.architecture, sources.code)
        asked = inspect.signature(function).parameters.get("bands")
        takes_bands = asked is not None and (inputs != 3 or asked.default is asked.empty)
        network = function(classes, **({"bands": inputs} if takes_bands else {}) | spec.options)
        model = _wrapped(network, spec)
    else:
        takes_bands, model = False, _built_in(spec, classes, inputs, size, sources, blank)
    take_bands(model, channels, widen=not takes_bands, keep_filters=spec.pretrained or spec.is_users_code)
    return model


def take_bands(model: Segmenter, channels: int, widen: bool, keep_filters: bool) -> None:
    if channels not in (1, 3):
        model.mean, model.std = torch.full((channels, 1, 1), GREY_MEAN), torch.full((channels, 1, 1), GREY_STD)
        if widen:
            widen_stem(model.network, channels, keep_filters)


def _built_in(
    spec: ModelSpec, classes: int, bands: int, size: tuple[int, int], sources: Sources, blank: bool
) -> Segmenter:
    """Its encoder takes RGB, whatever the bands."""
    pretrained = spec.pretrained and not blank
    if spec.architecture in ON_TIMM:
        from bench.models import encoders

        network, statistics = encoders.make(spec, classes, bands, pretrained, sources.weights)
        return _wrapped(network, spec).expecting(statistics)
    if spec.architecture in ON_VGG:
        trunk = vgg.make_trunk(weights_file(VGG16, sources.weights) if pretrained else None, not blank)
        network = ON_VGG[spec.architecture](trunk, classes, **spec.options)
    elif spec.architecture in PLAIN:
        if spec.pretrained:
            raise InputError(f"There are no pretrained weights for {spec.architecture}. Set pretrained = false.")
        network = PLAIN[spec.architecture](classes, **spec.options)
    else:
        return _from_smp(spec, classes, size, pretrained, sources)
    return _wrapped(network, spec)


def _wrapped(network: nn.Module, spec: ModelSpec) -> Segmenter:
    return Segmenter(network, spec.size_multiple or getattr(network, "size_multiple", DEFAULT_SIZE_MULTIPLE))


def weights_repository(spec: ModelSpec) -> str | None:
    """On the hub, if segbench loads pretrained weights for it."""
    if not spec.takes_pretrained_weights or spec.architecture in PLAIN or starts_from_coco(spec):
        return None
    if spec.architecture in ON_VGG:
        return VGG16
    if spec.architecture in ON_TIMM:
        from bench.models import encoders

        return encoders.timm_repository(encoders.encoder_of(spec))[0]
    from bench.models import smp

    return smp.repository(spec)


def check_weights(spec: ModelSpec, folder: Path | None) -> None:
    """Fetch a model's pretrained weights, and raise if they cannot be had or opened."""
    if starts_from_coco(spec) and spec.takes_pretrained_weights:
        from bench.models import coco_weights

        coco_weights.read(folder)
    if not (repository := weights_repository(spec)):
        return
    file = weights_file(repository, folder)
    try:
        safe_open(file, "pt")
    except SafetensorError as error:
        raise InputError(f"{file} is damaged ({error}). Download it again.") from None
    if spec.architecture not in (*ON_VGG, *ON_TIMM):
        from bench.models import smp

        smp.statistics_for(spec, folder)


def _from_smp(spec: ModelSpec, classes: int, size: tuple[int, int], pretrained: bool, sources: Sources) -> Segmenter:
    from bench.models import smp

    kind = spec.architecture.lower()
    if kind not in smp.ARCHITECTURES:
        names = [value.__name__ for value in smp.ARCHITECTURES.values()]
        raise unknown("architecture", spec.architecture, [*names, *PLAIN, *ON_VGG, *ON_TIMM])
    model = Segmenter(nn.Identity(), spec.size_multiple or DEFAULT_SIZE_MULTIPLE, SMALLEST_SIDE.get(kind, 1))
    if smp.has_fixed_size(spec):
        model.fixed = (model.padded_side(size[0]), model.padded_side(size[1]))
        spec = spec.model_copy(update={"options": {"img_size": model.fixed, **spec.options}})
    model.network, statistics = smp.make(spec, classes, pretrained, sources.weights)
    return model.expecting(statistics)


def _user_function(reference: str, folder: Path | None) -> Callable[..., nn.Module]:
    module, _, function = reference.partition(":")
    if folder and str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        return getattr(importlib.import_module(module), function)
    except Exception as error:
        raise InputError(f"Cannot import {reference}: {type(error).__name__}: {error}") from None
