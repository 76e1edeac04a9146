"""Entries with their own settings and budgets, epochs with named metrics, and what format 1's ids left out."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Row = dict[str, Any]


def _table(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind())


def _read(name: str) -> list[Row]:
    return [dict(row) for row in op.get_bind().execute(_table(name).select()).mappings()]


def _fill(name: str, rows: list[Row], columns: list[str]) -> None:
    """Write these columns of each row, which is found by its primary key."""
    table = _table(name)
    keys = [column.name for column in table.primary_key]
    update = table.update().where(*(table.c[key] == sa.bindparam(f"old_{key}") for key in keys))
    values = [{f"old_{key}": row[key] for key in keys} | {column: row[column] for column in columns} for row in rows]
    if values:
        op.get_bind().execute(update, values)


def _add(name: str, rows: list[Row], *columns: sa.Column) -> None:
    for column in columns:
        op.add_column(name, sa.Column(column.name, column.type))
    _fill(name, rows, [column.name for column in columns])
    with op.batch_alter_table(name) as table:
        for column in columns:
            table.alter_column(column.name, existing_type=column.type, nullable=column.nullable)


def upgrade() -> None:
    comparisons, runs = {row["id"]: row for row in _read("bench_comparisons")}, _read("bench_runs")
    _name_the_metrics()
    _describe_runs(runs)
    _describe_entries(comparisons, runs)
    _note_baselines(list(comparisons.values()), runs)
    for comparison in comparisons.values():
        facts = comparison["dataset"]
        facts |= {"caches": [facts["fingerprint"]], "validation_size": facts["working_size"], "validation_amounts": []}
    _fill("bench_comparisons", list(comparisons.values()), ["dataset"])


def _name_the_metrics() -> None:
    epochs = [row | {"metrics": {"dice": row["val_dice"], "miou": row["val_miou"]}} for row in _read("bench_epochs")]
    _add("bench_epochs", epochs, sa.Column("metrics", sa.JSON, nullable=False))
    with op.batch_alter_table("bench_epochs") as table:
        table.alter_column("val_dice", new_column_name="score")
        table.alter_column("val_loss", existing_type=sa.Double, nullable=True)
        table.drop_column("val_miou")


def _describe_runs(runs: list[Row]) -> None:
    for run in runs:
        run["devices"] = run["device"].split("; ") if run["device"] else []
        run["rerun"] = 1 if run["attempt"] > 1 else None  # format 1 took every later attempt for a --rerun's
    _add("bench_runs", runs, sa.Column("devices", sa.JSON, nullable=False), sa.Column("rerun", sa.Integer))
    with op.batch_alter_table("bench_runs") as table:
        table.drop_column("device")


def _describe_entries(comparisons: dict[str, Row], runs: list[Row]) -> None:
    with op.batch_alter_table("bench_entries") as table:
        table.alter_column("model", new_column_name="name")
    entries = _read("bench_entries")
    for entry in entries:
        comparison = comparisons[entry["comparison"]]
        entry |= {"model": entry["name"], "size": comparison["dataset"]["working_size"], "changes": {}}
        entry["budget"] = _budget(entry, comparison, runs)
        entry["failure_status"] = entry["failure"] and ("diverged" if "diverged" in entry["failure"] else "failed")
    _add(
        "bench_entries",
        entries,
        sa.Column("model", sa.Text, nullable=False),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("size", "changes", "budget")),
        sa.Column("failure_status", sa.Text),
    )


def _budget(entry: Row, comparison: Row, runs: list[Row]) -> Row:
    """Counted from the trials. One that ended after all the entry's runs cannot have chosen their settings."""
    if entry["tuning"] in ("fixed", "outside"):
        return {}
    trained = max((run["updated"] for run in runs if run["family"] == entry["family"]), default=float("inf"))
    finished = [run for run in runs if run["status"] in ("complete", "pruned", "diverged")]
    budget: Row = {}
    for kind, search in (("shared", comparison["search"]), ("own", entry["search"])):
        trials = [run for run in finished if search and run["search"] == search]
        if trials := [run for run in trials if kind == "own" or run["updated"] <= trained]:
            budget |= {f"{kind}_trials": len(trials), f"{kind}_epochs": trials[0]["spec"]["recipe"]["epochs"]}
    return budget


def _note_baselines(comparisons: list[Row], runs: list[Row]) -> None:
    """The subjects are spelt as in bench.study.entries and bench.study.working_data."""
    values: dict[str, str | None] = {}
    for comparison in sorted(comparisons, key=lambda row: row["updated"]):
        settings = comparison["settings"]
        if settings["folds"] > 1:
            data = f"{comparison['dataset']['fingerprint']}/{settings['folds']}-fold"
            values[f"split seed of {data}"] = str(settings["data"]["split_seed"])
    had_weights_folder = any(comparison["settings"]["weights"] for comparison in comparisons)
    for run in runs:
        model = run["spec"]["model"]
        if ":" in model["architecture"] or (model["pretrained"] and had_weights_folder):
            values[f"inputs of {model['architecture']} {model['encoder']} {model['source_digest']}"] = None
    table = op.create_table(
        "bench_baselines", sa.Column("subject", sa.Text, primary_key=True), sa.Column("value", sa.Text)
    )
    op.bulk_insert(table, [{"subject": subject, "value": value} for subject, value in values.items()])
