"""Notices that the database's disk is full, and that it has room again."""

import logging
import secrets
import shutil
from contextlib import suppress

from sqlalchemy import delete, insert

from app.errors import StorageFull
from app.services.common.workers import Worker
from app.storage.database import Database
from app.storage.tables import events

LEAST_FREE_BYTES = 2**20
TRIAL_BYTES = 2**17  # far more than a door's entry, so that the state does not swing back and forth

log = logging.getLogger(__name__)


class Disk:
    def __init__(self, database: Database, worker: Worker) -> None:
        self._database = database
        self._full = worker.shared_memory("disk-full", 1).bytes
        database.on_disk_full = self._note_full

    @property
    def is_full(self) -> bool:
        """True from a refused write, in any worker, until `check` finds room."""
        return bool(self._full[0])

    def space(self) -> tuple[int, int] | None:
        """The free and the total bytes of the SQLite file's disk. None on Postgres."""
        if not self._database.sqlite_file:
            return None
        usage = shutil.disk_usage(self._database.sqlite_file)
        return usage.free, usage.total

    def check(self) -> None:
        """Update `is_full`. Call it every few seconds, since a server that is not ready gets no requests to write."""
        if (space := self.space()) and space[0] < LEAST_FREE_BYTES:
            self._note_full()
        elif self.is_full:
            with suppress(StorageFull):
                self._try_to_write()
                self._full[0] = 0
                log.warning("The database's disk has room again")

    def _note_full(self) -> None:
        if not self.is_full:
            self._full[0] = 1
            log.error("The database's disk is full. No door opens unless its entry can be logged. Free some space.")

    def _try_to_write(self) -> None:
        """Write where doors write. The row is deleted in the same transaction, so nobody sees it."""
        trial = {"type": "disk.tried", "details": {"padding": secrets.token_hex(TRIAL_BYTES // 2)}}
        with self._database.write() as connection:
            event_id = connection.scalar(insert(events).returning(events.c.id), trial)
            connection.execute(delete(events).where(events.c.id == event_id))
