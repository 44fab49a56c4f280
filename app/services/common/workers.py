"""One of a server's processes, and the little memory that it shares with the others."""

import fcntl
import math
import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


class SharedMemory:
    """`size` bytes, zero at first. Every process that names the same `file` sees them. With none they are private."""

    def __init__(self, size: int, file: Path | None = None) -> None:
        self._threads = threading.Lock()
        self._descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600) if file else -1
        if file:
            with self.locked():  # written out now, since a mapped page that finds the disk full kills the process
                os.write(self._descriptor, bytes(size if os.fstat(self._descriptor).st_size < size else 0))
        self.bytes = mmap.mmap(self._descriptor, size)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._threads:
            self._flock(fcntl.LOCK_EX)
            try:
                yield
            finally:
                self._flock(fcntl.LOCK_UN)

    def _flock(self, operation: int) -> None:
        if self._descriptor >= 0:
            fcntl.flock(self._descriptor, operation)


@dataclass(frozen=True)
class Worker:
    number: int = 0  # from 0; a replacement takes over the number
    count: int = 1
    folder: Path | None = None  # shared with the other workers, if there are any
    is_replacement: bool = False

    @property
    def is_first(self) -> bool:
        """The first worker does what a server must do only once."""
        return self.number == 0

    def share_of(self, total: int) -> int:
        """This worker's part of a limit for the whole server, rounded up."""
        return math.ceil(total / self.count)

    def shared_memory(self, name: str, size: int) -> SharedMemory:
        return SharedMemory(size, self.folder and self.folder / name)


ONLY_WORKER = Worker()
