"""Writing the audit log, queueing its events for webhooks, and purging it."""

import json
import secrets
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from sqlalchemy import Connection, bindparam, delete, insert, or_, select

from app.clock import now
from app.services.activity.event_types import SHORT_LIVED, PurgeDetails
from app.services.common.callers import SERVICE, Caller
from app.services.state.gallery import ALL_GALLERIES, Gallery
from app.storage.database import Database
from app.storage.tables import changes, deliveries, events, galleries, subjects, webhooks

RECOGNITION_LIFETIME = timedelta(seconds=5)  # a later "match" could open a door with nobody there
OTHER_LIFETIME = timedelta(days=1)
EVENTS_AT_ONCE = 5000  # a larger transaction would delay recognitions

Values = BaseModel | Mapping[str, Any] | None
_NOT_SET_BY_ANYONE = {"etag", "created_at"}
TEST = "webhook.test"  # it goes only to the webhook that is tested

# Null if the person has been erased meanwhile.
_SUBJECT = select(subjects.c.id).where(subjects.c.id == bindparam("subject")).with_for_update(read=True, key_share=True)
_INSERT = insert(events).values(subject_id=_SUBJECT.scalar_subquery()).returning(events.c.id)
_ENQUEUE = insert(deliveries).returning(deliveries.c.id)
_LISTENING = (
    select(webhooks.c.id, webhooks.c.types, webhooks.c.door)
    .where(webhooks.c.enabled, ~webhooks.c.orphaned)
    .where(or_(webhooks.c.gallery_id.is_(None), webhooks.c.gallery_id == bindparam("gallery_id")))
    .with_for_update(read=True, key_share=True)  # so that none is deleted under the rows about to refer to it
)


def is_of(event_type: str, wanted: Iterable[str]) -> bool:
    """Whether `wanted` lists this type or its family."""
    return any(each in (event_type, event_type.partition(".")[0]) for each in wanted)


def hears(types: Collection[str], event_type: str) -> bool:
    """Whether a webhook or a stream with these `types` gets this one. No types mean all."""
    return not types or is_of(event_type, types)


def expires_at(event_type: str, time: datetime) -> datetime:
    """When an event of this `time` is too old to be sent or acted on."""
    return time + (RECOGNITION_LIFETIME if is_of(event_type, SHORT_LIVED) else OTHER_LIFETIME)


def record(
    connection: Connection,
    caller: Caller,
    event_type: str,
    gallery: Gallery | None = None,
    *,
    subject_id: int | None = None,
    model_id: int | None = None,
    similarity: float | None = None,
    threshold: float | None = None,
    details: Mapping[str, object] | None = None,
    door: str | None = None,
    before: Values = None,
    after: Values = None,
) -> int:
    """Log an event, and return its id. Call it last in the change's transaction. See `event_types` for `details`.

    The fields that differ between `before` and `after` are kept, so these must hold no secret. A person's need
    `subject_id`, by which their erasure finds them.
    """
    time = (is_of(event_type, SHORT_LIVED) and caller.asked_at) or now()  # a delayed answer must not look fresh
    event = {
        "time": time,
        "type": event_type,
        "gallery": gallery and gallery.name,
        "door": door,
        "key_id": caller.logged_key_id,
        "key_name": caller.key_name,
        "subject": subject_id,
        "model_id": model_id,
        "similarity": similarity,
        "threshold": threshold,
        "details": details or {},
    }
    listeners = connection.execute(_LISTENING, {"gallery_id": gallery and gallery.id}).all()
    event_id: int = connection.execute(_INSERT, event).scalar_one()
    if (before or after) and (fields := _differences(before, after)):
        sealed = connection.info["cipher"].seal(json.dumps(fields).encode())
        connection.execute(insert(changes), {"event_id": event_id, "subject_id": subject_id, "fields": sealed})
    for webhook_id, types, only_door in listeners:
        if only_door in (None, door) and hears(types, event_type) and event_type != TEST:
            enqueue(connection, webhook_id, event_id, time, expires_at(event_type, time))
    return event_id


def enqueue(
    connection: Connection,
    webhook_id: int,
    event_id: int,
    due_at: datetime,
    until: datetime,
    message_id: str | None = None,
) -> int:
    """Put a message in a webhook's outbox, and return the delivery's id."""
    delivery = {"webhook_id": webhook_id, "event_id": event_id, "due_at": due_at, "expires_at": until}
    delivery |= {"message_id": message_id or f"msg_{secrets.token_hex(16)}", "status": "pending"}
    delivery_id: int = connection.execute(_ENQUEUE, delivery).scalar_one()
    return delivery_id


def _differences(before: Values, after: Values) -> dict[str, dict[str, Any]]:
    old, new = to_jsonable_python(before or {}), to_jsonable_python(after or {})
    return {
        name: {"old": old.get(name), "new": new.get(name)}
        for name in old | new
        if old.get(name) != new.get(name) and name not in _NOT_SET_BY_ANYONE
    }


def purge_events(database: Database, before: datetime, grace: timedelta = timedelta()) -> None:
    """Delete one batch of the events older than `before`, once the oldest is overdue by `grace`.

    The grace gathers events into few purges, so that the purges do not fill the log themselves.
    """
    with database.read() as connection:
        if connection.scalar(select(events.c.id).where(events.c.time < before - grace).limit(1)) is None:
            return
    old = select(events.c.id).where(events.c.time < before).order_by(events.c.time).limit(EVENTS_AT_ONCE)
    with database.write() as connection:
        gone = connection.execute(delete(events).where(events.c.id.in_(old)).returning(events.c.gallery, events.c.type))
        # Earlier purges are not counted, or an idle gallery would log one for ever.
        counts = Counter(row.gallery for row in gone if row.type != "log.purged")
        record_purge(connection, "events", counts, before)


def record_purge(
    connection: Connection, what: Literal["events", "pictures"], counts: Counter[str | None], before: datetime
) -> None:
    """One event for each gallery name in `counts`. It has no gallery if that was deleted."""
    named = ALL_GALLERIES.where(galleries.c.name.in_(list(filter(None, counts))))
    existing: dict[str | None, Gallery] = {row.name: Gallery(**row._asdict()) for row in connection.execute(named)}
    for name, count in counts.items():
        details = PurgeDetails(what=what, count=count, before=before.isoformat())
        record(connection, SERVICE, "log.purged", existing.get(name), details=details)
