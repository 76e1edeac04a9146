"""Our tables, which share a database with Optuna's. A change here needs a migration."""

from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, MetaData, Table, Text

REVISIONS = ("0001",)
VERSION_TABLE = "bench_version"

metadata = MetaData()

# The runs of one study that share their data and recipe, and so can stand in one report.
comparisons = Table(
    "bench_comparisons",
    metadata,
    Column("id", Text, primary_key=True),
    Column("study", Text, nullable=False),
    Column("label", Text, nullable=False),  # the report's folder
    Column("data_path", Text),  # null for the synthetic demo
    Column("dataset", JSON, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("command", Text, nullable=False),
    Column("search", Text),  # the Optuna study on the fast model
    Column("updated", Double, nullable=False),
)

# Which family of runs stands for a model in a comparison, and how its settings were chosen.
entries = Table(
    "bench_entries",
    metadata,
    Column("comparison", Text, ForeignKey("bench_comparisons.id"), primary_key=True),
    Column("model", Text, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("family", Text),
    Column("tuning", Text, nullable=False),  # short, full, shared, fixed or outside
    Column("search", Text),
    Column("seeds", Integer, nullable=False),
    Column("failure", Text),  # why its search gave no settings
    Column("cost", Text),
)

# One training: a trial, if it has a search, and otherwise a benchmark run.
runs = Table(
    "bench_runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key", Text, nullable=False, index=True),  # shared by the attempts at one spec
    Column("attempt", Integer, nullable=False),
    Column("family", Text, nullable=False, index=True),
    Column("search", Text, index=True),
    Column("trial", Integer),
    Column("spec", JSON, nullable=False),
    Column("status", Text, nullable=False),  # waiting, running, complete, pruned, diverged or failed
    Column("cause", Text),
    Column("progress", Double, nullable=False),  # in epochs
    Column("device", Text),
    Column("contended", Boolean, nullable=False),
    Column("environment", JSON),
    Column("updated", Double, nullable=False),
)

epochs = Table(
    "bench_epochs",
    metadata,
    Column("run", Text, ForeignKey("bench_runs.id"), primary_key=True),
    Column("epoch", Integer, primary_key=True),
    *(
        Column(name, Double, nullable=False)
        for name in ("train_loss", "val_loss", "val_dice", "val_miou", "lr", "seconds")
    ),
)

# Named arrays as an .npz: "test" holds each test image's confusion counts; "pictures" a few predictions.
arrays = Table(
    "bench_arrays",
    metadata,
    Column("run", Text, ForeignKey("bench_runs.id"), primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

costs = Table(
    "bench_costs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("device", Text, nullable=False),
    *(Column(name, Double, nullable=False) for name in ("parameters", "flops", "peak_bytes", "latency_seconds")),
)
