"""Read and write comparisons, runs and their epochs. Each method is one transaction."""

import io
import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.dialects import postgresql, sqlite

from bench.spec import Epoch, RunSpec
from bench.store.database import Database
from bench.store.schema import arrays, comparisons, costs, entries, epochs, runs

Row = sa.Row[Any]
Arrays = dict[str, NDArray]
UNFINISHED = ("waiting", "running", "failed")


class Store(Database):
    def _all(self, query: sa.Select) -> list[Row]:
        with self.engine.connect() as connection:
            return list(connection.execute(query))

    def _write(self, *statements: sa.Executable) -> None:
        with self.engine.begin() as connection:
            for statement in statements:
                connection.execute(statement)

    def _upsert(self, table: sa.Table, **values: Any) -> sa.Executable:
        insert = (sqlite.insert if self.is_sqlite else postgresql.insert)(table).values(values)
        return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=values)

    def save_comparison(self, **values: Any) -> None:
        self._write(self._upsert(comparisons, **values, updated=time.time()))

    def comparisons(self) -> list[Row]:
        """The most recently run first."""
        return self._all(sa.select(comparisons).order_by(comparisons.c.updated.desc()))

    def save_entry(self, comparison: str, model: str, **values: Any) -> None:
        """A model keeps the position, and so the colour, that it first had."""
        known = {entry.model: entry.position for entry in self.entries(comparison)}
        position = known.get(model, len(known))
        values = dict.fromkeys(("family", "search", "failure", "cost")) | values
        self._write(self._upsert(entries, comparison=comparison, model=model, position=position, **values))

    def entries(self, comparison: str) -> list[Row]:
        return self._all(sa.select(entries).where(entries.c.comparison == comparison).order_by(entries.c.position))

    def runs(self, **equal_to: Any) -> list[Row]:
        """In order of trial and attempt. A list stands for any of its values."""
        query = sa.select(runs).order_by(runs.c.trial, runs.c.attempt, runs.c.id)
        for name, value in equal_to.items():
            query = query.where(runs.c[name].in_(value) if isinstance(value, list) else runs.c[name] == value)
        return self._all(query)

    def latest_attempt(self, spec: RunSpec) -> Row | None:
        attempts = self.runs(key=spec.key)
        return attempts[-1] if attempts else None

    def add_attempts(self, specs: Iterable[RunSpec], search: str | None = None, trial: int | None = None) -> None:
        inserts = []
        for spec in specs:
            attempt = len(self.runs(key=spec.key)) + 1
            inserts.append(
                runs.insert().values(
                    id=spec.key if attempt == 1 else f"{spec.key}-{attempt}",
                    key=spec.key,
                    attempt=attempt,
                    family=spec.family,
                    search=search,
                    trial=trial,
                    spec=spec.model_dump(mode="json"),
                    status="waiting",
                    progress=0,
                    contended=False,
                    updated=time.time(),
                )
            )
        self._write(*inserts)

    def _update(self, run: str, **values: Any) -> sa.Executable:
        return runs.update().where(runs.c.id == run).values(**values, updated=time.time())

    def update_run(self, run: str, **values: Any) -> None:
        self._write(self._update(run, **values))

    def record_epoch(self, run: str, epoch: Epoch) -> None:
        """An epoch that a resumed run repeats replaces its earlier record."""
        self._write(self._upsert(epochs, run=run, **asdict(epoch)), self._update(run, progress=epoch.epoch))

    def finish_run(self, run: str, status: str, last_epoch: int, cause: str | None = None, **named: Arrays) -> None:
        self._write(
            epochs.delete().where(epochs.c.run == run, epochs.c.epoch > last_epoch),
            *(self._upsert(arrays, run=run, kind=kind, content=_pack(content)) for kind, content in named.items()),
            self._update(run, status=status, cause=cause, progress=last_epoch),
        )

    def epochs(self, run_ids: Iterable[str]) -> list[Row]:
        return self._all(
            sa.select(epochs).where(epochs.c.run.in_(list(run_ids))).order_by(epochs.c.run, epochs.c.epoch)
        )

    def arrays(self, run: str, kind: str) -> Arrays:
        rows = self._all(sa.select(arrays.c.content).where(arrays.c.run == run, arrays.c.kind == kind))
        return dict(np.load(io.BytesIO(rows[0].content), allow_pickle=False)) if rows else {}

    def save_cost(self, key: str, **values: Any) -> None:
        self._write(self._upsert(costs, id=key, **values))

    def cost(self, key: str | None) -> Row | None:
        return next(iter(self._all(sa.select(costs).where(costs.c.id == key))), None)

    def standing_runs(self, family: str | None) -> list[Row]:
        """The run that counts for each seed and fold: its latest complete attempt, or else its latest."""
        chosen: dict[str, Row] = {}
        for run in self.runs(family=family):
            if run.key not in chosen or run.status == "complete" or chosen[run.key].status != "complete":
                chosen[run.key] = run
        return sorted(chosen.values(), key=lambda run: (run.spec["seed"], run.spec["fold"]))


def _pack(content: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **content)
    return buffer.getvalue()
