"""Agents, their tokens' pools, the tickets for their attempts, and pruning."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("ticket", sa.Text()))
    op.add_column("jobs", sa.Column("pruned", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("tokens", sa.Column("pool", sa.Text()))
    op.add_column("machines", sa.Column("session", sa.Text()))
    op.add_column("machines", sa.Column("joined_at", sa.DateTime(timezone=True)))
    op.add_column("machines", sa.Column("seen_at", sa.DateTime(timezone=True)))
    op.add_column("machines", sa.Column("vitals", sa.JSON()))
    op.add_column("machines", sa.Column("draining", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index("ix_machines_session", "machines", ["session"], unique=True)
