"""The database's id, by which a file store knows it, and the clock on which a job's times were read."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    identity = op.create_table(
        "identity",
        sa.Column("id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_identity"),
    )
    op.bulk_insert(identity, [{"id": uuid.uuid4().hex}])
    op.add_column("jobs", sa.Column("boot_id", sa.Text()))
    op.add_column("jobs", sa.Column("clock_offset_s", sa.Double()))
