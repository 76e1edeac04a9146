"""Make a network that was built for RGB take another number of bands."""

import torch
from torch import nn

from bench.core.errors import InputError


def widen_stem(network: nn.Module, bands: int, keep_filters: bool) -> None:
    """With `keep_filters`, the bands take red's, green's and blue's in turn, scaled so that grey looks as it did."""
    layers = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    stem = next((layer for layer in layers if layer.in_channels == 3 and layer.groups == 1), None)
    if stem is None:
        raise InputError(
            f"The images have {bands} bands, and the network has no first convolution to widen for them. Give your "
            "function a parameter `bands`, or pick three with data.bands."
        )
    colours = torch.arange(bands) % 3
    filters = stem.weight.detach()
    weight = filters[:, colours] / torch.bincount(colours)[colours].view(-1, 1, 1)
    if bands == 2:
        weight += filters[:, 2:] / 2
    if not keep_filters:
        weight = torch.randn_like(weight) * filters.std() * (3 / bands) ** 0.5
    stem.in_channels, stem.weight = bands, nn.Parameter(weight, stem.weight.requires_grad)
