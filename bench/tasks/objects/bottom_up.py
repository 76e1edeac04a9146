"""Any semantic model's way to objects: each pixel also says where its object's centre is, and whether it is an edge."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.core.spec import MAX_CLASSES, VOID, ModelCard, Recipe
from bench.tasks.objects.grouping import Maps, group
from bench.tasks.objects.sighting import Sighting
from bench.tasks.semantic.loss import segmentation_loss
from bench.train.feed import Batch

# Sums for each object go into a table of fixed size, since counting the objects would make the host wait for a GPU.
NUMBERS = 1 << 13
NEAR_THE_CENTRE = 0.3  # of an object's side
LARGEST_OFFSET = 8  # as it is learnt, which is 370 usual sides
NEAR_AN_OBJECT, LEAST_SIDE = 2, 4  # pixels
OUTLINE_WEIGHT = 4.0


class BottomUp:
    def __init__(self, card: ModelCard) -> None:
        assert card.objects
        self.classes, self.things = len(card.encoding.classes), list(card.encoding.things)
        self.is_panoptic = card.task == "panoptic"
        # Offsets are learnt as the inverse sinh of so many pixels, which suits small and large objects alike.
        self.unit = card.objects.usual_side / 4

    def loss(self, model: nn.Module, batch: Batch, recipe: Recipe) -> Tensor:
        outputs = model(batch.images, batch.features, batch.labels.shape[1:3])
        edge, offsets, certainty = outputs[:, self.classes :].float().split([1, 2, 1], dim=1)
        codes = batch.labels[:, None, :, :, 1]
        numbers = torch.where(codes == VOID, 0, codes // MAX_CLASSES % (NUMBERS - 1) + 1).long()
        to_centres, sides = _to_centres(numbers)
        # A pixel of a small object counts for more, as it does in the scores.
        weights = (numbers > 0) / sides
        weights = weights / weights.sum().clamp(min=1e-6)
        error = (self._in_pixels(offsets.detach()) - to_centres).square().sum(1, keepdim=True)
        terms = (
            F.binary_cross_entropy_with_logits(edge, _edges(numbers), reduction="none")
            + (offsets - (to_centres / self.unit).asinh()).abs().sum(1, keepdim=True)
            + F.binary_cross_entropy_with_logits(
                certainty, (-error / (NEAR_THE_CENTRE * sides) ** 2).exp(), reduction="none"
            )
        )
        scores, labels = outputs[:, : self.classes], batch.labels[..., 0]
        of_outlines = _loss_round_objects(scores, labels, (numbers > 0) / sides.clamp(min=LEAST_SIDE))
        return segmentation_loss(scores, labels, recipe) + OUTLINE_WEIGHT * of_outlines + (weights * terms).sum()

    def maps(self, outputs: Tensor) -> tuple[Tensor, ...]:
        """The classes' scores, and then the parts of `Maps`, each for a batch."""
        scores, edge, offsets, certainty = outputs.split([self.classes, 1, 2, 1], dim=1)
        things = scores.softmax(1)[:, self.things]
        return scores, things, edge[:, 0].sigmoid(), self._in_pixels(offsets), certainty[:, 0].sigmoid()

    def _in_pixels(self, offsets: Tensor) -> Tensor:
        return offsets.clamp(-LARGEST_OFFSET, LARGEST_OFFSET).sinh() * self.unit

    def sight(self, model: nn.Module, images: Tensor, features: Tensor | None = None) -> list[Sighting]:
        scores, *parts = self.maps(model(images, features).float().nan_to_num().contiguous())
        by_image = [Maps(*own) for own in zip(*(part.cpu().numpy() for part in parts))]
        return [
            Sighting(group(maps, self.things), own if self.is_panoptic else None) for maps, own in zip(by_image, scores)
        ]


def _loss_round_objects(scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy in and just round the objects, with `weights` spread to their surroundings."""
    weights = F.max_pool2d(weights, 2 * NEAR_AN_OBJECT + 1, stride=1, padding=NEAR_AN_OBJECT)[:, 0] * (labels != VOID)
    losses = F.cross_entropy(scores.float(), labels.clamp(min=0).long(), reduction="none")
    return (weights * losses).sum() / weights.sum().clamp(min=1e-6)


def _to_centres(numbers: Tensor) -> tuple[Tensor, Tensor]:
    """For each pixel of [batch, 1, height, width]: the way down and across to its object's centre, and its side."""
    count, _, height, width = numbers.shape
    ys, xs = torch.meshgrid(*(torch.arange(side, device=numbers.device) for side in (height, width)), indexing="ij")
    places = torch.stack([ys, xs, torch.ones_like(ys)]).flatten(1).float().expand(count, -1, -1)
    index = numbers.flatten(2).expand_as(places)
    sums = places.new_zeros(count, 3, NUMBERS).scatter_add_(2, index, places).gather(2, index)
    to_centres, areas = sums[:, :2] / sums[:, 2:] - places[:, :2], sums[:, 2:]
    return to_centres.view(count, 2, height, width), areas.sqrt().view_as(numbers)


def _edges(numbers: Tensor) -> Tensor:
    """Where one of a pixel's four neighbours belongs elsewhere."""
    around = F.pad(numbers.float(), (1, 1, 1, 1), mode="replicate")
    neighbours = around[..., :-2, 1:-1], around[..., 2:, 1:-1], around[..., 1:-1, :-2], around[..., 1:-1, 2:]
    return torch.stack([neighbour != numbers for neighbour in neighbours]).any(0).float()
