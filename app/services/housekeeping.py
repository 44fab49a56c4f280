"""The clean-up that every server repeats every few seconds, and whether the clock is safe to delete by.

The database keeps the last time that a server trusted, and every server renews it as it runs. A clock that is far from
that time has either jumped, or the service was off. It is trusted again once it has run steadily for a while, and no
other replica has renewed the time meanwhile.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, delete, select

from app.clock import now
from app.errors import StorageFull
from app.services.activity.audit import purge_events
from app.services.activity.pictures import purge_pictures
from app.services.activity.webhooks import FINISHED_ORPHAN
from app.services.gallery.galleries import Galleries
from app.services.people.erasure import Erasure
from app.services.state.hooks import Hooks
from app.settings import Settings
from app.storage import backup, facts, scrubbing
from app.storage.database import Database
from app.storage.tables import replies, webhooks

LONGEST_GRACE = timedelta(hours=1)  # how long an event may outlive its retention
ROWS_AT_ONCE = 5000

RENEW_AFTER = timedelta(seconds=15)
TOLERANCE = timedelta(seconds=60)  # a clock this close to the trusted time is trusted at once
LONGEST_WAIT = timedelta(minutes=10)  # a smaller difference waits for a quarter of its length
_STEADY_WITHIN = timedelta(seconds=2)
_FACT = "trusted_time"

log = logging.getLogger(__name__)


class _Doubt(NamedTuple):
    trusted: datetime  # what the database said when the doubt began
    clock: datetime  # what the clock said
    timer: float


@dataclass
class ClockGuard:
    database: Database
    clock: Callable[[], datetime] = now
    timer: Callable[[], float] = time.monotonic  # in seconds; setting the clock does not move it
    _doubt: _Doubt | None = None

    def trusted_now(self) -> datetime | None:
        """The time, or None while it is in doubt. Call it every few seconds."""
        with self.database.read() as connection:
            stored = facts.get_time(connection, _FACT)
        moment = self.clock()
        trusted = stored or moment
        if abs(moment - trusted) > TOLERANCE and not self._has_settled(moment, trusted):
            return None
        self._doubt = None
        if not stored or moment - trusted > RENEW_AFTER or trusted - moment > TOLERANCE:
            with suppress(StorageFull), self.database.write(durable=False) as connection:
                facts.put(connection, _FACT, moment.isoformat())
        return moment

    def _has_settled(self, moment: datetime, trusted: datetime) -> bool:
        if self._doubt is None:
            fields = {"clock": moment.isoformat(), "trusted": trusted.isoformat()}
            log.warning(
                "The clock jumped or the service was off: purging waits a few minutes", extra={"fields": fields}
            )
        elif self._doubt.trusted == trusted:
            waited = timedelta(seconds=self.timer() - self._doubt.timer)
            if abs(moment - self._doubt.clock - waited) <= _STEADY_WITHIN:
                return waited >= min(abs(self._doubt.clock - trusted) / 4, LONGEST_WAIT)
        self._doubt = _Doubt(trusted, moment, self.timer())
        return False


@dataclass(frozen=True)
class Housekeeping:
    database: Database
    settings: Settings
    erasure: Erasure
    galleries: Galleries
    hooks: Sequence[Hooks]

    @cached_property
    def clock(self) -> ClockGuard:
        return ClockGuard(self.database)

    def run(self) -> None:
        backup.sweep(self.database, self.settings.data_dir)
        if moment := self.clock.trusted_now():
            self._purge(moment)
        self._delete(webhooks, FINISHED_ORPHAN)
        self.galleries.upgrade_waiting()
        scrubbing.scrub(self.database, even_if_large=now().astimezone().hour == self.settings.compact_hour)

    def _purge(self, moment: datetime) -> None:
        """Delete what is due by `moment`. No step reads the clock again, since it may jump meanwhile."""
        self.erasure.purge(moment)
        purge_pictures(self.database, moment)
        for each in self.hooks:
            each.purge(self.database, moment)
        self._delete(replies, replies.c.expires_at <= moment)
        if retention := timedelta(days=self.settings.event_retention_days):
            purge_events(self.database, moment - retention, grace=min(retention / 24, LONGEST_GRACE))

    def _delete(self, table: Table, which: ColumnElement[bool]) -> None:
        """Delete one batch of rows, without taking the write lock if there are none."""
        with self.database.read() as connection:
            ids = connection.scalars(select(table.c.id).where(which).limit(ROWS_AT_ONCE)).all()
        if ids:
            with self.database.write() as connection:
                connection.execute(delete(table).where(which, table.c.id.in_(ids)))
