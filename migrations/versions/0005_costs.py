"""Cost tables, calibrations, and how subgraphs behaved in real scenarios."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "cost_series",
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("backend", sa.Text(), nullable=False),
        sa.Column("operation", sa.Text(), nullable=False),
        sa.Column("quant", sa.Boolean(), nullable=False),
        sa.Column("points", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["pool"], ["pools.name"], name="fk_cost_series_pool"),
        sa.PrimaryKeyConstraint("pool", "backend", "operation", "quant", name="pk_cost_series"),
    )
    op.create_table(
        "calibrations",
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("backend", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("calibration", sa.JSON(), nullable=False),
        sa.Column("measured_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["pool"], ["pools.name"], name="fk_calibrations_pool"),
        sa.PrimaryKeyConstraint("pool", "backend", "source", name="pk_calibrations"),
    )
    op.add_column("profiles", sa.Column("conduct", sa.JSON()))
