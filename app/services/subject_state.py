"""Finding a person's row, and whether it lets them in today."""

from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, case, select

from app.errors import Conflict, NotFound
from app.services.gallery_state import Gallery
from app.storage.tables import now, subjects

Status = Literal["active", "suspended", "not_yet_valid", "expired"]


def subject_or_none(connection: Connection, gallery: Gallery, external_id: str) -> Any:
    named = select(subjects).where(subjects.c.gallery_id == gallery.id, subjects.c.external_id == external_id)
    return connection.execute(named).first()


def find_subject(connection: Connection, gallery: Gallery, external_id: str) -> Any:
    if row := subject_or_none(connection, gallery, external_id):
        return row
    raise subject_not_found(gallery)


def id_ignoring_case(connection: Connection, gallery: Gallery, name: str) -> str:
    """The stored id that equals `name`, or else differs from it only in case. `name` itself if there is none."""
    alike = select(subjects.c.external_id).where(
        subjects.c.gallery_id == gallery.id, subjects.c.folded_id == name.casefold()
    )
    ids: Sequence[str] = connection.scalars(alike).all()
    if name in ids or not ids:
        return name
    if len(ids) > 1:
        raise Conflict("ambiguous_subject", "Several subjects differ from this name only in case. Spell one exactly.")
    return ids[0]


def subject_not_found(gallery: Gallery) -> NotFound:
    return NotFound("subject_not_found", f"Nobody in the gallery {gallery.name} has this id.")


def find_badge(connection: Connection, gallery: Gallery, badge: str) -> Any:
    holder = select(subjects).where(subjects.c.gallery_id == gallery.id, subjects.c.badge == badge)
    if row := connection.execute(holder).first():
        return row
    raise NotFound("subject_not_found", f"Nobody in the gallery {gallery.name} has this badge number.")


def has_status(status: Status) -> ColumnElement[bool]:
    """`status_of` as a condition on the subjects table."""
    moment = now()
    status_now = case(
        (~subjects.c.active, "suspended"),
        ((subjects.c.valid_until <= moment) | (subjects.c.erase_after <= moment), "expired"),
        (subjects.c.valid_from > moment, "not_yet_valid"),
        else_="active",
    )
    return status_now == status


def status_of(subject: Any) -> Status:
    moment = now()
    if not subject.active:
        return "suspended"
    if any(end and end <= moment for end in (subject.valid_until, subject.erase_after)):
        return "expired"
    return "not_yet_valid" if subject.valid_from and moment < subject.valid_from else "active"
