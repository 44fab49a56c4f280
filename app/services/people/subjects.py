"""People's records: who they are, and when they may enter."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, Select, bindparam, func, insert, literal, select, update

from app.clock import now
from app.errors import Conflict, Invalid
from app.services.activity import audit
from app.services.activity.event_types import SubjectUpdatedDetails
from app.services.common.callers import Caller
from app.services.common.fields import Document, Groups, Input, Line, Moment, SubjectId, Tagged, etag_of
from app.services.common.paging import Page
from app.services.people.listing import Group, InOneGallery, SubjectQuery, group_page, subject_page
from app.services.state.gallery import Gallery, find_gallery, lock_gallery, set_gallery
from app.services.state.restrictions import limits_of
from app.services.state.subject import (
    Status,
    SubjectRow,
    find_subject,
    id_ignoring_case,
    lacks_consent,
    status_of,
    subject_not_found,
)
from app.services.state.templates import has_face
from app.storage import ledger
from app.storage.database import Database
from app.storage.folding import search_text
from app.storage.tables import photos, subjects

_LAST_ERASURE = datetime(9000, 1, 1, tzinfo=UTC)  # none is moved further, so that it stays a `Moment`

# Built once, since an import runs them for every person.
_INSERT = insert(subjects).returning(subjects.c.id)
_UPDATE = update(subjects).where(subjects.c.id == bindparam("row_id"))
_OTHERS = select(subjects.c.id).where(subjects.c.gallery_id == bindparam("gallery"), subjects.c.id != bindparam("own"))
_OTHER_WITH_ID = _OTHERS.where(subjects.c.external_id == bindparam("value"))
_OTHER_WITH_BADGE = _OTHERS.where(subjects.c.badge == bindparam("value"))


class Consent(Input):
    given_at: Moment = Field(default_factory=now)
    basis: Line | None = Field(None, examples=["signed form"])
    note: Line | None = Field(None, examples=["form 2030/17"])


class SubjectFields(Input):
    name: Line | None = Field(None, examples=["Reception cover"])
    badge: Line | None = Field(None, examples=["004217"])
    """Unique in the gallery. It is text, so leading zeros count."""
    metadata: Document = Field(default_factory=dict, examples=[{"floor": 3}])
    active: bool = True
    """False suspends them: they are `denied`."""
    valid_from: Moment | None = Field(None, examples=[None])
    valid_until: Moment | None = Field(None, examples=["2099-12-31T18:00:00Z"])
    groups: Groups = Field([], examples=[["staff"]])
    """For the rules of doors. Their case does not count, and everybody is in `everyone`."""
    consent: Consent | None = None
    erase_after: Moment | None = Field(None, examples=[None])
    """At this time they are erased, unasked."""


class NewSubject(SubjectFields):
    id: SubjectId = Field(examples=["e-1042"])


class SubjectChange(SubjectFields):
    """Only the fields that are sent change, inside `consent` too. Null clears any but `metadata` and `groups`."""

    id: SubjectId | None = Field(None, examples=[None])


class NewVisit(Input):
    valid_until: Moment = Field(examples=["2099-12-31T18:00:00Z"])
    valid_from: Moment | None = Field(None, examples=[None])
    erase_after: Moment | None = Field(None, examples=[None])
    """If left out, an erasure that was planned follows the new visit as it would have followed the last."""
    groups: Groups = Field([], examples=[["visitors"]])
    """If left out, their groups stay."""


class Subject(Tagged):
    id: str
    name: str | None
    badge: str | None
    metadata: dict[str, Any]
    active: bool
    valid_from: datetime | None
    valid_until: datetime | None
    groups: list[str] = []
    consent: Consent | None
    consent_withdrawn_at: datetime | None = None
    """Set when `consent` is cleared. They are then denied in any gallery, until they consent again."""
    suspended_at: datetime | None = None
    erase_after: datetime | None
    status: Status
    """Anyone but the `active` is denied."""
    photos: int
    first_image_id: int | None
    has_face: bool
    """False if there is no usable photo, so that they cannot be recognised."""
    from_roster: bool = False
    """Whether a roster has listed them. Only such people are suspended when a later roster lacks them."""
    created_at: datetime


@dataclass(frozen=True)
class Subjects:
    database: Database

    def page(self, caller: Caller, query: SubjectQuery) -> Page[Subject]:
        with self.database.read() as connection:
            gallery = find_gallery(connection, caller.gallery_for(query.gallery))
            return subject_page(connection, gallery, _records(gallery), query, _to_subject)

    def groups(self, caller: Caller, query: InOneGallery) -> Page[Group]:
        with self.database.read() as connection:
            return group_page(connection, find_gallery(connection, caller.gallery_for(query.gallery)), query)

    def get(self, caller: Caller, gallery_name: str | None, external_id: str) -> Subject:
        with self.database.read() as connection:
            return read_subject(connection, find_gallery(connection, caller.gallery_for(gallery_name)), external_id)

    def id_ignoring_case(self, caller: Caller, name: str) -> str:
        """The id that a drop-in API means by `name`, in the key's gallery."""
        with self.database.read() as connection:
            return id_ignoring_case(connection, find_gallery(connection, caller.gallery_for(None)), name)

    def create(self, caller: Caller, gallery_name: str | None, new: NewSubject) -> Subject:
        with self.database.write() as connection:
            gallery = lock_gallery(connection, caller.gallery_for(gallery_name))
            insert_subject(connection, caller, gallery, new)
            set_gallery(connection, gallery, subject_count=gallery.subject_count + 1)
            return read_subject(connection, gallery, new.id)

    def update(self, caller: Caller, gallery_name: str | None, external_id: str, change: SubjectChange) -> Subject:
        with self.database.write() as connection:
            gallery = lock_gallery(connection, caller.gallery_for(gallery_name))
            change_subject(connection, caller, gallery, find_current(connection, caller, gallery, external_id), change)
            return read_subject(connection, gallery, change.id or external_id)

    def end_visit(self, caller: Caller, gallery_name: str | None, external_id: str) -> Subject:
        """Bring `valid_until` forward to now. Only an admin may do this to someone whose record has no end."""
        with self.database.write() as connection:
            gallery = lock_gallery(connection, caller.gallery_for(gallery_name))
            visitor = find_current(connection, caller, gallery, external_id)
            if not (visitor.valid_until or visitor.erase_after):
                caller.require("admin", "Ending the access of someone without `valid_until` or `erase_after`")
            if visitor.valid_until is None or visitor.valid_until > now():
                record_change(connection, caller, gallery, visitor, {"valid_until": now()}, ["valid_until"])
            return read_subject(connection, gallery, external_id)

    def new_visit(self, caller: Caller, gallery_name: str | None, external_id: str, visit: NewVisit) -> Subject:
        """Give someone who returns new dates. It lifts no suspension, and gives no consent."""
        if visit.valid_until <= now():
            raise Invalid("invalid_request", "valid_until: this has passed. Send when the new visit ends.")
        if visit.erase_after and visit.erase_after < visit.valid_until:
            raise Invalid("invalid_request", "erase_after: this must not lie before valid_until.")
        with self.database.write() as connection:
            gallery = lock_gallery(connection, caller.gallery_for(gallery_name))
            visitor = find_current(connection, caller, gallery, external_id)
            if not visitor.active:
                raise Conflict("subject_suspended", "This person is suspended. An admin can reinstate them.")
            if not is_visitor(caller, visitor):
                caller.require("admin", "A new visit for someone who is not a visitor in this key's `groups`")
            values: dict[str, Any] = {"valid_from": None} | visit.model_dump(exclude_unset=True)
            if visitor.erase_after and not visit.erase_after:
                delay = visitor.erase_after - (visitor.valid_until or visitor.erase_after)
                longest = _LAST_ERASURE - visit.valid_until
                values["erase_after"] = visit.valid_until + max(min(delay, longest), timedelta())
            change_subject(connection, caller, gallery, visitor, SubjectChange(**values))
            return read_subject(connection, gallery, external_id)


