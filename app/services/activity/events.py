"""Reading the audit log: by the page, as CSV, or live."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationInfo, field_validator
from sqlalchemy import ColumnElement, Connection, Select, exists, false, func, null, or_, select, true

from app.csv_text import BOM, csv_text
from app.errors import Invalid, NotFound
from app.services.activity.audit import hears
from app.services.activity.event_types import WantedType
from app.services.activity.following import Position
from app.services.common.callers import Caller
from app.services.common.fields import (
    Decision,
    DoorName,
    GalleryName,
    Moment,
    Options,
    Reason,
    Record,
    RowId,
    SubjectId,
    TimeZone,
)
from app.services.common.paging import Page, Paging, page
from app.storage.cipher import Cipher
from app.storage.database import Database
from app.storage.tables import changes, events, galleries, pictures, subjects

T = TypeVar("T")

BATCH = 1000
SHORT_PERIOD = 2000  # events. A period with no more is found by its times, and a longer one by walking the ids.

_REFUSALS = ("photo.refused", "door.refused", "door.tailgating")
_ADDRESS = re.compile(r'(?<=://)(?:[^"\\]|\\.)*')  # in JSON text

# A person is joined in when an event is read, never copied into it, so erasing them leaves nothing to find.
ALL_EVENTS = (
    select(events, subjects.c.external_id, subjects.c.name, subjects.c.badge, changes.c.fields.label("changes"))
    .add_columns(exists().where(pictures.c.event_id == events.c.id).label("has_image"))
    .outerjoin(subjects, subjects.c.id == events.c.subject_id)
    .outerjoin(changes, changes.c.event_id == events.c.id)
)


class Change(Record):
    old: Any
    new: Any


class Event(Record):
    id: int
    time: datetime
    type: str
    decision: str | None
    """Of a recognition event."""
    gallery: str | None
    key_id: int | None
    key_name: str | None
    """Null when the service or its command line acted."""
    subject: str | None
    """Who was matched or changed. Null in every other recognition event, and once the person is erased."""
    name: str | None
    badge: str | None
    refused_subject: str | None
    """Who was denied, or whose identity was claimed in a failed verification or enrolment."""
    model_id: int | None
    similarity: float | None
    threshold: float | None
    details: dict[str, Any]
    refused_name: str | None = None
    door: str | None = None
    reason: Reason | None = None
    """Of `door.refused`."""
    has_image: bool = False
    operator: str | None = None
    """The person who acted, if they had signed in. `key_name` is the same, and `key_id` is null."""
    changes: dict[str, Change] | None = None
    """The old and new value of each field that changed. Only `admin` and `privacy` keys see it."""


class EventFilter(Options):
    gallery: GalleryName | None = None
    """By default, every gallery that the key may see."""
    type: WantedType | None = None
    """A type, such as `recognition.denied`, or a family, such as `recognition`."""
    decision: Decision | None = None
    """Only recognitions with this decision."""
    subject: SubjectId | None = None
    door: DoorName | None = None
    reason: Reason | None = None
    """Only a door's refusals for this reason."""
    key_id: RowId | None = None
    exclude: list[WantedType] = Field([], max_length=50)
    """Types or families to leave out."""
    until_id: RowId | None = None
    """Only this event and earlier ones."""
    timezone: TimeZone = "UTC"
    """Of a `since` or `until` that has no offset, and of the times in a CSV file."""
    since: Moment | None = None
    """A time, or a date such as 2030-01-31."""
    until: Moment | None = None
    """The first time that is left out. A date includes that day."""

    @field_validator("since", "until", mode="before", json_schema_input_type=datetime | date | None)
    @classmethod
    def _in_zone(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str) or value.isdecimal():
            return value
        zone = ZoneInfo(info.data.get("timezone", "UTC"))
        with suppress(ValueError, OverflowError):
            day = date.fromisoformat(value) + timedelta(days=info.field_name == "until")
            return datetime.combine(day, time(), zone)
        with suppress(ValueError):
            if (moment := datetime.fromisoformat(value)).tzinfo is None:
                return moment.replace(tzinfo=zone)
        return value


class EventQuery(EventFilter, Paging):
    pass


def to_event(row: Any, cipher: Cipher | None = None) -> Event:
    """The record for a row of `ALL_EVENTS`. It has `changes` only if `cipher` is given."""
    fields = row._asdict()
    family, _, action = fields["type"].partition(".")
    decision = action if family == "recognition" else None
    if fields["type"] in _REFUSALS or (decision or fields["details"].get("outcome")) not in (None, "match"):
        person = {"subject": None, "name": None, "badge": None}
        person |= {"refused_subject": fields["external_id"], "refused_name": fields["name"]}
    else:
        person = {"subject": fields["external_id"], "refused_subject": None}
    derived = {
        "decision": decision,
        "reason": fields["details"].get("reason"),
        "operator": None if fields["key_id"] else fields["key_name"],
        "changes": json.loads(cipher.open(fields["changes"])) if cipher and fields["changes"] else None,
    }
    return Event.model_validate(fields | person | derived)


def seen_by(caller: Caller, event: Event) -> Event:
    """Scores would help to improve a fake, and the address of a webhook or a relay may open a door."""
    if caller.is_admin and not caller.gallery:
        return event
    hidden: dict[str, object] = {} if caller.is_admin else {"similarity": None, "threshold": None}
    if not caller.may("privacy"):
        hidden["changes"] = None
    elif event.changes and not event.type.startswith("subject."):
        hidden["changes"] = {
            name: Change.model_validate_json(_ADDRESS.sub("***", change.model_dump_json()))
            for name, change in event.changes.items()
        }
    return event.model_copy(update=hidden)


