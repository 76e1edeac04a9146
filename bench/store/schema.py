"""Our tables, which share a database with Optuna's. `records` explains the columns. A change needs a migration."""

from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, MetaData, Table, Text

REVISIONS = ("0001", "0002", "0003")
VERSION_TABLE = "bench_version"

metadata = MetaData()

comparisons = Table(
    "bench_comparisons",
    metadata,
    Column("id", Text, primary_key=True),
    Column("study", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("data_path", Text),
    Column("dataset", JSON, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("command", Text, nullable=False),
    Column("search", Text),
    Column("spending", JSON),
    Column("updated", Double, nullable=False),
)

entries = Table(
    "bench_entries",
    metadata,
    Column("comparison", Text, ForeignKey("bench_comparisons.id"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("model", Text, nullable=False),
    *(Column(name, JSON, nullable=False) for name in ("size", "changes", "budget")),
    Column("position", Integer, nullable=False),
    Column("family", Text),
    Column("tuning", Text, nullable=False),
    Column("search", Text),
    Column("seeds", Integer, nullable=False),
    Column("failure", Text),
    Column("failure_status", Text),
    Column("cost", Text),
)

runs = Table(
    "bench_runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key", Text, nullable=False, index=True),
    Column("attempt", Integer, nullable=False),
    Column("rerun", Integer),
    Column("family", Text, nullable=False, index=True),
    Column("search", Text, index=True),
    Column("trial", Integer),
    Column("spec", JSON, nullable=False),
    Column("status", Text, nullable=False),
    Column("cause", Text),
    Column("progress", Double, nullable=False),
    Column("devices", JSON, nullable=False),
    Column("contended", Boolean, nullable=False),
    Column("environment", JSON),
    Column("updated", Double, nullable=False),
)

epochs = Table(
    "bench_epochs",
    metadata,
    Column("run", Text, ForeignKey("bench_runs.id"), primary_key=True),
    Column("epoch", Integer, primary_key=True),
    *(Column(name, Double, nullable=False) for name in ("train_loss", "score", "lr", "seconds")),
    Column("val_loss", Double),
    Column("metrics", JSON, nullable=False),
)

# Named arrays as an .npz: "test" holds the task's evidence of each test image; "pictures" a few predictions.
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

# Inputs that format 1 left out of its ids, with the value that those ids stand for. Empty in a newer project.
baselines = Table(
    "bench_baselines",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("value", Text),
)
