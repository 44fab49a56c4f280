"""Standing work that exactly one process may do, such as reading a camera. A duty lapses unless it is renewed."""

import secrets
from collections.abc import Callable, Mapping, Set
from datetime import timedelta
from functools import partial
from time import monotonic
from typing import Generic, NamedTuple, TypeVar

from sqlalchemy import delete, select
from sqlalchemy.dialects import postgresql, sqlite

from app.clock import now
from app.services.common.background import Loop, is_free, logging_failures, stop_loops
from app.storage.database import Database
from app.storage.patience import PROMPT, waiting
from app.storage.tables import duties

LEASE_SECONDS = 12.0
RENEW_SECONDS = 2.0
MARGIN_SECONDS = 5.0  # a holder stops this long before its lease ends, so that what it began ends within the lease
STOP_SECONDS = 2.0

L = TypeVar("L", bound=Loop)


class Duties:
    """The duties of one process. One thread calls `claim`; any may call `holds`."""

    def __init__(self, database: Database) -> None:
        self._database, self._holder = database, secrets.token_hex(16)
        self._wanted: Set[str] = set()
        self._held: Set[str] = set()
        self._claimed_at = float("-inf")

    def claim(self, wanted: Set[str]) -> Set[str]:
        """Take or renew each of `wanted` that no other process holds, and give up all others. Returns those held."""
        started = monotonic()
        if wanted != self._wanted or started - self._claimed_at >= RENEW_SECONDS:
            self._held = self._held & wanted
            self._held = self._write(wanted)
            self._wanted, self._claimed_at = wanted, started
        return self._held

    def holds(self, name: str) -> bool:
        """Whether this process may act now. It needs no database, so it turns false when that is out of reach."""
        return monotonic() - self._claimed_at < LEASE_SECONDS - MARGIN_SECONDS and name in self._held

    def _write(self, wanted: Set[str]) -> set[str]:
        names = sorted({*wanted, *self._wanted})  # every process locks rows in this order, so none deadlocks
        if not names:
            return set()
        insert = sqlite.insert if self._database.sqlite_file else postgresql.insert
        mine = duties.c.holder == self._holder
        with self._database.write(durable=False) as connection:
            term = {"holder": self._holder, "until": now() + timedelta(seconds=LEASE_SECONDS)}
            new = insert(duties).values([{"name": name, **term} for name in names])
            available = mine | is_free(duties.c.until, now())
            connection.execute(new.on_conflict_do_update(index_elements=["name"], set_=term, where=available))
            connection.execute(delete(duties).where(mine, duties.c.name.not_in(wanted)))
            return set(connection.scalars(select(duties.c.name).where(mine)))


class Duty(NamedTuple, Generic[L]):
    settings: object
    """The loop is replaced when these change."""
    loop: Callable[[Callable[[], bool]], L]
    """Builds the loop, not yet started. It is given `may_act`, to ask before each step that only one process takes."""


class Shifts(Generic[L]):
    """Runs a loop for each duty that this process holds. Call `follow` about once a second, from one thread."""

    def __init__(self, database: Database) -> None:
        self.running: Mapping[str, L] = {}  # any thread may read it
        self._duties = Duties(database)
        self._settings: dict[str, object] = {}

    def follow(self, wanted: Mapping[str, Duty[L]]) -> None:
        """Start, replace and stop loops to match `wanted`. A loop is stopped before its duty is given up."""
        self._keep({name for name, duty in wanted.items() if duty.settings == self._settings.get(name)})
        held = self._duties.claim(set(wanted))
        self._keep(held)
        for name in held - self.running.keys():
            with logging_failures("Starting a duty"):
                loop = wanted[name].loop(partial(self._duties.holds, name)).start()
                self.running, self._settings[name] = {**self.running, name: loop}, wanted[name].settings

    def hand_back(self) -> None:
        """Stop every loop, so that another process takes over at once. If one hangs, the leases must run out."""
        if self._keep(set()):
            with logging_failures("Handing duties back"), waiting(PROMPT):
                self._duties.claim(set())

    def _keep(self, names: Set[str]) -> bool:
        others = [loop for name, loop in self.running.items() if name not in names]
        self.running = {name: loop for name, loop in self.running.items() if name in names}
        return stop_loops(others, STOP_SECONDS)
