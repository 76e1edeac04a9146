"""The first schema. It is spelt out, not taken from bench.store.schema, so that it never changes."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(kind: type[sa.types.TypeEngine], names: str) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def _optional(kind: type[sa.types.TypeEngine], names: str) -> list[sa.Column]:
    return [sa.Column(name, kind) for name in names.split()]


def upgrade() -> None:
    op.create_table(
        "bench_comparisons",
        *_required(sa.Text, "id study label command"),
        *_optional(sa.Text, "data_path search"),
        *_required(sa.JSON, "dataset settings"),
        *_required(sa.Double, "updated"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "bench_entries",
        *_required(sa.Text, "comparison model tuning"),
        *_required(sa.Integer, "position seeds"),
        *_optional(sa.Text, "family search failure cost"),
        sa.PrimaryKeyConstraint("comparison", "model"),
        sa.ForeignKeyConstraint(["comparison"], ["bench_comparisons.id"]),
    )
    op.create_table(
        "bench_runs",
        *_required(sa.Text, "id key family status"),
        *_required(sa.Integer, "attempt"),
        *_optional(sa.Text, "search cause device"),
        *_optional(sa.Integer, "trial"),
        *_required(sa.JSON, "spec"),
        *_optional(sa.JSON, "environment"),
        *_required(sa.Double, "progress updated"),
        *_required(sa.Boolean, "contended"),
        sa.PrimaryKeyConstraint("id"),
    )
    for column in ("key", "family", "search"):
        op.create_index(f"ix_bench_runs_{column}", "bench_runs", [column])
    op.create_table(
        "bench_epochs",
        *_required(sa.Text, "run"),
        *_required(sa.Integer, "epoch"),
        *_required(sa.Double, "train_loss val_loss val_dice val_miou lr seconds"),
        sa.PrimaryKeyConstraint("run", "epoch"),
        sa.ForeignKeyConstraint(["run"], ["bench_runs.id"]),
    )
    op.create_table(
        "bench_arrays",
        *_required(sa.Text, "run kind"),
        *_required(sa.LargeBinary, "content"),
        sa.PrimaryKeyConstraint("run", "kind"),
        sa.ForeignKeyConstraint(["run"], ["bench_runs.id"]),
    )
    op.create_table(
        "bench_costs",
        *_required(sa.Text, "id device"),
        *_required(sa.Double, "parameters flops peak_bytes latency_seconds"),
        sa.PrimaryKeyConstraint("id"),
    )
