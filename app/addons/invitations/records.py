"""An invitation's row, from its link to the admin's decision, and its events."""

import hashlib
from datetime import datetime
from typing import Any, Literal, NotRequired

from sqlalchemy import Column, ColumnElement, Connection, Index, Row, Select, Text, case, select, update
from typing_extensions import TypedDict

from app.clock import now
from app.services.activity import audit
from app.services.common.callers import Caller
from app.services.state.gallery import Gallery
from app.storage import scrubbing
from app.storage.tables import Json, Moment, Sealed, created_at, galleries, numbered, owner, subjects

Status = Literal["open", "waiting", "approved", "rejected", "declined", "revoked", "expired"]
_UNFINISHED: tuple[Status, ...] = ("open", "waiting")

invitations = numbered(
    "invitations",
    owner("subject_id", "subjects"),
    Column("digest", Text, nullable=False, unique=True),  # of the link's token
    Column("door", Text),  # set if a kiosk asked for it
    Column("status", Text, nullable=False, index=True),
    created_at(),
    Column("expires_at", Moment, nullable=False),  # of the link, and then of the photo that waits
    Column("answered_at", Moment),
    Column("consent_text", Text),  # as the person saw it
    Column("liveness", Text),
    Column("framing", Json),
    Column("jpeg", Sealed),  # only while it waits
    Index(None, "subject_id"),
)


class InvitationDetails(TypedDict):
    """Which invitation it was. An approval says whether `force` overrode a finding."""

    invitation_id: int
    forced: NotRequired[bool]


EVENTS = {
    f"invitation.{what}": InvitationDetails
    for what in ("created", "answered", "declined", "revoked", "approved", "rejected")
}


def digest_of(secret: str | bytes) -> str:
    return hashlib.sha256(secret.encode() if isinstance(secret, str) else secret).hexdigest()


def has_lapsed(moment: datetime) -> ColumnElement[bool]:
    """Whether an unfinished invitation is past its time, or its person has withdrawn consent since it was made."""
    withdrawn_at = select(subjects.c.consent_withdrawn_at).where(subjects.c.id == invitations.c.subject_id)
    withdrawn = withdrawn_at.correlate(invitations).scalar_subquery() >= invitations.c.created_at
    return invitations.c.status.in_(_UNFINISHED) & ((invitations.c.expires_at <= moment) | withdrawn)


def status_now() -> ColumnElement[str]:
    return case((has_lapsed(now()), "expired"), else_=invitations.c.status)


def with_people() -> Select[*tuple[Any, ...]]:
    """Invitations without their photos, each with its person's id and name, and its gallery's name."""
    plain = [column for column in invitations.c if column.name not in ("status", "jpeg")]
    person = [subjects.c.external_id.label("subject"), subjects.c.name, galleries.c.name.label("gallery")]
    return select(*plain, status_now().label("status"), *person).select_from(invitations.join(subjects).join(galleries))


def finish(connection: Connection, which: ColumnElement[bool], status: Status) -> int:
    """End the unfinished invitations that match `which`, erase their photos, and count them."""
    unfinished = which & invitations.c.status.in_(_UNFINISHED)
    if connection.scalar(select(invitations.c.id).where(unfinished, invitations.c.jpeg.is_not(None)).limit(1)):
        scrubbing.note_erasure(connection)
    ending = update(invitations).where(unfinished).values(status=status, jpeg=None, framing=None)
    return connection.execute(ending).rowcount


def log(connection: Connection, caller: Caller, what: str, gallery: Gallery, row: Row[Any], **more: bool) -> None:
    details = {"invitation_id": row.id, **more}
    audit.record(
        connection, caller, f"invitation.{what}", gallery, door=row.door, subject_id=row.subject_id, details=details
    )
