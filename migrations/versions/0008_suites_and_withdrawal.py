"""Suites, and the marks that keep a report from being a baseline."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "suites",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("members", sa.JSON(), nullable=False),
        sa.Column("idempotency_key", sa.String(64)),
        sa.Column("request_hash", sa.String(64)),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_suites"),
        sa.UniqueConstraint("id", name="uq_suites_id"),
        sa.UniqueConstraint("idempotency_key", name="uq_suites_idempotency_key"),
    )
    op.add_column("jobs", sa.Column("suite", sa.Text()))
    op.add_column("jobs", sa.Column("rerun_of", sa.Text()))
    op.add_column("jobs", sa.Column("withdrawn", sa.Boolean(), nullable=False, server_default=sa.false()))