@dataclass(frozen=True)
class Events:
    database: Database

    def page(self, caller: Caller, query: EventQuery) -> Page[Event]:
        with self.database.read() as connection:
            pages = [
                page(connection, found, events.c.id, query, lambda row: self._show(caller, row), newest_first=True)
                for found in _matching(connection, caller, query)
            ]
        found = sorted((event for each in pages for event in each.items), key=lambda event: -event.id)
        has_more = len(found) > query.limit or any(each.next_cursor for each in pages)
        return Page(items=found[: query.limit], next_cursor=found[query.limit - 1].id if has_more else None)

    def get(self, caller: Caller, event_id: int) -> Event:
        with self.database.read() as connection:
            if row := connection.execute(ALL_EVENTS.where(events.c.id == event_id, _in_scope(caller, None))).first():
                return self._show(caller, row)
        raise NotFound("event_not_found", f"There is no event {event_id}.")

    def as_csv(self, caller: Caller, wanted: EventFilter) -> Iterator[str]:
        """Every matching event, in batches. The first is read at once, so that an error precedes any output."""
        query = EventQuery(**dict(wanted), limit=BATCH)
        return self._csv_from(self.page(caller, query), caller, query)

    def start_after(self, last_seen: int | None) -> int:
        """The id after which a stream starts. An id beyond the newest event is taken as the newest."""
        with self.database.read() as connection:
            latest: int = connection.scalar(select(func.max(events.c.id))) or 0
        return latest if last_seen is None else min(last_seen, latest)

    def follow(self, caller: Caller, position: Position, gallery: str | None, types: Sequence[str]) -> list[Event]:
        """The wanted events that have committed since `position`, which is moved on."""
        with self.database.read() as connection:
            if not (new_ids := position.advance(connection)):
                return []
            in_scope = _in_scope(caller, gallery, _unindexed(events.c.gallery))
            new = ALL_EVENTS.where(events.c.id.in_(new_ids), in_scope).order_by(events.c.id)
            return [self._show(caller, row) for row in connection.execute(new) if hears(types, row.type)]

    def _show(self, caller: Caller, row: Any) -> Event:
        return seen_by(caller, to_event(row, self.database.cipher))

    def _csv_from(self, batch: Page[Event], caller: Caller, query: EventQuery) -> Iterator[str]:
        yield BOM + csv_text([Event.model_fields])
        while True:
            yield csv_text((event.model_dump().values() for event in batch.items), ZoneInfo(query.timezone))
            if batch.next_cursor is None:
                return
            batch = self.page(caller, query.model_copy(update={"cursor": batch.next_cursor}))


def _matching(connection: Connection, caller: Caller, query: EventQuery) -> list[Select[*tuple[Any, ...]]]:
    """Queries that together find the events. Each can use just one index, in order of id, so no page is sorted."""
    if query.decision and (query.door or query.reason):
        raise Invalid("invalid_request", "decision: doors log none. Send `type`: door.granted or door.refused.")
    door = _unindexed(events.c.door) if query.subject else events.c.door
    gallery = _unindexed(events.c.gallery) if query.subject or query.door else events.c.gallery
    found = ALL_EVENTS.where(_in_scope(caller, query.gallery, gallery), *_in_period(connection, query))
    found = found.where(*(~_is_of(each) for each in query.exclude))
    if query.type:
        found = found.where(_is_of(query.type))
    if query.decision:
        found = found.where(events.c.type == f"recognition.{query.decision}")
    if query.door:
        found = found.where(door == query.door)
    if query.reason:
        found = found.where(events.c.details["reason"].as_string() == query.reason)
    if query.key_id is not None:
        found = found.where(events.c.key_id == query.key_id)
    if not query.subject:
        return [found]
    # Naming the galleries lets the lookup use the index on (gallery, external id).
    name = caller.scope(query.gallery)
    within = subjects.c.gallery_id.in_(select(galleries.c.id).where(galleries.c.name == name if name else true()))
    namesakes = connection.scalars(select(subjects.c.id).where(within, subjects.c.external_id == query.subject))
    return [found.where(events.c.subject_id == each) for each in namesakes]


def _in_scope(
    caller: Caller, requested: str | None, column: ColumnElement[str] = events.c.gallery
) -> ColumnElement[bool]:
    if not (gallery := caller.scope(requested)):
        return true()
    if not caller.gallery:
        return column == gallery
    # Events outlive their gallery, and an earlier one of the same name was not this key's.
    created_at = select(galleries.c.created_at).where(galleries.c.name == gallery).scalar_subquery()
    return (column == gallery) & (_unindexed(events.c.time) >= created_at)


def _in_period(connection: Connection, query: EventQuery) -> Iterator[ColumnElement[bool]]:
    def between(column: ColumnElement[datetime]) -> ColumnElement[bool]:
        return (column >= query.since if query.since else true()) & (column < query.until if query.until else true())

    # SQLite walks from only one upper bound, so a page's cursor must be the only one.
    highest = [] if query.until_id is None else [query.until_id]
    if query.since or query.until:
        ids = connection.scalars(select(events.c.id).where(between(events.c.time)).limit(SHORT_PERIOD + 1)).all()
        yield between(_unindexed(events.c.time)) if ids else false()
        if 0 < len(ids) <= SHORT_PERIOD:
            yield events.c.id >= min(ids)
            highest.append(max(ids))
    if highest and (query.cursor is None or min(highest) < query.cursor):
        yield events.c.id <= min(highest)


def _is_of(wanted: str) -> ColumnElement[bool]:
    return or_(events.c.type == wanted, events.c.type.startswith(f"{wanted}.", autoescape=True))


def _unindexed(column: ColumnElement[T]) -> ColumnElement[T]:
    """The same values, in a form for which the database uses no index."""
    return func.coalesce(column, null())
