"""Train Ultralytics' smallest semantic model from scratch for a set time, and write its masks for the test images.

    PYTHON benchmarks/ultralytics_peer.py DATA.yaml SECONDS LONG_SIDE SEED OUT

It runs in Ultralytics' own environment, and so imports nothing of segbench.
"""

import sys
from pathlib import Path

from PIL import Image
from ultralytics import YOLO


def main(data: str, seconds: str, long_side: str, seed: str, out: str) -> None:
    model, masks = YOLO("yolo26n-sem.yaml"), Path(out) / "masks"
    common = {"imgsz": int(long_side), "verbose": False}
    model.train(
        data=data, time=float(seconds) / 3600, seed=int(seed), project=out, pretrained=False, plots=False, **common
    )
    masks.mkdir()
    for result in model.predict(Path(data).parent / "images/test", stream=True, **common):
        labels = result.semantic_mask.data.cpu().numpy().astype("uint8")
        Image.fromarray(labels).save(masks / f"{Path(result.path).stem}.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
