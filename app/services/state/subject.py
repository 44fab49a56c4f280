"""A subject's row, and whether it lets the person in now."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, bindparam, case, select

from app.clock import now
from app.errors import Conflict, NotFound
from app.services.state.gallery import Gallery
from app.storage.tables import galleries, subjects

Status = Literal["active", "suspended", "not_yet_valid", "expired", "no_consent"]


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
    groups: Sequence[str] = ()
    from_roster: bool = False
    consent_withdrawn_at: datetime | None = None
    suspended_at: datetime | None = None
    synced: dict[str, Any] | None = None
    require_consent: bool = False  # of the gallery

    @property
    def is_synced(self) -> bool:
        """Whether a roster or a directory has listed them."""
        return self.from_roster or self.synced is not None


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
    consent: dict[str, Any] | None = None
    require_consent: bool = False  # of the gallery
    consent_withdrawn_at: datetime | None = None


def _select(fields: Sequence[str]) -> Select[*tuple[Any, ...]]:
    columns = ((subjects if name in subjects.c else galleries).c[name] for name in fields)
    return select(*columns).select_from(subjects.join(galleries))


ALL_SUBJECTS = _select(SubjectRow._fields)
_ENTRY_ROWS = _select(EntryRow._fields).where(subjects.c.id.in_(bindparam("ids", expanding=True)))


def entry_rows(connection: Connection, subject_ids: Collection[int]) -> list[EntryRow]:
    """The rows of those of `subject_ids` that still exist."""
    rows = connection.execute(_ENTRY_ROWS, {"ids": sorted(subject_ids)}) if subject_ids else ()
    return [EntryRow._make(row) for row in rows]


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


def has_status(status: Status) -> ColumnElement[bool]:
    """`status_of` as a condition on the subjects table."""
    moment = now()
    required = select(galleries.c.require_consent).where(galleries.c.id == subjects.c.gallery_id).scalar_subquery()
    needed = required | subjects.c.consent_withdrawn_at.is_not(None)
    given_at = subjects.c.consent["given_at"].as_string()  # in UTC, so that text sorts as time does, to the second
    status_now = case(
        (~subjects.c.active, "suspended"),
        ((subjects.c.valid_until <= moment) | (subjects.c.erase_after <= moment), "expired"),
        (subjects.c.valid_from > moment, "not_yet_valid"),
        (needed & (given_at.is_(None) | (given_at > f"{moment:%Y-%m-%dT%H:%M:%SZ}")), "no_consent"),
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
    if subject.valid_from and moment < subject.valid_from:
        return "not_yet_valid"
    return "no_consent" if lacks_consent(subject, moment) else "active"


def lacks_consent(subject: SubjectRow | EntryRow, moment: datetime | None = None) -> bool:
    """Whether the subject has not given consent by now, or by `moment`, though they withdrew it or it is required."""
    if not (subject.require_consent or subject.consent_withdrawn_at):
        return False
    given_at = consent_time(subject)
    return given_at is None or given_at > (moment or now())


def consent_time(subject: SubjectRow | EntryRow) -> datetime | None:
    return datetime.fromisoformat(subject.consent["given_at"]) if subject.consent else None


def _first(connection: Connection, gallery: Gallery, which: ColumnElement[bool]) -> SubjectRow | None:
    row = connection.execute(ALL_SUBJECTS.where(subjects.c.gallery_id == gallery.id, which)).first()
    return SubjectRow._make(row) if row else None
