"""The half of a task that needs no torch. `bench.train.learner.Learner` is the other."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from numpy.typing import NDArray

from bench.core.spec import Colour, DataSpec, Encoding, ModelCard, ObjectSizes, Recipe
from bench.data.cache import Decoded
from bench.data.classfile import ClassTable
from bench.data.dataset import Dataset, Sample
from bench.data.held_out import HeldOut
from bench.data.images.geometry import Shape
from bench.data.reading import LabelReader, ReadLabels
from bench.data.survey import Survey

if TYPE_CHECKING:
    from bench.train.device import Device
    from bench.train.learner import Learner

Arrays = dict[str, NDArray]
Labels = Any  # of one image, true or predicted, in the task's own form


@dataclass(frozen=True)
class Metric:
    """One that selects or compares is from 0 to 1, and higher is better."""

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
    in_own_table: tuple[Metric, ...] = ()  # of the test split alone
    unscored_classes: tuple[int, ...] = ()
    on_pictures: str = ""  # plain text
    on_mistakes: str = ""  # plain text
    compared_instead: Metric | None = None  # as the study chose; it may be of the test split alone

    @property
    def compares(self) -> Metric:
        return self.compared_instead or self.leading[1]


class Baseline(NamedTuple):
    """What a model must beat to have learnt anything."""

    name: str
    doing: str  # as in "no better than …"
    judged_by: tuple[Metric, Metric]  # on validation, and on the test split
    title: str  # of its row


class Doubt(NamedTuple):
    """A test image on which all models agree against the label."""

    image: int
    share: float
    labelled: int  # the class that most of that share has
    predicted: int


def as_json(score: float) -> float | None:
    return None if math.isnan(score) else float(score)


class Evidence(NamedTuple):
    """What the store keeps of a run's test predictions."""

    test: Arrays  # all that any score needs of each image; readers add its "groups"
    pictures: Arrays  # a few predictions, with their images and truth


class OutsidePredictions(Protocol):
    """Another tool's output for the test images."""

    @property
    def fingerprint(self) -> str: ...

    def __iter__(self) -> Iterator[Labels]: ...


class Task(Protocol):
    selects: Metric  # on validation: picks epochs, trials and the recommended entry
    compares: Metric  # on the test split, unless `shown` puts another in its place
    main_metrics: tuple[Metric, Metric]  # scored on validation and on the test split; the two above are among them
    by_class: Metric
    test_metrics: tuple[Metric, ...]  # scored on the test split alone
    shown_beside_costs: tuple[Metric, ...]
    has_objects: bool

    @property
    def read_labels(self) -> ReadLabels: ...

    def shown(self, encoding: Encoding) -> Shown: ...

    def may_select_by(self, encoding: Encoding) -> tuple[Metric, ...]: ...

    def may_compare_by(self, encoding: Encoding) -> tuple[Metric, ...]: ...

    def reader_for(
        self, card: ModelCard, survey: Survey, spec: DataSpec, table: ClassTable | None, void: Sequence[int]
    ) -> tuple[LabelReader, list[str]]:
        """For another dataset's labels, in a trained model's classes. With sentences that say how it reads."""

    def working_view(self, dataset: Dataset) -> Dataset:
        """The dataset at a size that suits its labels, unless one is stated."""

    def object_sizes(self, dataset: Dataset, size: Shape) -> ObjectSizes | None: ...

    def truth(self, reader: LabelReader, sample: Sample) -> Labels: ...

    def encode(self, dataset: Dataset, sample: Sample) -> Decoded:
        """A sample's rows in the cache."""

    def learner(self, card: ModelCard, recipe: Recipe, device: Device) -> Learner:
        """Imports torch, so only workers call it."""

    def read_outside(self, folder: Path, held_out: HeldOut) -> OutsidePredictions: ...

    def score_folders(self, predicted: Path, true: Path, spec: DataSpec) -> dict[str, Any]: ...

    def evidence(self, held_out: HeldOut, predictions: Iterable[Labels]) -> Evidence: ...

    def scores(self, test: Arrays, encoding: Encoding) -> dict[str, float]:
        """Each of the main, shown and test metrics, by key."""

    def summary(self, test: Arrays, encoding: Encoding) -> dict[str, Any]:
        """As `score --json` prints it."""

    def image_scores(self, test: Arrays, encoding: Encoding) -> Arrays:
        """Each is [images, classes]. This and the next two are empty if the task scores no single images."""

    def image_means(self, test: Arrays, encoding: Encoding) -> dict[str, float]:
        """By title."""

    def image_class_means(self, test: Arrays, encoding: Encoding) -> Arrays: ...

    def doubted_labels(self, tests: Sequence[Arrays], encoding: Encoding) -> list[Doubt] | None:
        """None if it cannot tell."""

    def baseline(self, commonest: int, encoding: Encoding) -> Baseline: ...

    def constant_scores(self, amounts: NDArray, predicted: int, encoding: Encoding) -> dict[str, float]:
        """The baseline's metrics on a split with these amounts of each class. `predicted` is the commonest."""

    def resample(self, test: Arrays, encoding: Encoding, groups: Sequence[int], metric: Metric) -> NDArray:
        """A metric that compares, on all images and then without each group. `groups` has each image's."""

    def class_scores(self, test: Arrays, encoding: Encoding) -> NDArray:
        """NaN for a class that has none."""

    def amounts(self, test: Arrays, encoding: Encoding) -> NDArray:
        """Of each class in the test labels."""

    def confusion(self, test: Arrays, encoding: Encoding) -> NDArray | None:
        """[true class, predicted class] counts of pixels."""

    def paint(self, picture: NDArray, encoding: Encoding) -> NDArray:
        """A picture's prediction or truth as RGB."""

    def mistakes(self, pixels: NDArray, predicted: NDArray, truth: NDArray, encoding: Encoding) -> NDArray:
        """A picture's image, with the errors marked."""

    def legend(self, pictures: list[NDArray], encoding: Encoding) -> dict[str, Colour]:
        """Of what `paint` shows in these, the most important first."""

    def overlay(self, pixels: NDArray, labels: Labels, encoding: Encoding) -> NDArray:
        """`pixels` may be a smaller copy of the image."""