def is_visitor(caller: Caller, person: SubjectRow) -> bool:
    """Whether the key could have made this record itself: it has an end, and only groups that the key lists."""
    listed = {group.casefold() for group in caller.groups or ()}
    has_an_end = bool(person.valid_until or person.erase_after)
    has_only_listed_groups = {each.casefold() for each in person.groups} <= listed
    return person.active and has_an_end and not person.is_synced and has_only_listed_groups


def find_current(connection: Connection, caller: Caller, gallery: Gallery, external_id: str) -> SubjectRow:
    """The row in a locked gallery, if it is the one that the request's If-Match means."""
    person = find_subject(connection, gallery, external_id)
    caller.require_current(_etag(person))
    return person


def read_subject(connection: Connection, gallery: Gallery, external_id: str) -> Subject:
    theirs = _records(gallery).where(subjects.c.gallery_id == gallery.id, subjects.c.external_id == external_id)
    if row := connection.execute(theirs).first():
        return _to_subject(row)
    raise subject_not_found(gallery)


def insert_subject(connection: Connection, caller: Caller, gallery: Gallery, new: NewSubject) -> int:
    """Add a record to a locked gallery, and return its row id. The caller adds to the gallery's `subject_count`."""
    values = _checked_values(connection, caller, gallery, new, None) | {"gallery_id": gallery.id}
    subject_id: int = connection.execute(_INSERT, values | {"suspended_at": None if new.active else now()}).scalar_one()
    audit.record(connection, caller, "subject.created", gallery, subject_id=subject_id, after=_editable(values))
    return subject_id


