"""Add doors, their cameras' state and pictures, people's groups, and keys and webhooks for one door."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def owner(name: str, table: str, **options: Any) -> sa.Column[int]:
    return sa.Column(name, ID, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), **{"nullable": False} | options)


def upgrade() -> None:
    op.create_table(
        "doors",
        sa.Column("id", ID, primary_key=True),
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        owner("gallery_id", "galleries"),
        sa.Column("policy", sa.JSON(), nullable=False),
        sa.Column("camera", sa.LargeBinary()),
        sa.Column("relay", sa.LargeBinary()),
        sa.Column("created_at", MOMENT, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "camera_states",
        owner("door_id", "doors", primary_key=True, autoincrement=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text()),
        sa.Column("changed_at", MOMENT, nullable=False),
        sa.Column("width", sa.Integer()),
        sa.Column("height", sa.Integer()),
    )
    op.create_table(
        "badge_requests",
        sa.Column("id", ID, primary_key=True),
        owner("door_id", "doors"),
        owner("subject_id", "subjects"),
        sa.Column("key_id", ID),
        sa.Column("key_name", sa.Text()),
        sa.Column("dry_run", sa.Boolean(), nullable=False),
        sa.Column("asked_at", MOMENT, nullable=False),
        sa.Column("event_id", ID),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "duties",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("until", MOMENT, nullable=False),
    )
    op.create_table(
        "pictures",
        owner("event_id", "events", primary_key=True, autoincrement=False),
        owner("gallery_id", "galleries"),
        owner("subject_id", "subjects", nullable=True, index=True),
        sa.Column("expires_at", MOMENT, nullable=False, index=True),
        sa.Column("jpeg", sa.LargeBinary(), nullable=False),
    )
    op.add_column("subjects", sa.Column("groups", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("events", sa.Column("door", sa.Text()))
    op.create_index("ix_events_door_time", "events", ["door", "time"])
    for table in ("keys", "webhooks"):
        with last_id_kept(table), op.batch_alter_table(table, table_kwargs={"sqlite_autoincrement": True}) as batch:
            batch.add_column(sa.Column("door_id", ID))
            batch.create_foreign_key(f"fk_{table}_door_id", "doors", ["door_id"], ["id"], ondelete="CASCADE")


@contextmanager
def last_id_kept(table: str) -> Iterator[None]:
    """SQLite rebuilds a table to add a foreign key, and would then give out the ids of deleted rows again."""
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    if on_sqlite:
        op.execute(f"UPDATE sqlite_sequence SET name = 'kept' WHERE name = '{table}'")
    yield
    if on_sqlite:
        op.execute(f"DELETE FROM sqlite_sequence WHERE name = '{table}'")
        op.execute(f"UPDATE sqlite_sequence SET name = '{table}' WHERE name = 'kept'")
