"""torchvision's Mask R-CNN on a pyramid over any of timm's encoders, sized for one dataset's objects."""

from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNN, MaskRCNNHeads, MaskRCNNPredictor
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from bench.core.spec import LOWEST_SCORE, ObjectSizes
from bench.models.lean import normed

ASPECT_RATIOS = (0.5, 1.0, 2.0)
ANCHOR_LEVELS, POOLED_LEVELS = 5, ["0", "1", "2", "3"]
SMALLEST_ANCHORS = (8, 32)  # pixels: what the finest level's may be, at its stride of 4
FEWEST_PROPOSALS, PROPOSALS_FOR_AN_OBJECT = 100, 4
CONFIDENT = 0.5
BOX_SIDE, MASK_SIDE = 7, 14  # in cells
# torchvision cuts the true masks out with an unaligned RoIAlign, so a learnt mask lies half a pixel on from its box.
MASK_SHIFT = 0.5
Named = dict[str, Tensor]


class Detections(NamedTuple):
    """Of one image."""

    boxes: Tensor  # left, top, right and bottom
    labels: Tensor  # from 1
    scores: Tensor
    masks: Tensor  # [objects, 28, 28] probabilities, each covering its box


class MaskRcnn(nn.Module):
    size_multiple = 32

    def __init__(
        self,
        encoder: Any,
        things: int,
        sizes: ObjectSizes,
        stuff_scores: int = 0,
        width: int = 32,
        box_width: int = 128,
        mask_layers: int = 3,
        proposals: int = 128,
        sampled: int = 48,
        cell_samples: int = 1,
    ) -> None:
        """In training, the heads learn from `sampled` boxes of each image's best `proposals`.

        RoIAlign takes `cell_samples` along each side of a cell.
        """
        super().__init__()
        self.encoder, self.sizes, self.out_channels = encoder, sizes, width
        self.pyramid = FeaturePyramidNetwork(encoder.feature_info.channels(), width, LastLevelMaxPool())
        whole = MaskRCNN(
            self,  # it reads only `out_channels`
            rpn_anchor_generator=AnchorGenerator(anchor_sides(sizes), (ASPECT_RATIOS,) * ANCHOR_LEVELS),
            rpn_pre_nms_top_n_train=2 * proposals,
            rpn_post_nms_top_n_train=proposals,
            box_roi_pool=MultiScaleRoIAlign(POOLED_LEVELS, BOX_SIDE, cell_samples),
            box_head=TwoMLPHead(width * BOX_SIDE**2, box_width),
            box_predictor=FastRCNNPredictor(box_width, things + 1),
            box_batch_size_per_image=sampled,
            box_score_thresh=LOWEST_SCORE,
            box_detections_per_img=1 << 30,
            mask_roi_pool=MultiScaleRoIAlign(POOLED_LEVELS, MASK_SIDE, cell_samples),
            mask_head=MaskRCNNHeads(width, (width,) * mask_layers, 1),
            mask_predictor=MaskRCNNPredictor(width, width, things + 1),
        )
        self.rpn, self.roi_heads = whole.rpn, whole.roi_heads
        self.rpn.__class__ = _ProposerOutsideVoid
        # Boxes are computed from these outputs, and 16 bits are too few for a position.
        for layer in (self.rpn.head.cls_logits, self.rpn.head.bbox_pred, *self.roi_heads.box_predictor.children()):
            layer.register_forward_hook(_as_float)
        self.roi_heads.mask_head.register_forward_pre_hook(_channels_last)
        self.stuff = _stuff_head(width, stuff_scores) if stuff_scores else None

    def _maps(self, x: Tensor) -> Named:
        levels = OrderedDict((str(number), level) for number, level in enumerate(self.encoder(x)))
        return {name: level.float() for name, level in self.pyramid(levels).items()}

    def _stuff_scores(self, maps: Named, x: Tensor) -> Tensor | None:
        return F.interpolate(self.stuff(maps["0"]), x.shape[-2:], mode="bilinear") if self.stuff else None

    def losses(self, x: Tensor, targets: list[Named]) -> tuple[Tensor, Tensor | None]:
        """Their sum, and any scores for stuff. Targets are torchvision's, with a `void` mask of the image."""
        maps, images = self._maps(x), _listed(x)
        proposals, of_proposals = self.rpn(images, maps, targets)
        proposals = [boxes[~_lie_in(boxes, target["void"])] for boxes, target in zip(proposals, targets)]
        _, of_heads = self.roi_heads(maps, proposals, images.image_sizes, targets)
        # Where all is void there is nothing to learn from, and the mean over no boxes is no number.
        has_boxes = any(len(boxes) + len(target["boxes"]) for boxes, target in zip(proposals, targets))
        terms = [*of_proposals.values(), *of_heads.values()] if has_boxes else [0 * maps["0"].sum()]
        return torch.stack(terms).sum(), self._stuff_scores(maps, x)

    def detect(self, x: Tensor) -> tuple[list[Detections], Tensor | None]:
        maps = self._maps(x)
        each = [{name: level[at : at + 1] for name, level in maps.items()} for at in range(len(x))]
        return [self._detect_one(own, _listed(x[:1])) for own in each], self._stuff_scores(maps, x)

    def _detect_one(self, maps: Named, image: ImageList) -> Detections:
        """An image that proves crowded gets more proposals, so that no cap costs it any objects."""
        most = self._usual_proposals
        while True:
            boxes = self._proposals(maps, image, most)
            [found], _ = self.roi_heads(maps, [boxes], image.image_sizes)
            needed = PROPOSALS_FOR_AN_OBJECT * int((found["scores"] > CONFIDENT).sum())
            if len(boxes) < most or needed <= most:
                masks = found["masks"][:, 0].float()
                return Detections(found["boxes"] + MASK_SHIFT, found["labels"], found["scores"], masks)
            most *= 3

    @property
    def _usual_proposals(self) -> int:
        return max(FEWEST_PROPOSALS, round(2 * PROPOSALS_FOR_AN_OBJECT * self.sizes.usual_count))

    def _proposals(self, maps: Named, image: ImageList, most: int) -> Tensor:
        self.rpn._pre_nms_top_n["testing"], self.rpn._post_nms_top_n["testing"] = 3 * most, most
        return self.rpn(image, maps)[0][0]

    def forward(self, x: Tensor) -> Tensor:
        """The work for one image with the usual number of objects, whatever it shows. This is what costs measure."""
        maps, image, heads = self._maps(x), _listed(x), self.roi_heads
        boxes = self._proposals(maps, image, self._usual_proposals)
        heads.box_predictor(heads.box_head(heads.box_roi_pool(maps, [boxes], image.image_sizes)))
        self._stuff_scores(maps, x)
        objects = boxes[: max(1, round(self.sizes.usual_count))]
        return heads.mask_predictor(heads.mask_head(heads.mask_roi_pool(maps, [objects], image.image_sizes)))


