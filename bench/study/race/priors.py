"""What a race assumes of each model, since it has no time to search. docs/budgets.md says what these rest on."""

from dataclasses import dataclass
from typing import Any

from bench.core.spec import ModelSpec


@dataclass(frozen=True)
class Prior:
    lr: float
    loss_stride: int = 1  # that of its finest scores
    side_multiple: int = 32
    least_long_side: int = 96
    enlarged_to: int = 0  # the long side that smaller images may be enlarged to, for an encoder with coarse cells
    enlarged_by: float = 1.0  # and how far any image may be
    most_long_side: int = 4096
    least_object_side: int = 0  # of a usual object at the working size, for `auto` to invite it

    @property
    def recipe(self) -> dict[str, Any]:
        return {"lr": self.lr, "loss_stride": self.loss_stride}


BY_ARCHITECTURE = {
    "frozen_head": Prior(
        3e-3,
        loss_stride=2,
        side_multiple=28,
        least_long_side=112,
        enlarged_to=448,
        enlarged_by=1.5,
        most_long_side=700,
        least_object_side=20,
    ),
    "lean": Prior(2e-3, loss_stride=2, enlarged_to=192),
    "mask_rcnn": Prior(1e-3, enlarged_to=192),
}
OTHERS = Prior(1e-3)

# In the `auto` study, the teraFLOP that the device must manage within the budget for a model to be worth a heat.
JOINS_AT = {
    "resnet34_unet_pretrained": 40,
    "lean_mobilenet": 200,
    "dinov2_base_frozen": 400,
    "lean_convnext_tiny": 400,
    "mask_rcnn_resnet50": 2000,
}


def prior_for(model: ModelSpec) -> Prior:
    return BY_ARCHITECTURE.get(model.architecture, OTHERS)
