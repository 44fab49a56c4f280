"""Encrypt webhook addresses, and index subject ids without their case."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

BATCH = 10_000


def upgrade() -> None:
    connection = op.get_bind()

    op.add_column("webhooks", sa.Column("address", sa.LargeBinary(), nullable=False, server_default=""))
    for webhook_id, url in connection.execute(sa.text("SELECT id, url FROM webhooks")).all():
        moved = sa.text("UPDATE webhooks SET address = :address WHERE id = :id")
        connection.execute(moved, {"address": url.encode(), "id": webhook_id})
    op.drop_column("webhooks", "url")
    # A migration has no encryption key. `app.storage.encryption.unlock` encrypts the column that this fact names.
    op.execute("INSERT INTO facts (name, value) VALUES ('plain_column', 'webhooks.address')")

    op.add_column("subjects", sa.Column("folded_id", sa.Text(), nullable=False, server_default=""))
    following = sa.text(f"SELECT id, external_id FROM subjects WHERE id > :last ORDER BY id LIMIT {BATCH}")
    last = 0
    while rows := connection.execute(following, {"last": last}).all():
        folded = [{"id": row.id, "folded": row.external_id.casefold()} for row in rows]
        connection.execute(sa.text("UPDATE subjects SET folded_id = :folded WHERE id = :id"), folded)
        last = rows[-1].id
    op.create_index("ix_subjects_gallery_id_folded_id", "subjects", ["gallery_id", "folded_id"])
