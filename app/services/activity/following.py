"""A reader's place in the audit log.

On Postgres an event can commit long after one with a higher id. A reader is given each event as soon as it commits,
and keeps watching a missing id until every transaction that could still write it has ended.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, select, text

from app.storage.tables import events

BATCH = 1000

_IDS_AFTER = select(events.c.id).where(events.c.id > bindparam("after")).order_by(events.c.id).limit(bindparam("most"))
# An insert takes this lock before it draws its id, and holds it until its transaction ends.
_WRITERS = text(
    "SELECT virtualtransaction FROM pg_locks WHERE relation = 'events'::regclass AND mode = 'RowExclusiveLock' "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


@dataclass
class Position:
    complete_to: int  # no event up to this id is still to come
    _seen: set[int] = field(default_factory=set)  # the higher ids that were given out
    _writers: set[str] = field(default_factory=set)  # the transactions that may hold a missing id...
    _horizon: int = 0  # ...up to this one

    def advance(self, connection: Connection) -> list[int]:
        """The ids of the events that have committed since the last call."""
        new_ids = self._read(connection)
        if self._seen and not self._writers:
            self._horizon, self._writers = max(self._seen), _writers(connection)
            new_ids += self._read(connection)
        return new_ids

    def take(self, ids: Iterable[int], complete_to: int) -> list[int]:
        """Move on by what another reader found. Returns those of `ids` that had not been given out here."""
        new_ids = [each for each in ids if each > self.complete_to and each not in self._seen]
        self.complete_to = max(self.complete_to, complete_to)
        self._seen = {each for each in (*self._seen, *new_ids) if each > self.complete_to}
        return new_ids

    def _read(self, connection: Connection) -> list[int]:
        if self._writers:
            self._writers &= _writers(connection)
        ids = connection.scalars(_IDS_AFTER, {"after": self.complete_to, "most": len(self._seen) + BATCH}).all()
        new_ids = [each for each in ids if each not in self._seen]
        self._seen.update(new_ids)
        if not self._writers:
            more_to_read = len(new_ids) >= BATCH
            self.complete_to = max(self.complete_to, min(self._horizon, ids[-1]) if more_to_read else self._horizon)
        while self.complete_to + 1 in self._seen:
            self.complete_to += 1
        self._seen = {each for each in self._seen if each > self.complete_to}
        return new_ids


def _writers(connection: Connection) -> set[str]:
    return set(connection.scalars(_WRITERS)) if connection.dialect.name == "postgresql" else set()
