"""COCO's average precision, the error in counts, and the score from which an object should count."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import LOWEST_SCORE, VOID
from bench.tasks.base import Arrays, Metric
from bench.tasks.objects import matching
from bench.tasks.objects.scene import Scene, best_first
from bench.tasks.semantic.metrics import ratio

RECALLS = np.linspace(0, 1, 101)
AT_50, AT_75 = 0, 5  # among the IoU thresholds

AP = Metric("ap", "AP")
AP50 = Metric("ap50", "AP50")
AP75 = Metric("ap75", "AP75")
BOX_AP = Metric("box_ap", "box AP")
COUNT_ERROR = Metric("count_error", "count error", "Count error is how many objects an image is off by, on average.")


@dataclass(frozen=True)
class Matches:
    """All that these scores need of some images. The first six arrays have a row for each predicted object."""

    image: NDArray
    label: NDArray
    score: NDArray
    counts: NDArray  # whether it is above the threshold
    by_mask: NDArray  # its outcome at each IoU threshold
    by_box: NDArray
    true: NDArray  # [images, classes]: the number of objects

    @classmethod
    def of(cls, truth: Scene, predicted: Scene, classes: int) -> Matches:
        """For one image."""
        assert truth.classes is not None
        found = best_first(predicted.outside(truth.classes == VOID).candidates)
        true_labels = np.array([true.label for true in truth.objects], np.intp)
        return cls(
            image=np.zeros(len(found), np.int32),
            label=np.array([each.label for each in found], np.int16),
            score=np.array([each.score for each in found], float),
            counts=np.array([predicted.counts(each) for each in found], bool),
            by_mask=matching.match(found, truth.candidates, matching.of_masks)[0],
            by_box=matching.match(found, truth.candidates, matching.of_boxes)[0],
            true=np.bincount(true_labels, minlength=classes)[None].astype(np.int32),
        )

    @classmethod
    def joined(cls, by_image: list[Matches]) -> Matches:
        arrays = {field.name: np.concatenate([vars(own)[field.name] for own in by_image]) for field in fields(cls)}
        images = np.repeat(np.arange(len(by_image), dtype=np.int32), [len(own.image) for own in by_image])
        return cls(**arrays | {"image": images})

    @classmethod
    def stored_in(cls, arrays: Arrays) -> Matches:
        return cls(*(arrays[field.name] for field in fields(cls)))

    def ranked(self, label: int) -> NDArray:
        """The rows of a class, the best first."""
        rows = np.flatnonzero(self.label == label)
        return rows[np.argsort(-self.score[rows], kind="stable")]

    def by_class(self, outcomes: NDArray) -> NDArray:
        """[classes, IoU thresholds], and NaN for a class without objects."""
        totals = self.true.sum(0)
        table = np.full((len(totals), outcomes.shape[1]), np.nan)
        for label in np.flatnonzero(totals).tolist():
            table[label] = average_precisions(outcomes[self.ranked(label)], totals[label])
        return table

    def scores(self) -> dict[str, float]:
        masks, counted = self.by_class(self.by_mask), self.counts & (self.by_mask[:, AT_50] != matching.IGNORED)
        too_many = np.bincount(self.image[counted], minlength=len(self.true)) - self.true.sum(1)
        return {
            AP.key: mean_of_known(masks),
            AP50.key: mean_of_known(masks[:, AT_50]),
            AP75.key: mean_of_known(masks[:, AT_75]),
            BOX_AP.key: mean_of_known(self.by_class(self.by_box)),
            COUNT_ERROR.key: float(np.abs(too_many).mean()),
        }

    def without_each(self, groups: NDArray) -> NDArray:
        """The AP without each group in turn. `groups` numbers each image's from 0."""
        whole = self.by_class(self.by_mask).mean(1)
        table = np.tile(whole, (groups.max() + 1, 1))
        for label in np.flatnonzero(self.true.sum(0)).tolist():
            rows, true = self.ranked(label), np.bincount(groups, self.true[:, label])
            outcomes, group_of = self.by_mask[rows], groups[self.image[rows]]
            for group in np.union1d(group_of, np.flatnonzero(true)).tolist():
                left = true.sum() - true[group]
                table[group, label] = average_precisions(outcomes[group_of != group], left).mean() if left else np.nan
        return np.array([mean_of_known(row) for row in table])

    def best_threshold(self) -> float:
        """The score that gives the best F1 at an IoU of 0.5, halfway to the next lower one."""
        order = np.argsort(-self.score, kind="stable")
        outcomes, scores = self.by_mask[order, AT_50], np.append(self.score[order], LOWEST_SCORE)
        hits, judged = np.cumsum(outcomes == matching.HIT), np.cumsum(outcomes != matching.IGNORED)
        if not hits.any():
            return 0.5
        last = int(np.argmax(hits / (judged + self.true.sum())))
        return float(scores[last : last + 2].mean())


def average_precisions(outcomes: NDArray, true: int) -> NDArray:
    """For each IoU threshold. `outcomes` has a row for each prediction, the best first."""
    averages = []
    for column in outcomes.T:
        places_of_hits = np.flatnonzero(column[column != matching.IGNORED] == matching.HIT) + 1
        hits = np.arange(1, len(places_of_hits) + 1)
        best_from_here = np.maximum.accumulate(np.append(hits / places_of_hits, 0)[::-1])[::-1]
        averages.append(best_from_here[np.searchsorted(hits / true, RECALLS)].mean())
    return np.array(averages)


def mean_of_known(values: NDArray) -> float:
    """NaN if all are."""
    return float(ratio(np.nansum(values), np.asarray(np.count_nonzero(~np.isnan(values)))))
