"""People's records: who they are, and when they may enter."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, Select, exists, func, insert, or_, select, update

from app.errors import Conflict, Invalid
from app.services.activity import audit
from app.services.activity.event_types import SubjectUpdatedDetails
from app.services.common.callers import Caller
from app.services.common.fields import Document, GalleryName, Groups, Input, Line, Moment, Record, SubjectId
from app.services.common.paging import Page, Paging, page
from app.services.state.gallery import Gallery, find_gallery, lock_gallery, set_gallery
from app.services.state.subject import (
    Status,
    SubjectRow,
    find_subject,
    has_status,
    id_ignoring_case,
    status_of,
    subject_not_found,
)
from app.services.state.templates import has_face
from app.storage.database import Database
from app.storage.tables import now, photos, subjects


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


class Subject(Record):
    id: str
    name: str | None
    badge: str | None
    metadata: dict[str, Any]
    active: bool
    valid_from: datetime | None
    valid_until: datetime | None
    groups: list[str] = []
    consent: Consent | None
    erase_after: datetime | None
    status: Status
    """Anyone but the `active` is denied."""
    photos: int
    first_image_id: int | None
    has_face: bool
    """False if there is no usable photo, so that they cannot be recognised."""
    from_roster: bool = False
    """Whether a roster import brought them. Only such people are suspended when a later roster lacks them."""
    created_at: datetime


class SubjectQuery(Paging):
    gallery: GalleryName | None = None
    q: Line | None = None
    """Text to look for in the id, name and badge."""
    badge: Line | None = None
    status: Status | None = None
    has_face: bool | None = None


@dataclass(frozen=True)
class Subjects:
    database: Database

    def page(self, caller: Caller, query: SubjectQuery) -> Page[Subject]:
        with self.database.read() as connection:
            found = _records(gallery := find_gallery(connection, caller.gallery_for(query.gallery)))
            if query.q:
                columns = (subjects.c.external_id, subjects.c.name, subjects.c.badge)
                found = found.where(or_(*(column.icontains(query.q, autoescape=True) for column in columns)))
            if query.badge:
                found = found.where(subjects.c.badge == query.badge)
            if query.status:
                found = found.where(has_status(query.status))
            if query.has_face is not None:
                found = found.where(has_face(gallery) if query.has_face else ~has_face(gallery))
            return page(connection, found, subjects.c.id, query, _to_subject)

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
            values = _checked_values(connection, gallery, new, None) | {"gallery_id": gallery.id}
            subject_id = connection.execute(insert(subjects).returning(subjects.c.id), values).scalar_one()
            set_gallery(connection, gallery, subject_count=gallery.subject_count + 1)
            audit.record(connection, caller, "subject.created", gallery, subject_id=subject_id)
            return read_subject(connection, gallery, new.id)

    def update(self, caller: Caller, gallery_name: str | None, external_id: str, change: SubjectChange) -> Subject:
        with self.database.write() as connection:
            gallery = lock_gallery(connection, caller.gallery_for(gallery_name))
            current = find_subject(connection, gallery, external_id)
            if values := _checked_values(connection, gallery, change, current):
                connection.execute(update(subjects).where(subjects.c.id == current.id).values(values))
                details = SubjectUpdatedDetails(
                    fields=sorted(change.model_fields_set), active=values.get("active", current.active)
                )
                audit.record(connection, caller, "subject.updated", gallery, subject_id=current.id, details=details)
            return read_subject(connection, gallery, change.id or external_id)


def read_subject(connection: Connection, gallery: Gallery, external_id: str) -> Subject:
    if row := connection.execute(_records(gallery).where(subjects.c.external_id == external_id)).first():
        return _to_subject(row)
    raise subject_not_found(gallery)


def _checked_values(
    connection: Connection, gallery: Gallery, sent: NewSubject | SubjectChange, current: SubjectRow | None
) -> dict[str, Any]:
    values = sent.model_dump(include=sent.model_fields_set - {"id"})
    if sent.id:
        values |= {"external_id": sent.id, "folded_id": sent.id.casefold()}
    if sent.consent:
        kept = (current.consent if current else None) or sent.consent.model_dump(mode="json")
        values["consent"] = kept | sent.consent.model_dump(mode="json", exclude_unset=True)

    after = (current._asdict() if current else {}) | values
    if after.get("valid_from") and after.get("valid_until") and after["valid_from"] >= after["valid_until"]:
        raise Invalid("invalid_request", "valid_from must lie before valid_until.")
    others = (subjects.c.gallery_id == gallery.id) & (subjects.c.id != after.get("id", 0))
    if sent.id and connection.scalar(select(exists().where(others, subjects.c.external_id == sent.id))):
        raise Conflict("subject_exists", "Someone in this gallery has that id already.")
    if sent.badge and connection.scalar(select(exists().where(others, subjects.c.badge == sent.badge))):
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
    ).where(subjects.c.gallery_id == gallery.id)


def _to_subject(row: Any) -> Subject:
    return Subject.model_validate(row._asdict() | {"id": row.external_id, "status": status_of(row)})
