"""The half of a task that needs no torch. `bench.train.learner.Learner` is the other."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from numpy.typing import NDArray

from bench.core.spec import Encoding, ModelCard, Recipe
from bench.data.cache import Decoded
from bench.data.dataset import Dataset, Sample
from bench.data.held_out import HeldOut
from bench.data.reading import ReadLabels

if TYPE_CHECKING:
    from bench.train.device import Device
    from bench.train.learner import Learner

Arrays = dict[str, NDArray]


@dataclass(frozen=True)
class Metric:
    """A score from 0 to 1, where higher is better."""

    key: str  # in the database, and after val_ or test_ in the CSV files
    title: str
    note: str = ""  # a sentence for readers of the report


@dataclass(frozen=True)
class Shown:
    """The metrics that readers of one dataset's results see. All are scored on validation and on the test split."""

    selects: Metric  # the task's, under a title that tells it from the others here
    leading: tuple[Metric, Metric]  # the second has the intervals
    beside: tuple[Metric, ...] = ()
    in_verdict: tuple[Metric, ...] = ()  # after the one with the intervals
    note: str = ""  # plain text

    @property
    def compares(self) -> Metric:
        return self.leading[1]


class Evidence(NamedTuple):
    """What the store keeps of a run's test predictions."""

    test: Arrays  # all that any score needs of each image
    pictures: Arrays  # a few predictions, with their images and truth


class OutsidePredictions(Protocol):
    """Another tool's output for the test images."""

    @property
    def fingerprint(self) -> str: ...

    def __iter__(self) -> Iterator[NDArray]: ...


class Task(Protocol):
    selects: Metric  # on validation: picks epochs, trials and the recommended entry
    compares: Metric  # on the test split, unless `shown` puts another in its place
    main_metrics: tuple[Metric, Metric]  # scored on validation and on the test split; the two above are among them
    by_class: Metric
    test_metrics: tuple[Metric, ...]  # scored on the test split alone
    shown_beside_costs: tuple[Metric, ...]

    @property
    def read_labels(self) -> ReadLabels: ...

    def shown(self, encoding: Encoding) -> Shown: ...

    def encode(self, dataset: Dataset, sample: Sample) -> Decoded:
        """A sample's rows in the cache."""

    def learner(self, card: ModelCard, recipe: Recipe, device: "Device") -> "Learner":
        """Imports torch, so only workers call it."""

    def read_outside(self, folder: Path, held_out: HeldOut) -> OutsidePredictions: ...

    def evidence(self, held_out: HeldOut, predictions: Iterable[NDArray]) -> Evidence: ...

    def scores(self, test: Arrays, encoding: Encoding) -> dict[str, float]:
        """Each of the main, shown and test metrics, by key."""

    def constant_scores(self, amounts: NDArray, predicted: int, encoding: Encoding) -> dict[str, float]:
        """The main and shown metrics of always predicting one class, on a split with these amounts of each."""

    def resample(self, test: Arrays, encoding: Encoding, groups: Sequence[int], metric: Metric) -> NDArray:
        """A metric that compares, on all images and then without each group. `groups` has each image's."""

    def class_scores(self, test: Arrays, encoding: Encoding) -> NDArray:
        """NaN for a class that has none."""

    def confusion(self, test: Arrays, encoding: Encoding) -> NDArray:
        """[true class, predicted class] counts."""

    def paint(self, labels: NDArray, encoding: Encoding) -> NDArray:
        """A picture's prediction or truth as RGB."""

    def overlay(self, pixels: NDArray, labels: NDArray, encoding: Encoding) -> NDArray: ...
