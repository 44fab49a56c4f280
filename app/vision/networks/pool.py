"""Sharing objects that serve one thread at a time."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool(Generic[T]):
    """Starts with one object and grows with demand, up to one a core."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._idle = [make()]
        self._turns = threading.Semaphore(CORES)

    @contextmanager
    def borrow(self) -> Iterator[T]:
        with self._turns:
            try:
                item = self._idle.pop()  # the last one used is still in the processor's cache
            except IndexError:
                item = self._make()
            yield item
            self._idle.append(item)
