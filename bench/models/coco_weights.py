"""torchvision's weights for its ResNet50 Mask R-CNN, which was trained on COCO."""

import pickle
from pathlib import Path

import torch
from timm.layers import freeze_batch_norm_2d
from torch import Tensor, nn
from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights
from torchvision.ops import FrozenBatchNorm2d

from bench.core.errors import InputError
from bench.models.weights import COCO_FILES

URL = MaskRCNN_ResNet50_FPN_Weights.COCO_V1.url
RENAMED = {"backbone.body.": "encoder.", "backbone.fpn.": "pyramid."}
FOR_COCOS_CLASSES = ("roi_heads.box_predictor.", "roi_heads.mask_predictor.mask_fcn_logits.")


def read(folder: Path | None) -> dict[str, Tensor]:
    advice = f"Download {URL} into a folder and pass --weights FOLDER, or use mask_rcnn_resnet50_imagenet."
    files = sorted(folder.glob(COCO_FILES)) if folder else []
    if folder and not files:
        raise InputError(f"The weights folder {folder} has no {COCO_FILES}. {advice}")
    try:
        if files:
            return torch.load(files[0], "cpu", weights_only=True)
        return torch.hub.load_state_dict_from_url(
            URL, map_location="cpu", progress=False, check_hash=True, weights_only=True
        )
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        source = files[0] if files else "torchvision's COCO weights"
        raise InputError(f"Cannot read {source} ({type(error).__name__}). {advice}") from None


def freeze_statistics(encoder: nn.Module) -> None:
    """As they were in COCO's training, so that the encoder computes what its heads have learnt from."""
    for layer in freeze_batch_norm_2d(encoder).modules():
        if isinstance(layer, FrozenBatchNorm2d):
            layer.eps = 0.0


def load_into(network: nn.Module, folder: Path | None) -> None:
    """All but the layers that have an output for each class."""
    state = {}
    for name, tensor in read(folder).items():
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        if not name.startswith(FOR_COCOS_CLASSES):
            state[name] = tensor
    try:
        missing = network.load_state_dict(state, strict=False).missing_keys
    except RuntimeError as error:
        raise InputError(f"COCO's weights fit only the standard ResNet50 Mask R-CNN: {error}") from None
    if absent := [name for name in missing if not name.startswith((*FOR_COCOS_CLASSES, "stuff."))]:
        raise InputError(f"COCO's weights fit only the standard ResNet50 Mask R-CNN: they lack {absent[0]}.")
