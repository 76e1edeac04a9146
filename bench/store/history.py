"""Read and write comparisons, entries, runs and epochs. Each method is one transaction."""

import io
import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.dialects import postgresql, sqlite

from bench.core.spec import Epoch, RunSpec, Study
from bench.store.database import Database
from bench.store.records import Budget, ComparisonRecord, Cost, EntryRecord, Run, Spending, Status, Tuning
from bench.store.schema import arrays, baselines, comparisons, costs, entries, epochs, runs

Arrays = dict[str, NDArray]


class Store(Database):
    def _all(self, query: sa.Select, *left_out: str) -> list[dict[str, Any]]:
        with self.engine.connect() as connection:
            rows = connection.execute(query).mappings()
            return [{name: value for name, value in row.items() if name not in left_out} for row in rows]

    def _write(self, *statements: sa.Executable) -> None:
        with self.engine.begin() as connection:
            for statement in statements:
                connection.execute(statement)

    def _upsert(self, table: sa.Table, **values: Any) -> sa.Executable:
        insert = (sqlite.insert if self.is_sqlite else postgresql.insert)(table).values(values)
        return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=values)

    def save_comparison(self, comparison: ComparisonRecord) -> None:
        values = vars(comparison) | {"settings": comparison.settings.model_dump(mode="json")}
        values["spending"] = comparison.spending and comparison.spending.model_dump(mode="json")
        self._write(self._upsert(comparisons, **values, updated=time.time()))

    def save_spending(self, comparison_id: str, spending: Spending) -> None:
        update = comparisons.update().where(comparisons.c.id == comparison_id)
        self._write(update.values(spending=spending.model_dump(mode="json")))

    def spending(self, comparison_id: str) -> Spending | None:
        rows = self._all(sa.select(comparisons.c.spending).where(comparisons.c.id == comparison_id))
        return _spending(rows[0]["spending"]) if rows else None

    def comparisons(self, *conditions: sa.ColumnElement[bool]) -> list[ComparisonRecord]:
        """The most recently run first."""
        rows = self._all(sa.select(comparisons).where(*conditions).order_by(comparisons.c.updated.desc()), "updated")
        return [_comparison(row) for row in rows]

    def current_comparisons(self) -> list[ComparisonRecord]:
        """The one behind each report."""
        return list({comparison.label: comparison for comparison in reversed(self.comparisons())}.values())

    def comparison(self, comparison_id: str) -> ComparisonRecord:
        return self.comparisons(comparisons.c.id == comparison_id)[0]

    def save_entry(self, comparison_id: str, entry: EntryRecord) -> None:
        """An entry keeps the position, and so the colour, that it first had."""
        names = [*self.entries(comparison_id), entry.name]
        self._write(self._upsert(entries, comparison=comparison_id, position=names.index(entry.name), **asdict(entry)))

    def drop_entries(self, comparison_id: str) -> None:
        """Their runs stay."""
        self._write(entries.delete().where(entries.c.comparison == comparison_id))

    def entries(self, comparison_id: str) -> dict[str, EntryRecord]:
        """By name, in the order in which they joined."""
        query = sa.select(entries).where(entries.c.comparison == comparison_id).order_by(entries.c.position)
        return {row["name"]: _entry(row) for row in self._all(query, "comparison", "position")}

    def runs(self, **equal_to: Any) -> list[Run]:
        """In order of trial and attempt. A list stands for any of its values."""
        query = sa.select(runs).order_by(runs.c.trial, runs.c.attempt, runs.c.id)
        for name, value in equal_to.items():
            query = query.where(runs.c[name].in_(value) if isinstance(value, list) else runs.c[name] == value)
        return [_run(row) for row in self._all(query)]

    def run(self, run_id: str) -> Run:
        return self.runs(id=run_id)[0]

    def latest_attempt(self, spec: RunSpec) -> Run | None:
        attempts = self.runs(key=spec.key)
        return attempts[-1] if attempts else None

    def standing_runs(self, family: str | None) -> list[Run]:
        """The run that counts for each seed and fold: its latest complete attempt, or else its latest."""
        chosen: dict[str, Run] = {}
        for run in self.runs(family=family):
            if run.key not in chosen or run.status is Status.COMPLETE or chosen[run.key].status is not Status.COMPLETE:
                chosen[run.key] = run
        return sorted(chosen.values(), key=lambda run: (run.spec.seed, run.spec.fold))

    def add_attempts(
        self, specs: Iterable[RunSpec], search: str | None = None, trial: int | None = None, rerun: int | None = None
    ) -> None:
        inserts = []
        for spec in specs:
            attempt = len(self.runs(key=spec.key)) + 1
            inserts.append(
                runs.insert().values(
                    id=spec.key if attempt == 1 else f"{spec.key}-{attempt}",
                    key=spec.key,
                    attempt=attempt,
                    rerun=rerun,
                    family=spec.family,
                    search=search,
                    trial=trial,
                    spec=spec.model_dump(mode="json"),
                    status=Status.WAITING,
                    progress=0,
                    devices=[],
                    contended=False,
                    updated=time.time(),
                )
            )
        self._write(*inserts)

    def complete_runs(self, names: Iterable[str]) -> int:
        """How many there are of these entries, in any comparison."""
        of_these = sa.or_(sa.false(), *(runs.c.key.startswith(f"{each}-", autoescape=True) for each in names))
        query = sa.select(sa.func.count().label("runs")).where(of_these, runs.c.status == Status.COMPLETE)
        return self._all(query)[0]["runs"]

    def next_rerun_number(self) -> int:
        return 1 + (self._all(sa.select(sa.func.max(runs.c.rerun).label("last")))[0]["last"] or 0)

    def _update(self, run_id: str, **values: Any) -> sa.Executable:
        return runs.update().where(runs.c.id == run_id).values(**values, updated=time.time())

    def update_run(self, run_id: str, **values: Any) -> None:
        self._write(self._update(run_id, **values))

    def record_epoch(self, run_id: str, epoch: Epoch) -> None:
        """An epoch that a resumed run repeats replaces its earlier record."""
        self._write(self._upsert(epochs, run=run_id, **asdict(epoch)), self._update(run_id, progress=epoch.epoch))

    def copy_history(self, source_id: str, run_id: str) -> None:
        """Give a run the epochs of another, and the devices that they were timed on."""
        source = self.run(source_id)
        self._write(
            *(self._upsert(epochs, run=run_id, **asdict(epoch)) for epoch in self.curve(source_id)),
            self._update(run_id, progress=source.progress, devices=source.devices, contended=source.contended),
        )

    def finish_run(
        self, run_id: str, status: Status, last_epoch: int, cause: str | None = None, **named: Arrays
    ) -> None:
        self._write(
            epochs.delete().where(epochs.c.run == run_id, epochs.c.epoch > last_epoch),
            *(self._upsert(arrays, run=run_id, kind=kind, content=_pack(content)) for kind, content in named.items()),
            self._update(run_id, status=status, cause=cause, progress=last_epoch),
        )

    def pause_run(self, run_id: str, progress: float, last_epoch: int, cause: str | None = None) -> None:
        """Later epochs are from before a kill, and their weights were lost with it."""
        self._write(
            epochs.delete().where(epochs.c.run == run_id, epochs.c.epoch > last_epoch),
            self._update(run_id, status=Status.PAUSED, progress=progress, **({"cause": cause} if cause else {})),
        )

    def curves(self, run_ids: Iterable[str]) -> dict[str, list[Epoch]]:
        """Each run's epochs, in order."""
        curves: dict[str, list[Epoch]] = {run_id: [] for run_id in run_ids}
        for row in self._all(sa.select(epochs).where(epochs.c.run.in_(list(curves))).order_by(epochs.c.epoch)):
            run_id = row.pop("run")
            curves[run_id].append(Epoch(**row))
        return curves

    def curve(self, run_id: str) -> list[Epoch]:
        return self.curves([run_id])[run_id]

    def arrays(self, run_id: str, kind: str) -> Arrays:
        rows = self._all(sa.select(arrays.c.content).where(arrays.c.run == run_id, arrays.c.kind == kind))
        return dict(np.load(io.BytesIO(rows[0]["content"]), allow_pickle=False)) if rows else {}

    def save_arrays(self, run_id: str, kind: str, content: Arrays) -> None:
        self._write(self._upsert(arrays, run=run_id, kind=kind, content=_pack(content)), self._update(run_id))

    def save_cost(self, key: str, cost: Cost) -> None:
        self._write(self._upsert(costs, id=key, **asdict(cost)))

    def cost(self, key: str | None) -> Cost | None:
        rows = self._all(sa.select(costs).where(costs.c.id == key), "id")
        return Cost(**rows[0]) if rows else None

    def baseline(self, subject: str, current: str) -> str | None:
        """The value that format 1's runs had for an input that their ids leave out. None if there are no such runs.

        Where it was not recorded, it is taken to be the first `current` value that is asked about.
        """
        rows = self._all(sa.select(baselines).where(baselines.c.subject == subject))
        if rows and rows[0]["value"] is None:
            self._write(self._upsert(baselines, subject=subject, value=current))
            return current
        return rows[0]["value"] if rows else None


def _comparison(row: dict[str, Any]) -> ComparisonRecord:
    return ComparisonRecord(
        settings=Study.from_stored(row.pop("settings")), spending=_spending(row.pop("spending")), **row
    )


def _spending(stored: dict[str, Any] | None) -> Spending | None:
    return Spending.from_stored(stored) if stored else None


def _run(row: dict[str, Any]) -> Run:
    return Run(spec=RunSpec.from_stored(row.pop("spec")), status=Status(row.pop("status")), **row)


def _entry(row: dict[str, Any]) -> EntryRecord:
    failure_status = row.pop("failure_status")
    return EntryRecord(
        tuning=Tuning(row.pop("tuning")),
        size=tuple(row.pop("size")),
        budget=Budget(**row.pop("budget")),
        failure_status=Status(failure_status) if failure_status else None,
        **row,
    )


def _pack(content: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **content)
    return buffer.getvalue()
