"""What this package needs from a task, which alone knows what a mask's values mean."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import DataSpec, Encoding, Term
from bench.data.classfile import ClassTable
from bench.data.facts import Facts
from bench.data.images.geometry import Shape
from bench.data.pairs import Pair
from bench.data.survey import Survey


class LabelPlanes(NamedTuple):
    """How decoded labels are stored. Of several values for a pixel, the first is its class."""

    type: type[np.generic]
    per_pixel: tuple[int, ...] = ()


class LabelReader(Protocol):
    """Reads one dataset's labels."""

    @property
    def encoding(self) -> Encoding: ...

    @property
    def identity(self) -> Any:
        """All that decides how it reads, for the dataset's fingerprint."""

    @property
    def terms(self) -> tuple[Term, ...]: ...

    @property
    def planes(self) -> LabelPlanes: ...

    def read(self, pair: Pair, shape: Shape) -> NDArray:
        """Each pixel's class."""

    def regions(self, pair: Pair, shape: Shape) -> NDArray:
        """A number for each part of the image that a model must tell apart."""

    def pixel_counts(self, facts: Sequence[Facts]) -> NDArray:
        """[pairs, classes + 1], with void last. Splits spread rare classes by these."""

    def census(self, facts: Sequence[Facts]) -> list[NDArray] | None:
        """For each pair, rows of an object's class and area. None if the labels do not tell objects apart."""


class ReadLabels(Protocol):
    def __call__(
        self, survey: Survey, spec: DataSpec, table: ClassTable | None, layout_void: Sequence[int], /
    ) -> tuple[LabelReader, list[str]]:
        """Decide over a whole dataset how its labels read. Returns the reader, and sentences that say how."""
