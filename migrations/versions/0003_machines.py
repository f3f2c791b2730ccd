"""What was probed on each machine."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "machines",
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("facts", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["pool"], ["pools.name"], name="fk_machines_pool"),
        sa.PrimaryKeyConstraint("pool", "name", name="pk_machines"),
    )
