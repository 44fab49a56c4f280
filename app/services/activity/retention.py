"""Deleting the events that are past their retention, and logging each purge."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import Connection, delete, select

from app.services.activity import audit
from app.services.activity.event_types import PurgeDetails
from app.services.common.callers import SERVICE
from app.services.state.gallery import ALL_GALLERIES, Gallery
from app.storage.database import Database
from app.storage.tables import events, galleries

EVENTS_AT_ONCE = 5000  # a larger transaction would delay recognitions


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
        audit.record(connection, SERVICE, "log.purged", existing.get(name), details=details)
