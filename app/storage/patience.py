"""How long the current task may wait for the database. Only requests have short limits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic

from app.errors import Unavailable


@dataclass(frozen=True)
class Patience:
    lock_seconds: float  # for a connection, or for a lock that someone else holds
    answer_seconds: float | None  # for Postgres to answer one statement; None for no limit
    idle_seconds: float  # after this long a pause within a transaction, Postgres ends it and frees its locks


LONG = Patience(600, None, 60)  # migrations, jobs, housekeeping and the command line
ADMINISTRATION = Patience(4, None, 60)  # one statement may rightly take minutes, as when a gallery is erased
PROMPT = Patience(3, 4, 15)  # key checks, health checks, event streams and enrolments
DOOR = Patience(7, 8, 15)  # long enough to log a late match, which is then marked as expired

_current = ContextVar("patience", default=LONG)


def current() -> Patience:
    return _current.get()


@contextmanager
def waiting(patience: Patience) -> Iterator[None]:
    """Apply `patience` within the block, and in the pool threads that it awaits."""
    token = _current.set(patience)
    try:
        yield
    finally:
        _current.reset(token)


def lock_deadline() -> float:
    """The `monotonic` time at which a wait that begins now must end."""
    return monotonic() + current().lock_seconds


@contextmanager
def holding(lock: "threading.Lock | threading.Semaphore", deadline: float) -> Iterator[None]:
    """Hold a lock or semaphore. Raises `Unavailable` if it is not free by `deadline`."""
    if not lock.acquire(timeout=max(deadline - monotonic(), 0)):
        raise database_busy()
    try:
        yield
    finally:
        lock.release()


def database_busy() -> Unavailable:
    return Unavailable("database_busy", "The database is busy. Try again shortly.")


def database_unavailable(detail: str = "The database does not answer. Try again shortly.") -> Unavailable:
    return Unavailable("database_unavailable", detail)
