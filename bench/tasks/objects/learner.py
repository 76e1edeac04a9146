"""Instance and panoptic segmentation as a `Learner`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.spec import MAX_CLASSES, VOID, Flip, ModelCard, Recipe
from bench.data.cache import Extent
from bench.data.images.geometry import Shape, resize_labels
from bench.data.images.pixels import as_picture
from bench.data.images.source import ImageSource
from bench.tasks.base import Arrays
from bench.tasks.common_learner import CommonLearner
from bench.tasks.loading import or_raise
from bench.tasks.objects import evidence, painting, quality
from bench.tasks.objects.planes import from_planes
from bench.tasks.objects.precision import AP, Matches
from bench.tasks.objects.predictor import ObjectPredictor, method_for
from bench.tasks.objects.scene import Scene
from bench.tasks.pictures import Picture, Pictures
from bench.train.device import Device
from bench.train.feed import Batch
from bench.train.learner import Validation


class ObjectLearner(CommonLearner):
    def __init__(self, card: ModelCard, recipe: Recipe, device: Device) -> None:
        super().__init__(card, recipe, device)
        self.method, self.is_panoptic = method_for(card), card.task == "panoptic"
        self.selects = quality.PQ if self.is_panoptic else AP

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        with self.device.autocast():
            return self.method.loss(model, batch, self.recipe)

    def validate(self, model: nn.Module, batches: Iterable[Batch]) -> Validation:
        """This also sets the model's threshold, which is then kept with its weights."""
        encoding, pairs = self.card.encoding, [pair for batch in batches for pair in self._scenes(model, batch)]
        matches = Matches.joined([Matches.of(truth, predicted, len(encoding.classes)) for truth, predicted in pairs])
        threshold = float(model.get_buffer("threshold").fill_(matches.best_threshold()))
        if self.is_panoptic:
            merged = [(truth, replace(predicted, threshold=threshold).merged()) for truth, predicted in pairs]
            judged = [evidence.judge(truth, predicted, encoding, is_panoptic=True) for truth, predicted in merged]
            found = evidence.scores(evidence.as_arrays(judged), encoding)
        else:
            found = replace(matches, counts=matches.score >= threshold).scores()
        known = {key: score for key, score in found.items() if not math.isnan(score)}
        return Validation(known.get(self.recipe.select_by or self.selects.key, 0.0), known)

    def _scenes(self, model: nn.Module, batch: Batch) -> Iterator[tuple[Scene, Scene]]:
        """Each image's truth and prediction, on the labels' pixels."""
        with torch.no_grad(), self.device.autocast():
            sightings = self.method.sight(model, batch.images, batch.features)
        whole = Extent((batch.images.shape[2], batch.images.shape[3]), (batch.labels.shape[1], batch.labels.shape[2]))
        for at, (sighting, planes) in enumerate(zip(sightings, batch.labels.cpu().numpy())):
            seen, (height, width) = batch.extents[at] if batch.extents else whole
            truth = from_planes(planes[:height, :width])
            assert truth.classes is not None
            compact = replace(truth, classes=truth.classes.astype(np.int16))  # and lets go of the batch
            yield compact, sighting.drawn(seen, truth.shape, self.card.encoding)

    def predict(self, model: nn.Module, images: Sequence[ImageSource]) -> Iterator[Scene]:
        return or_raise(ObjectPredictor(model, self.card, self.device).label_files(images))

    def averaged(self, models: Sequence[nn.Module], flip: Flip) -> None:
        return None

    def picture(self, model: nn.Module, batch: Batch) -> Arrays:
        truth, predicted = next(self._scenes(model.eval(), batch))
        predicted = replace(predicted, threshold=float(model.get_buffer("threshold")))
        codes = painting.side_by_side(predicted.merged() if self.is_panoptic else predicted, truth)
        pixels = resize_labels(batch.images[0].permute(1, 2, 0).cpu().numpy(), codes[0].shape)
        return Pictures({0: Picture(as_picture(pixels), *codes)}, examples=[0], worst={}).to_arrays(self.selects)

    def made_up_batch(self, shape: Shape) -> Batch:
        """With squares as dense as the dataset's objects, since Mask R-CNN's work grows with their number."""
        sizes, thing, where = self.card.objects, self.card.encoding.things[0], self.device.where
        assert sizes
        pixels = 255 * torch.rand(self.recipe.batch_size, *shape, self.card.channels, device=where)
        pitch = max(4, round(math.sqrt(math.prod(self.card.size) / max(1, sizes.usual_count))))
        ys, xs = torch.meshgrid(*(torch.arange(side, device=where) for side in shape), indexing="ij")
        inside = torch.maximum(ys % pitch, xs % pitch) < max(2, sizes.usual_side)
        codes = (ys // pitch * shape[1] + xs // pitch) * MAX_CLASSES + thing
        planes = torch.stack([inside * thing, codes.masked_fill(~inside, VOID)], -1).int()
        return Batch(pixels.permute(0, 3, 1, 2), planes.repeat(len(pixels), 1, 1, 1))
