import json
import shutil
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support import FIXTURES

from bench.store import schema
from bench.store.history import Store
from bench.store.project import Project
from bench.store.records import Budget, Status


def test_the_migrations_build_the_schema(tmp_path):
    store = Store(Project.at(tmp_path), create=True)
    with store.engine.connect() as connection:
        options = {"include_name": lambda name, kind, _: kind != "table" or name in schema.metadata.tables}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), schema.metadata) == []
        assert connection.scalar(sa.text("SELECT * FROM bench_version")) == schema.REVISIONS[-1]


def format_1(folder, *changes):
    shutil.copytree(FIXTURES / "format-1/studies", folder / "studies")
    with closing(sqlite3.connect(folder / "studies/bench.db")) as database, database:
        for change in changes:
            database.execute(change)
    return Project.at(folder)


def test_every_number_that_format_1_stored_comes_through_exactly(tmp_path):
    project = format_1(tmp_path, "UPDATE bench_runs SET device = 'a GPU; a CPU' WHERE search IS NULL")
    with closing(sqlite3.connect(project.database)) as database:
        columns = "run, epoch, train_loss, val_loss, val_dice, val_dice, val_miou, lr, seconds"
        epochs = database.execute(f"SELECT {columns} FROM bench_epochs").fetchall()
        specs = dict(database.execute("SELECT id, spec FROM bench_runs"))
    store = Store(project)
    assert len(epochs) > 30 and sorted(epochs) == sorted(
        (run, e.epoch, e.train_loss, e.val_loss, e.score, e.metrics["dice"], e.metrics["miou"], e.lr, e.seconds)
        for run, curve in store.curves(specs).items()
        for e in curve
    )
    for run in store.runs():
        assert json.loads(specs[run.id])["recipe"].items() <= run.spec.recipe.model_dump(mode="json").items()
    assert store.runs(search=None)[0].devices == ["a GPU", "a CPU"]
    assert store.entries("6f6350709f97")["tiny"].budget == Budget(2, 3, 3, 3)


def test_an_entry_whose_search_failed_keeps_its_fate(tmp_path):
    project = format_1(tmp_path, "UPDATE bench_entries SET family = NULL, failure = 'every trial diverged; lower'")
    assert Store(project).entries("6f6350709f97")["tiny"].failure_status is Status.DIVERGED


def test_a_migration_that_fails_changes_nothing(tmp_path):
    project = format_1(tmp_path, "UPDATE bench_comparisons SET settings = '{}'")
    with closing(sqlite3.connect(project.database)) as database:
        before = list(database.iterdump())
        with pytest.raises(KeyError):
            Store(project)
        assert list(database.iterdump()) == before
