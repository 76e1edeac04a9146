"""Build the model that a card describes. For objects, that is Mask R-CNN, or any other with a few more outputs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from bench.core.errors import InputError
from bench.core.spec import MASK_RCNN, ModelCard, ModelSpec
from bench.models.build import Segmenter, Sources, build, take_bands
from bench.models.weights import starts_from_coco

# What a bottom-up model gives for each pixel, after its scores for the classes.
OBJECT_OUTPUTS = ("edge", "down", "across", "certainty")


class Detector(Segmenter):
    """Mask R-CNN, which takes images from 0 to 255 as the other models do."""

    network: Any

    def forward(self, images: Tensor, features: Tensor | None = None, size: Sequence[int] | None = None) -> Tensor:
        return self.network(self.prepared(images))


def outputs_of(card: ModelCard) -> int:
    """Of the last layer of a model that scores pixels."""
    return len(card.encoding.classes) + (len(OBJECT_OUTPUTS) if card.objects else 0)


def build_for(card: ModelCard, sources: Sources, blank: bool = False) -> Segmenter:
    if card.model.architecture == MASK_RCNN:
        model = _detector(card, sources, blank)
    else:
        model = build(
            _for_objects(card.model) if card.objects else card.model,
            outputs_of(card),
            card.size,
            sources,
            blank,
            card.channels,
        )
    if (
        card.objects or card.has_threshold
    ):  # the score from which an object or the foreground counts; validation sets it
        model.register_buffer("threshold", torch.tensor(0.5))
    return model


def _for_objects(spec: ModelSpec) -> ModelSpec:
    is_lean = spec.architecture == "lean"
    return spec.model_copy(update={"options": {"refines": True} | spec.options}) if is_lean else spec


def _detector(card: ModelCard, sources: Sources, blank: bool) -> Segmenter:
    from bench.models import coco_weights, encoders
    from bench.models.mask_rcnn import MaskRcnn

    if not card.objects:
        raise InputError("Mask R-CNN finds objects. Pass --task instance or --task panoptic.")
    spec, from_coco = card.model, starts_from_coco(card.model)
    options = {name: value for name, value in spec.options.items() if name != "coco"}
    encoder, statistics = encoders.pyramid(spec, spec.pretrained and not blank and not from_coco, sources.weights)
    stuff_scores = len(card.encoding.classes) if card.task == "panoptic" else 0
    network = MaskRcnn(encoder, len(card.encoding.things), card.objects, stuff_scores, **options)
    if from_coco:
        coco_weights.freeze_statistics(encoder)
        if not blank:
            coco_weights.load_into(network, sources.weights)
    model = Detector(network, network.size_multiple).expecting(statistics)
    take_bands(model, card.channels, widen=True, keep_filters=spec.pretrained)
    return model
