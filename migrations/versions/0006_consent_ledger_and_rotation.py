"""Add required consent, the ledger, remembered replies, searchable names, and rotation of keys and secrets."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from app.storage.folding import search_text

revision = "0006"
down_revision = "0005"

BATCH = 10_000
ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def flag(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())


def upgrade() -> None:
    op.add_column("galleries", flag("require_consent"))
    op.add_column("subjects", flag("from_roster"))
    op.add_column("subjects", sa.Column("search_text", sa.Text(), nullable=False, server_default=""))
    fill_search_text()

    op.add_column("keys", sa.Column("expires_at", MOMENT))
    op.add_column("keys", sa.Column("previous_digest", sa.Text()))
    op.add_column("keys", sa.Column("previous_until", MOMENT))
    op.create_index("ix_keys_previous_digest", "keys", ["previous_digest"])

    op.add_column("webhooks", sa.Column("previous_secret", sa.LargeBinary()))
    op.add_column("webhooks", sa.Column("previous_until", MOMENT))
    op.add_column("webhooks", sa.Column("paused_until", MOMENT))
    op.add_column("webhooks", sa.Column("last_failure", sa.JSON()))
    op.add_column("webhooks", sa.Column("disabled_reason", sa.Text()))
    op.add_column("webhooks", flag("orphaned"))

    op.create_table(
        "ledger",
        sa.Column("token", sa.Text(), primary_key=True),
        sa.Column("time", MOMENT, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("row_id", ID, nullable=False, index=True),
        sa.Column("row_created_at", MOMENT, nullable=False),
        sa.Column("id_digest", sa.Text(), index=True),
        sa.Column("state", sa.JSON()),
    )
    op.create_table(
        "ledger_secrets",
        sa.Column("token", sa.Text(), primary_key=True),
        sa.Column("secret", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "replies",
        sa.Column("id", ID, primary_key=True),
        sa.Column("key_id", ID, sa.ForeignKey("keys.id", ondelete="CASCADE"), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("request_digest", sa.Text(), nullable=False),
        sa.Column("status", sa.Integer()),
        sa.Column("headers", sa.JSON()),
        sa.Column("body", sa.LargeBinary()),
        sa.Column("gallery_id", ID, sa.ForeignKey("galleries.id", ondelete="CASCADE")),
        sa.Column("subject_id", ID, sa.ForeignKey("subjects.id", ondelete="SET NULL"), index=True),
        flag("names_people"),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("expires_at", MOMENT, nullable=False, index=True),
        sa.UniqueConstraint("key_id", "token"),
        sqlite_autoincrement=True,
    )


def fill_search_text() -> None:
    connection = op.get_bind()
    following = sa.text(f"SELECT id, external_id, name, badge FROM subjects WHERE id > :last ORDER BY id LIMIT {BATCH}")
    last = 0
    while rows := connection.execute(following, {"last": last}).all():
        texts = [{"id": row.id, "text": search_text(row.external_id, row.name, row.badge)} for row in rows]
        connection.execute(sa.text("UPDATE subjects SET search_text = :text WHERE id = :id"), texts)
        last = rows[-1].id
