"""Find the objects of images at their own size with a trained model. Test scoring goes through here too."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import nn

from bench.core.errors import InputError
from bench.core.spec import MASK_RCNN, ModelCard
from bench.core.threads import in_threads
from bench.data.masks.patches import Box, Patch
from bench.tasks import loading
from bench.tasks.loading import AnyImage, Loaded
from bench.tasks.objects.bottom_up import BottomUp
from bench.tasks.objects.scene import Scene
from bench.tasks.objects.sighting import Sighting
from bench.tasks.objects.stitching import Tile, stitch
from bench.tasks.objects.top_down import TopDown
from bench.train.device import Device

MAY_BE_A_MOSAIC = 1.5  # times as large as a usual training image, along each side
SEAM_MARGIN = 2  # of the model's pixels


def method_for(card: ModelCard) -> TopDown | BottomUp:
    return TopDown(card) if card.model.architecture == MASK_RCNN else BottomUp(card)


class _Span(NamedTuple):
    """A tile along one axis."""

    seen: slice  # in the model's pixels
    window: tuple[int, int]  # in the image's own
    core: tuple[int, int]


class ObjectPredictor:
    def __init__(self, model: nn.Module, card: ModelCard, device: Device, tile: bool | None = None) -> None:
        """Unless `tile` says, a large image is tried both whole and in tiles, and the surer result stands."""
        self.model, self.card, self.device, self.tile = device.place(model).eval(), card, device, tile
        self.method, self.batch_size = method_for(card), loading.images_in_a_batch(card, device)
        self.threshold = float(model.get_buffer("threshold"))

    @property
    def classes(self) -> list[str]:
        return self.card.encoding.names

    def predict(self, image: str | Path | NDArray | Image.Image) -> Scene | list[Scene]:
        """The objects of a file, a Pillow image or an array. A stack gives a list."""
        scenes = list(loading.or_raise(self.label_files(loading.pages_of(image, self.card))))
        return scenes if len(scenes) > 1 else scenes[0]

    def label_files(self, files: Sequence[AnyImage]) -> Iterator[Scene | InputError]:
        tiled = self.tile or self.card.crop
        group = 1 if tiled else self.batch_size
        loaded = zip(files, in_threads(lambda file: loading.load(file, self.card, tiled), files, ahead=group))
        while batch := list(islice(loaded, group)):
            whole = self._sightings(
                [item.pixels for _, item in batch if isinstance(item, Loaded) and not item.is_tiled]
            )
            for file, item in batch:
                if isinstance(item, InputError):
                    yield item
                    continue
                scene = self._from_tiles(item) if item.is_tiled else self._or_from_tiles(next(whole), item, file)
                scene = replace(scene, threshold=self.threshold)
                yield scene.merged() if self.card.task == "panoptic" else scene

    def _sightings(self, images: Sequence[NDArray]) -> Iterator[Sighting]:
        for start in range(0, len(images), self.batch_size):
            batch = loading.as_batch(images[start : start + self.batch_size], self.card, self.device)
            with torch.no_grad(), self.device.autocast():
                sightings = self.method.sight(self.model, batch)
            yield from sightings

    def _or_from_tiles(self, sighting: Sighting, item: Loaded, file: AnyImage) -> Scene:
        """A large image may show more than the training images did, or the same in more pixels."""
        seen = item.pixels.shape[0], item.pixels.shape[1]
        scenes = [sighting.drawn(seen, item.shape, self.card.encoding)]
        if self.tile is None and item.shape[0] * self.card.scale > MAY_BE_A_MOSAIC * seen[0]:
            at_scale = loading.load(file, self.card, tiled=True)
            scenes += [self._from_tiles(at_scale)] if isinstance(at_scale, Loaded) else []
        return max(scenes, key=sureness)

    def _from_tiles(self, item: Loaded) -> Scene:
        places = list(product(*map(_spans, item.pixels.shape[:2], item.shape, self.card.size)))
        inputs = [item.pixels[down.seen, across.seen] for down, across in places]
        classes = np.empty(item.shape, np.int16) if self.card.task == "panoptic" else None
        tiles = []
        for (down, across), pixels, sighting in zip(places, inputs, self._sightings(inputs)):
            window = Box(down.window[0], across.window[0], down.window[1], across.window[1])
            core = Box(down.core[0], across.core[0], down.core[1], across.core[1])
            scene = sighting.drawn((pixels.shape[0], pixels.shape[1]), window.shape, self.card.encoding)
            if classes is not None and scene.classes is not None:
                classes[core.window] = scene.classes[core.moved(-window.top, -window.left).window]
            objects = [
                replace(found, patch=Patch(found.patch.box.moved(window.top, window.left), found.patch.inside))
                for found in scene.candidates
            ]
            tiles.append(Tile(window, core, objects))
        return Scene(item.shape, stitch(tiles, item.shape, math.ceil(SEAM_MARGIN / self.card.scale)), classes)


def _spans(seen: int, length: int, side: int) -> list[_Span]:
    parts = [slice(start, min(seen, start + side)) for start in loading.overlapping_starts(seen, side)]
    windows = [(round(part.start * length / seen), round(part.stop * length / seen)) for part in parts]
    seams = [0, *((before[1] + after[0]) // 2 for before, after in pairwise(windows)), length]
    return list(map(_Span, parts, windows, pairwise(seams)))


def sureness(scene: Scene) -> float:
    """The candidates' mean score, weighted by itself so that many faint ones hardly lower it."""
    scores = np.array([found.score for found in scene.candidates])
    return float(scores @ scores / (scores.sum() + 1))
