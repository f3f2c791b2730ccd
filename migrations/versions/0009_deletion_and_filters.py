"""What remains of a deleted job, and the indexes for listing jobs by outcome and by time."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "deleted_jobs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("job", sa.BigInteger(), nullable=False),
        sa.Column("deleted_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_deleted_jobs"),
    )
    op.create_index("ix_deleted_jobs_job", "deleted_jobs", ["job"])
    op.create_index("ix_jobs_passed_seq", "jobs", ["passed", "seq"])
    op.create_index("ix_jobs_created_at_seq", "jobs", ["created_at", "seq"])
