"""Semantic segmentation as a `Learner`."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from bench.core.spec import Flip, ModelCard, Recipe
from bench.data.images.geometry import Shape, fitted, resize_labels
from bench.data.images.pixels import as_picture
from bench.data.images.source import ImageSource
from bench.tasks.base import Arrays
from bench.tasks.common_learner import CommonLearner
from bench.tasks.loading import or_raise
from bench.tasks.pictures import PICTURE_SIZE, Picture, Pictures
from bench.tasks.semantic import by_image, metrics
from bench.tasks.semantic.ensemble import Ensemble
from bench.tasks.semantic.foreground import background_of
from bench.tasks.semantic.loss import segmentation_loss
from bench.tasks.semantic.predictor import Predictor, Scores
from bench.tasks.semantic.ranking import Ranked, bins_of
from bench.tasks.semantic.validation import ValidationTally
from bench.train.device import Device
from bench.train.feed import Batch
from bench.train.learner import Validation


class SemanticLearner(CommonLearner):
    def __init__(self, card: ModelCard, recipe: Recipe, device: Device) -> None:
        super().__init__(card, recipe, device, recipe.loss_stride)

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        with self.device.autocast():
            scores = _on_the_labels_pixels(model, batch)
        return segmentation_loss(scores, batch.labels, self.recipe)

    def validate(self, model: nn.Module, batches: Iterable[Batch]) -> Validation:
        """This also sets a binary model's threshold, if it has one, which is then kept with its weights."""
        tally, losses = ValidationTally(self.card, by_images=self.recipe.select_by == by_image.DICE.key), []
        with self.device.autocast():  # one context, so that the weights are cast once
            for batch in batches:
                scores = _on_the_labels_pixels(model, batch)
                losses.append(segmentation_loss(scores, batch.labels, self.recipe))
                tally.add(scores, batch.labels)
        found, threshold = tally.result()
        if threshold is not None:
            model.get_buffer("threshold").fill_(threshold)
        selects = self.recipe.select_by or metrics.SELECTS.key
        keys = [selects, *(metric.key for metric in metrics.MAIN + metrics.FOREGROUND)]
        kept = {key: score for key, score in found.items() if key in keys and not math.isnan(score)}
        return Validation(kept.get(selects, 0.0), kept, float(sum(losses)) / len(losses))

    def predict(self, model: nn.Module, images: Sequence[ImageSource]) -> Iterator[NDArray | Ranked]:
        predictor = Predictor(model, self.card, self.device)
        if len(predictor.classes) != 2:
            return or_raise(predictor.label_files(images))
        return (_ranked(predictor, scores) for scores in or_raise(predictor.score_files(images)))

    def averaged(self, models: Sequence[nn.Module], flip: Flip) -> nn.Module:
        return Ensemble(models, flip)

    @torch.no_grad()
    def picture(self, model: nn.Module, batch: Batch) -> Arrays:
        with self.device.autocast():
            predicted = model.eval()(batch.images, batch.features).max(1).indices
        full = (batch.labels.shape[1], batch.labels.shape[2])
        shape = fitted(full, PICTURE_SIZE) if math.prod(full) > math.prod(PICTURE_SIZE) else full
        parts = (batch.images[0].permute(1, 2, 0), predicted[0], batch.labels[0])
        pixels, *labels = (resize_labels(part.cpu().numpy(), shape) for part in parts)
        picture = Picture(as_picture(pixels), *labels)
        return Pictures({0: picture}, examples=[0], worst={}).to_arrays(metrics.COMPARES)

    def made_up_batch(self, shape: Shape) -> Batch:
        pixels = 255 * torch.rand(self.recipe.batch_size, *shape, self.card.channels, device=self.device.where)
        return Batch(pixels.permute(0, 3, 1, 2), torch.zeros_like(pixels[..., 0], dtype=torch.int16))


def _ranked(predictor: Predictor, scores: Scores) -> Ranked:
    background, ranked = background_of(predictor.card.encoding) or 0, Ranked(*np.empty((2, *scores.shape), np.int16))
    for rows, labels, probabilities in predictor.parts(scores, with_probabilities=True):
        assert probabilities is not None
        logarithms = np.log(probabilities.clip(min=1e-30))
        ranked.labels[rows], ranked.bins[rows] = labels, bins_of(logarithms[1 - background] - logarithms[background])
    return ranked


def _on_the_labels_pixels(model: nn.Module, batch: Batch) -> Tensor:
    """Where labels are of another size, each image's scores are resized to them bilinearly, as for the test split."""
    if not batch.extents:
        return model(batch.images, batch.features, batch.labels.shape[1:])
    scores = model(batch.images, batch.features)
    resized = scores.new_zeros(*scores.shape[:2], *batch.labels.shape[1:], dtype=torch.float32)
    for index, extent in enumerate(batch.extents):
        unpadded = scores[index : index + 1, :, : extent.in_image[0], : extent.in_image[1]].float()
        height, width = extent.in_labels
        resized[index, :, :height, :width] = F.interpolate(unpadded, (height, width), mode="bilinear")[0]
    return resized
