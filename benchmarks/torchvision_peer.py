"""torchvision's `maskrcnn_resnet50_fpn` at its default settings, on an ImageNet backbone.

    python -m benchmarks.torchvision_peer NUCLEI SECONDS SEED OUT.json

It trains for so many seconds with the optimizer of torchvision's tutorial, and then writes the test images' objects.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pycocotools import mask as rle
from safetensors.torch import load_file
from torch import Tensor
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import masks_to_boxes
from torchvision.transforms.functional import to_tensor

from bench.models.weights import weights_file

BATCH_SIZE = 2


def build() -> MaskRCNN:
    """As `maskrcnn_resnet50_fpn(weights_backbone=IMAGENET1K_V1)` does, with the hub's copy of those weights."""
    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, trainable_layers=3)
    weights = load_file(weights_file("timm/resnet50.tv_in1k", None))
    backbone.body.load_state_dict({name: weights[name] for name in backbone.body.state_dict()})
    return MaskRCNN(backbone, num_classes=2)


def pixels(file: Path) -> Tensor:
    return to_tensor(Image.open(file).convert("RGB"))


def target(file: Path) -> dict[str, Tensor]:
    ids = torch.tensor(np.array(Image.open(file.parent.with_name("masks") / file.name), np.int64))
    masks = ids == ids[ids > 0].unique()[:, None, None]
    boxes = masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])
    return {"boxes": boxes, "labels": torch.ones(len(masks), dtype=torch.int64), "masks": masks.byte()}


def train(model: MaskRCNN, files: list[Path], seconds: float) -> int:
    learning = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.SGD(learning, 0.005, momentum=0.9, weight_decay=0.0005)
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 0.001, total_iters=len(files) // BATCH_SIZE - 1)
    deadline = time.monotonic() + seconds
    while True:
        for positions in torch.randperm(len(files)).split(BATCH_SIZE):
            if time.monotonic() > deadline:
                return warm_up.last_epoch
            batch = [files[position] for position in positions]
            sum(model(list(map(pixels, batch)), list(map(target, batch))).values()).backward()
            optimizer.step()
            optimizer.zero_grad()
            warm_up.step()


@torch.no_grad()
def predict(model: MaskRCNN, files: list[Path], out: Path) -> None:
    annotations = []
    for number, file in enumerate(files):
        [found] = model.eval()([pixels(file)])
        for mask, score in zip(found["masks"][:, 0].numpy() > 0.5, found["scores"].tolist()):
            runs = {"size": mask.shape, "counts": rle.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()}
            annotations.append({"image_id": number, "category_id": 1, "segmentation": runs, "score": score})
    images = [{"id": number, "file_name": file.name} for number, file in enumerate(files)]
    categories = [{"id": 1, "name": "nucleus"}]
    out.write_text(json.dumps({"images": images, "categories": categories, "annotations": annotations}))


def main() -> None:
    data, seconds, seed, out = sys.argv[1:]
    torch.manual_seed(int(seed))
    model = build()
    print(train(model, sorted(Path(data).glob("train/images/*")), float(seconds)), "steps")
    predict(model, sorted(Path(data).glob("test/images/*")), Path(out))


if __name__ == "__main__":
    main()
