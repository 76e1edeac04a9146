"""Mask R-CNN's way to objects: a box for each, and then a mask within it."""

import torch
from torch import Tensor, nn

from bench.core.spec import MAX_CLASSES, VOID, ModelCard, Recipe
from bench.models.for_task import Detector
from bench.tasks.objects.sighting import Sighting, SoftObject
from bench.tasks.semantic.loss import segmentation_loss
from bench.train.feed import Batch


class TopDown:
    def __init__(self, card: ModelCard) -> None:
        self.things = card.encoding.things

    def loss(self, model: nn.Module, batch: Batch, recipe: Recipe) -> Tensor:
        assert isinstance(model, Detector)
        targets = [self.target(planes) for planes in batch.labels]
        loss, scores = model.network.losses(model.prepared(batch.images), targets)
        if scores is None:
            return loss
        height, width = batch.labels.shape[1:3]
        return loss + segmentation_loss(scores[:, :, :height, :width], batch.labels[..., 0], recipe)

    def target(self, planes: Tensor) -> dict[str, Tensor]:
        """Boxes are taken from the masks as they are after cropping and augmentation, so the two always agree."""
        ys, xs, layers = (planes[..., 1:] != VOID).nonzero().T
        codes, objects = planes[ys, xs, layers + 1].unique(return_inverse=True)
        masks = planes.new_zeros((len(codes), *planes.shape[:2]), dtype=torch.uint8)
        masks[objects, ys, xs] = 1
        ends = ((xs, "amin"), (ys, "amin"), (xs + 1, "amax"), (ys + 1, "amax"))
        sides = [xs.new_zeros(len(codes)).scatter_reduce(0, objects, at, how, include_self=False) for at, how in ends]
        things = torch.tensor(self.things, device=planes.device)
        return {
            "boxes": torch.stack(sides, 1).float(),
            "labels": torch.searchsorted(things, codes.long() % MAX_CLASSES) + 1,
            "masks": masks,
            "void": planes[..., 0] == VOID,
        }

    def sight(self, model: nn.Module, images: Tensor, features: Tensor | None = None) -> list[Sighting]:
        assert isinstance(model, Detector)
        by_image, scores = model.network.detect(model.prepared(images))
        sightings = []
        for at, found in enumerate(by_image):
            rows = zip(found.labels.tolist(), found.scores.tolist(), found.boxes.tolist(), found.masks.cpu().numpy())
            objects = [
                SoftObject(self.things[label - 1], score, (top, left, bottom, right), mask)
                for label, score, (left, top, right, bottom), mask in rows
            ]
            sightings.append(Sighting(objects, None if scores is None else scores[at]))
        return sightings
