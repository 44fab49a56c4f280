"""Enrolment without a desk: people send their own photo, by a link or at a kiosk, and an admin approves it."""

from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select, update

from app.addons.contract import Addon
from app.addons.invitations import routes
from app.addons.invitations.approving import to_invitation
from app.addons.invitations.records import EVENTS, finish, has_lapsed, invitations, with_people
from app.services.state.hooks import Hooks
from app.services.state.restrictions import Kept
from app.storage.cipher import Cipher
from app.storage.database import Database


class InvitationHooks(Hooks):
    def export(self, connection: Connection, cipher: Cipher, subject_id: int) -> dict[str, Any]:
        theirs = with_people().where(invitations.c.subject_id == subject_id).order_by(invitations.c.id)
        return {"invitations": [to_invitation(row).model_dump(mode="json") for row in connection.execute(theirs)]}

    def pictures(self, connection: Connection, cipher: Cipher, subject_id: int) -> dict[str, bytes]:
        theirs = select(invitations.c.id, invitations.c.jpeg).where(invitations.c.subject_id == subject_id)
        return {f"invitation-{number}": cipher.open(jpeg) for number, jpeg in connection.execute(theirs) if jpeg}

    def purge(self, database: Database, moment: datetime) -> None:
        with database.read() as connection:
            due = connection.scalar(select(invitations.c.id).where(has_lapsed(moment)).limit(1))
        if due:
            with database.write() as connection:
                finish(connection, has_lapsed(moment), "expired")

    def kept(self) -> list[Kept]:
        return [Kept(invitations, "invitations", {"status": _status_after_restore})]

    def after_restore(self, connection: Connection) -> None:
        connection.execute(update(invitations).where(invitations.c.status != "waiting").values(jpeg=None, framing=None))


def _status_after_restore(restored: str, latest: str) -> str:
    """An invitation that has moved on since the backup is over. What came of it is not in the backup."""
    return "revoked" if latest != restored and latest in ("waiting", "approved") else latest


ADDON = Addon(
    name="invitations",
    routers=[routes.router, routes.for_invitees],
    events=EVENTS,
    console=routes.CONSOLE,
    hooks=InvitationHooks(),
)
