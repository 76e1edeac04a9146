"""What this package needs from a task, which alone knows what a mask's values mean."""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from bench.core.spec import DataSpec, Encoding
from bench.data.classfile import ClassTable
from bench.data.images import Shape
from bench.data.masks import LabelSource
from bench.data.survey import Facts


class LabelReader(Protocol):
    """Reads one dataset's labels."""

    @property
    def encoding(self) -> Encoding: ...

    @property
    def identity(self) -> Any:
        """All that decides how it reads, for the dataset's fingerprint."""

    def read(self, source: LabelSource, shape: Shape) -> NDArray: ...

    def pixel_counts(self, facts: Sequence[Facts]) -> NDArray:
        """[pairs, classes + 1], with void last. Splits spread rare classes by these."""


class ReadLabels(Protocol):
    def __call__(
        self,
        facts: Sequence[Facts],
        names: Sequence[str],
        spec: DataSpec,
        table: ClassTable | None,
        layout_void: Sequence[int],
        anchors: tuple[int, ...],
        /,
    ) -> tuple[LabelReader, list[str]]:
        """Decide over a whole dataset how its labels read. Returns the reader, and sentences that say how."""
