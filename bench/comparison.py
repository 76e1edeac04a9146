"""A study's results, as the Python interface returns them."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bench.calls import explained

if TYPE_CHECKING:
    from pandas import DataFrame

    from bench.report.results import Results
    from bench.store.records import Row, Store


@dataclass
class Comparison:
    """A study's results on one dataset. The tables are read from the database on first use."""

    report: Path
    _store: "Store" = field(repr=False)
    _row: "Row" = field(repr=False)
    failures: list[str] = field(default_factory=list)  # of the command that returned it

    @cached_property
    def _results(self) -> "Results":
        from bench.report.results import Results

        return Results(self._store, self._row)

    @property
    def is_demo(self) -> bool:
        return self._row.data_path is None

    @property
    def table(self) -> "DataFrame":
        """A row for each model, the best on validation first."""
        return self._results.table

    @property
    def runs(self) -> "DataFrame":
        return self._results.runs

    @property
    def history(self) -> "DataFrame":
        return self._results.history

    @property
    def trials(self) -> "DataFrame":
        return self._results.trials

    @property
    def class_iou(self) -> "DataFrame":
        return self._results.class_iou

    @property
    def verdict(self) -> str:
        from bench.report.verdict import verdict

        return re.sub(r"\*\*|`", "", " ".join(verdict(self._results)))

    @property
    def best_checkpoint(self) -> Path | None:
        """The recommended model's run that was best on validation."""
        from bench.report.verdict import recommended

        runs = self._results.complete[self._results.complete.model == recommended(self._results)]
        return self._store.project.root / runs.checkpoint[runs.val_dice.idxmax()] if len(runs) else None

    def write_report(self) -> Path:
        from bench.report import write_report

        with explained(self._store.project):
            return write_report(self._store, self._row.id)
