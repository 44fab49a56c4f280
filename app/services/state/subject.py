"""A subject's row, and whether it lets the person in now."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, case, select

from app.errors import Conflict, NotFound
from app.services.state.gallery import Gallery
from app.storage.tables import galleries, now, subjects

Status = Literal["active", "suspended", "not_yet_valid", "expired"]


class SubjectRow(NamedTuple):
    id: int
    gallery_id: int
    external_id: str
    name: str | None
    badge: str | None
    metadata: dict[str, Any]
    active: bool
    valid_from: datetime | None
    valid_until: datetime | None
    consent: dict[str, Any] | None
    erase_after: datetime | None
    created_at: datetime
    groups: list[str]


class EntryRow(NamedTuple):
    """The part of a subject's row that a decision needs."""

    id: int
    external_id: str
    name: str | None
    badge: str | None
    active: bool
    valid_from: datetime | None
    valid_until: datetime | None
    erase_after: datetime | None
    groups: list[str]
    epoch: str  # of the gallery


_SUBJECTS = select(*(subjects.c[name] for name in SubjectRow._fields))
_ENTRY_ROWS = (
    select(*(subjects.c[name] for name in EntryRow._fields[:-1]), galleries.c.epoch)
    .join(galleries)
    .where(subjects.c.id.in_(bindparam("ids", expanding=True)))
)


def entry_rows(connection: Connection, subject_ids: Collection[int]) -> list[EntryRow]:
    """The rows of those of `subject_ids` that still exist."""
    return (
        [EntryRow._make(row) for row in connection.execute(_ENTRY_ROWS, {"ids": sorted(subject_ids)})]
        if subject_ids
        else []
    )


def subject_or_none(connection: Connection, gallery: Gallery, external_id: str) -> SubjectRow | None:
    return _first(connection, gallery, subjects.c.external_id == external_id)


def badge_holder(connection: Connection, gallery: Gallery, badge: str) -> SubjectRow | None:
    return _first(connection, gallery, subjects.c.badge == badge)


def find_subject(connection: Connection, gallery: Gallery, external_id: str) -> SubjectRow:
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


def find_badge(connection: Connection, gallery: Gallery, badge: str) -> SubjectRow:
    if row := badge_holder(connection, gallery, badge):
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


def status_of(subject: SubjectRow | EntryRow, moment: datetime | None = None) -> Status:
    """The status now, or at `moment`. Only an `active` subject may enter."""
    moment = moment or now()
    if not subject.active:
        return "suspended"
    if any(end and end <= moment for end in (subject.valid_until, subject.erase_after)):
        return "expired"
    return "not_yet_valid" if subject.valid_from and moment < subject.valid_from else "active"


def _first(connection: Connection, gallery: Gallery, which: ColumnElement[bool]) -> SubjectRow | None:
    row = connection.execute(_SUBJECTS.where(subjects.c.gallery_id == gallery.id, which)).first()
    return SubjectRow._make(row) if row else None