def anchor_sides(sizes: ObjectSizes) -> tuple[tuple[int], ...]:
    """One for each level, from the small objects' to at least the large ones'."""
    smallest = float(np.clip(sizes.small_side, *SMALLEST_ANCHORS))
    largest = max(sizes.large_side, smallest * 2 ** (ANCHOR_LEVELS - 1))
    return tuple((round(side),) for side in np.geomspace(smallest, largest, ANCHOR_LEVELS).tolist())


def _stuff_head(width: int, classes: int) -> nn.Module:
    hidden = normed(nn.Conv2d(width, width, 3, padding=1, bias=False))
    return nn.Sequential(hidden, nn.ReLU(inplace=True), nn.Conv2d(width, classes, 1))


def _listed(x: Tensor) -> ImageList:
    return ImageList(x, [(x.shape[2], x.shape[3])] * len(x))


def _as_float(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return output.float()


def _channels_last(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].contiguous(memory_format=torch.channels_last)


def _lie_in(boxes: Tensor, mask: Tensor) -> Tensor:
    """Whether most of each box's part of the image is in the mask."""
    sums = F.pad(mask.cumsum(0).cumsum(1), (1, 0, 1, 0))
    left, right = boxes[:, 0::2].round().long().clamp(0, mask.shape[1]).T
    top, bottom = boxes[:, 1::2].round().long().clamp(0, mask.shape[0]).T
    inside = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return 2 * inside > (bottom - top) * (right - left)


class _ProposerOutsideVoid(RegionProposalNetwork):
    """Void and crowds may hold objects that nobody outlined, so anchors there are not taught as background."""

    def assign_targets_to_anchors(self, anchors: list[Tensor], targets: list[Named]) -> tuple[list[Tensor], ...]:
        labels, matched = super().assign_targets_to_anchors(anchors, targets)
        for own, boxes, target in zip(labels, anchors, targets):
            own.masked_fill_((own == 0) & _lie_in(boxes, target["void"]), -1)
        return labels, matched
