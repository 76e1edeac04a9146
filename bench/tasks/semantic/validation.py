"""Count validation scores against the labels on their device, without making the host wait until the end."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bench.core.spec import VOID, ModelCard
from bench.tasks.semantic import by_image, metrics, ranking
from bench.tasks.semantic.foreground import background_of
from bench.tasks.semantic.loss import sum_by_class


class ValidationTally:
    """A model with a threshold is counted in bins of probability, which become its two classes once that is chosen."""

    def __init__(self, card: ModelCard, by_images: bool) -> None:
        self.encoding, self.background, self.by_images = card.encoding, background_of(card.encoding), by_images
        self.classes, self.has_threshold = len(card.encoding.classes), card.has_threshold
        self.columns = ranking.BINS if self.has_threshold else self.classes
        self.counts: list[Tensor] = []  # each image's, or one sum

    def add(self, scores: Tensor, labels: Tensor) -> None:
        # Void lands in a first row of the matrix, which is dropped at the end.
        cells, size = (labels.long() - VOID) * self.columns + self._columns(scores), (self.classes + 1) * self.columns
        for part in cells.split(1) if self.by_images else [cells]:
            rows = part.flatten(0, 1) if size <= part.shape[-1] else part.reshape(1, -1)
            counts = sum_by_class(rows.new_ones(1).expand_as(rows), rows, size)
            self.counts.append(counts if self.by_images or not self.counts else counts + self.counts.pop())

    def _columns(self, scores: Tensor) -> Tensor:
        if not self.has_threshold:
            return scores.max(1).indices
        log_odds = (scores[:, 1].float() - scores[:, 0].float()).nan_to_num() * (-1 if self.background else 1)
        return ((log_odds + ranking.FURTHEST_LOG_ODDS) * ranking.BINS_IN_A_UNIT).clamp(0, ranking.BINS - 1).long()

    def result(self) -> tuple[dict[str, float], float | None]:
        """The scores, and any threshold that they are for."""
        matrices, threshold = (
            torch.stack(self.counts).view(-1, self.classes + 1, self.columns)[:, 1:].cpu().numpy(),
            None,
        )
        if self.has_threshold:
            background_first = slice(None, None, -1 if self.background else 1)
            cut = ranking.best_cut(matrices.sum(0)[background_first])
            matrices = np.stack([matrices[..., :cut].sum(2), matrices[..., cut:].sum(2)][background_first], axis=2)
            threshold = ranking.lowest_probability_in(cut)
        found = metrics.scores(matrices.sum(0), self.background)
        return found | ({by_image.DICE.key: self._image_dice(matrices)} if self.by_images else {}), threshold

    def _image_dice(self, matrices: NDArray) -> float:
        dice = metrics.ratio(2 * matrices.diagonal(0, 1, 2), matrices.sum(1) + matrices.sum(2))
        return float(by_image.resampled(dice, np.arange(len(dice)), self.encoding)[0])