def change_subject(
    connection: Connection, caller: Caller, gallery: Gallery, current: SubjectRow, change: SubjectChange
) -> None:
    """Edit a record in a locked gallery. A refusal is raised before anything is written."""
    if values := _checked_values(connection, caller, gallery, change, current):
        record_change(connection, caller, gallery, current, values, change.model_fields_set)


def record_change(
    connection: Connection,
    caller: Caller,
    gallery: Gallery,
    current: SubjectRow,
    values: Mapping[str, Any],
    fields: Iterable[str],
) -> None:
    """Write checked `values`, and log that `fields` were set."""
    new = store_fields(connection, current, values)
    if new.external_id != current.external_id:
        ledger.note_renamed(connection, connection.info["cipher"], gallery.name, current)
    audit.record(
        connection,
        caller,
        "subject.updated",
        gallery,
        subject_id=new.id,
        details=SubjectUpdatedDetails(fields=sorted(fields), active=new.active),
        before=_editable(current._asdict()),
        after=_editable(new._asdict()),
    )


def store_fields(connection: Connection, current: SubjectRow, values: Mapping[str, Any]) -> SubjectRow:
    """Write checked `values`, keep the columns that follow from them and the ledger up to date, and return the row."""
    values = _implied(current, current._replace(**values)) | dict(values)
    start, end = values.get("valid_from", current.valid_from), values.get("valid_until", current.valid_until)
    if start and end:
        values["valid_from"] = min(start, end - timedelta(microseconds=1))  # a cancelled visit must end after it starts
    after = current._replace(**values)
    searchable = {
        "folded_id": after.external_id.casefold(),
        "search_text": search_text(after.external_id, after.name, after.badge),
    }
    connection.execute(_UPDATE, values | searchable | {"row_id": current.id})
    if (limits := limits_of(after)) != limits_of(current):
        ledger.note_state(connection, "subject.changed", after, limits)
    return after


def _implied(old: SubjectRow, new: SubjectRow) -> dict[str, Any]:
    values: dict[str, Any] = {}
    if new.active != old.active:
        values["suspended_at"] = None if new.active else now()
    if old.consent and not new.consent:
        values["consent_withdrawn_at"] = now()
    elif new.consent != old.consent and not lacks_consent(new):
        values["consent_withdrawn_at"] = None
    return values


def _editable(row: Mapping[str, Any]) -> dict[str, Any]:
    return {"id": row["external_id"]} | {name: row.get(name) for name in SubjectFields.model_fields}


def _etag(row: Any) -> str:
    return etag_of(row.id, row.created_at, _editable(row._asdict()))


def _checked_values(
    connection: Connection,
    caller: Caller,
    gallery: Gallery,
    sent: NewSubject | SubjectChange,
    current: SubjectRow | None,
) -> dict[str, Any]:
    caller.require_groups(sent.groups)
    values = sent.model_dump(include=sent.model_fields_set - {"id"})
    if sent.id:
        values["external_id"] = sent.id
    if sent.consent:
        kept = (current.consent if current else None) or sent.consent.model_dump(mode="json")
        values["consent"] = kept | sent.consent.model_dump(mode="json", exclude_unset=True)

    after = (current._asdict() if current else {}) | values
    if after.get("valid_from") and after.get("valid_until") and after["valid_from"] >= after["valid_until"]:
        raise Invalid("invalid_request", "valid_from must lie before valid_until.")
    others = {"gallery": gallery.id, "own": after.get("id", 0)}
    if sent.id and connection.scalar(_OTHER_WITH_ID, others | {"value": sent.id}):
        raise Conflict("subject_exists", "Someone in this gallery has that id already.")
    if sent.badge and connection.scalar(_OTHER_WITH_BADGE, others | {"value": sent.badge}):
        raise Conflict("badge_taken", "Someone in this gallery has that badge number already.")
    return values


def _records(gallery: Gallery) -> Select[*tuple[Any, ...]]:
    theirs = photos.c.subject_id == subjects.c.id
    return select(
        subjects,
        select(func.count()).where(theirs).scalar_subquery().label("photos"),
        # "+ 0" stops Postgres from finding the minimum by walking every photo in id order.
        select(func.min(photos.c.id + 0)).where(theirs).scalar_subquery().label("first_image_id"),
        has_face(gallery).label("has_face"),
        literal(gallery.require_consent).label("require_consent"),
    )


def _to_subject(row: Any) -> Subject:
    return Subject.model_validate(row._asdict() | {"id": row.external_id, "status": status_of(row), "etag": _etag(row)})
