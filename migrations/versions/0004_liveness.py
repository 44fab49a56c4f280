"""Add a gallery's liveness mode, and whether it is waiting for the neural weights."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("galleries", sa.Column("liveness", sa.Text(), nullable=False, server_default="off"))
    op.add_column("galleries", sa.Column("awaits_weights", sa.Boolean(), nullable=False, server_default=sa.false()))
