"""One writer of a SQLite file at a time, across threads and processes.

SQLite's own lock is not enough. It does not cover checkpoints, and before 3.51.3 a checkpoint beside another
connection's commit can corrupt the file (the "WAL-reset bug" in sqlite.org/wal.html). Its waiters also sleep, so a
process that writes in a loop can keep a door out. Every checkpoint is part of a commit or is asked for by a writer,
so this lock covers them all. The system releases it when a process dies.
"""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from app.storage.patience import database_busy, holding

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.0002, 0.02


class WriteLock:
    def __init__(self, database_file: Path) -> None:
        self._database_file = database_file.resolve()
        self._writer, self._next = f"{self._database_file}-writer", f"{self._database_file}-next"
        self._threads = threading.Lock()  # wakes the next thread at once, where a file lock must be polled

    @contextmanager
    def held(self, deadline: float) -> Iterator[None]:
        """Raises `Unavailable` if the lock is not free by `deadline`, a `monotonic` time."""
        with holding(self._threads, deadline):
            # Whoever waits holds "next", so the last writer cannot take the lock again before them.
            place = self._lock(self._next, deadline)
            try:
                writer = self._lock(self._writer, deadline)
            finally:
                os.close(place)
            try:
                yield
            finally:
                os.close(writer)

    def _lock(self, path: str, deadline: float) -> int:
        """An open descriptor that holds the file's lock until it is closed."""
        descriptor, started = self._open(path), time.monotonic()
        try:
            while not _try_lock(descriptor):
                if (moment := time.monotonic()) >= deadline:
                    raise database_busy()
                time.sleep(min(max((moment - started) / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def _open(self, path: str) -> int:
        try:
            return os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        if os.geteuid() == 0:  # a command that root runs must not lock the service's user out
            owner = self._database_file.stat()
            os.fchown(descriptor, owner.st_uid, owner.st_gid)
        return descriptor


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
