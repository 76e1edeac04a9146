"""A study's results, as the Python interface returns them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bench.api.faults import explained

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    from bench.report.handover import Handover
    from bench.report.results import Results
    from bench.store.history import Store
    from bench.store.records import ComparisonRecord


@dataclass
class Comparison:
    """A study's results on one dataset. The tables are read from the database on first use."""

    report: Path
    _store: Store = field(repr=False)
    _record: ComparisonRecord = field(repr=False)
    failures: list[str] = field(default_factory=list)  # of the command that returned it

    @cached_property
    def _results(self) -> Results:
        from bench.report.results import Results

        return Results(self._store, self._record)

    @property
    def is_demo(self) -> bool:
        return self._record.data_path is None

    @property
    def table(self) -> DataFrame:
        """A row for each entry, the best on validation first."""
        return self._results.table

    @property
    def runs(self) -> DataFrame:
        return self._results.runs

    @property
    def history(self) -> DataFrame:
        return self._results.history

    @property
    def trials(self) -> DataFrame:
        return self._results.trials

    @property
    def candidates(self) -> DataFrame | None:
        """A race's, with the best on validation first. `table` has only its winner, since no other is tested."""
        from bench.report import race

        return race.standings(self._results) if self._record.settings.race else None

    @property
    def fair_command(self) -> str | None:
        """For a race: the command that compares its finalists on equal terms."""
        return (self._record.spending and self._record.spending.fair_command) or None

    @property
    def class_scores(self) -> DataFrame:
        """Each class's test IoU, AP or PQ, by the task."""
        return self._results.class_scores

    class_iou = class_scores

    @property
    def verdict(self) -> str:
        from bench.report.text import plain
        from bench.report.verdict import verdict

        return plain(" ".join(verdict(self._results)))

    @property
    def baseline(self) -> Series | None:
        """What always predicting the commonest class, whose name it has, or finding no object scores."""
        results = self._results
        return None if results.table.empty else results.baseline_scores.rename(results.baseline.name)

    @property
    def baseline_title(self) -> str:
        return self._results.baseline.title

    @property
    def score_titles(self) -> dict[str, str]:
        """The main columns of `table`, with their headings."""
        from bench.report.results import test_column, val_column

        shown = self._results.shown
        # Four fit a terminal, so a score beside the leading ones takes the place of one on validation.
        on_validation = shown.leading[:1] if shown.beside or shown.compared_instead else shown.leading
        on_test = shown.leading + shown.beside[-1:]
        if shown.compares not in on_test:
            on_test = (*on_test[:2], shown.compares)
        titles = {val_column(metric): f"Val {metric.title}" for metric in on_validation}
        return titles | {test_column(metric): f"Test {metric.title}" for metric in on_test}

    @cached_property
    def _handover(self) -> Handover | None:
        from bench.report.handover import handover

        return handover(self._results, self._store.project.has_checkpoint)

    @property
    def best_checkpoint(self) -> Path | None:
        """The final fit, or else the recommended entry's best run on validation whose checkpoint is still there."""
        from bench.report.handover import handover

        if self._results.table.empty and (racing := self.candidates) is not None:
            return next((self._store.project.root / path for path in racing.checkpoint.dropna()), None)
        given = handover(self._results, self._store.project.has_checkpoint)  # anew, since files can go
        return given.checkpoint if given else None

    @property
    def checkpoint_scores(self) -> dict[str, float]:
        """That one file's test scores, by the columns of `table`, which has means. Empty if it was not tested."""
        return self._handover.scores if self._handover else {}

    @property
    def checkpoint_summary(self) -> str:
        from bench.report.handover import own_scores

        if not (given := self._handover):
            return ""
        return f"{'The final fit' if given.run.spec.refit else 'That file'} has {own_scores(self._results, given)}."

    @property
    def images(self) -> DataFrame:
        """A row for each run, test image and class."""
        from bench.report.images import every_score

        return every_score(self._results)

    def write_report(self) -> Path:
        from bench.core.progress import Display
        from bench.report.folder import write_report

        with explained(self._store.project):
            written = write_report(self._store, self._record.id)
        for note in written.notes:
            Display().say(note)
        self.report = written.markdown
        return self.report
