"""How a comparison with a budget spent its time."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("bench_comparisons", sa.Column("spending", sa.JSON))
