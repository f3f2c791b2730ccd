"""The profile of each run."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "run_profiles",
        sa.Column("job", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("operators", sa.Integer(), nullable=False),
        sa.Column("profile", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["job"], ["jobs.seq"], name="fk_run_profiles_job", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job", "run", name="pk_run_profiles"),
    )
