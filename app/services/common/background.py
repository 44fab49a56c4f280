"""Background work: a loop that repeats a chore, and a lease that gives a row's work to one process."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic
from typing import Any, Self

from sqlalchemy import Column, ColumnElement, Update, update

from app.clock import now
from app.errors import FacegateError, StorageFull

PAUSE_AFTER_FAILURE_SECONDS = 2.0

log = logging.getLogger(__name__)


@contextmanager
def logging_failures(name: str) -> Iterator[None]:
    """Log an exception from the block instead of raising it."""
    try:
        yield
    except FacegateError as error:
        level = logging.ERROR if isinstance(error, StorageFull) else logging.WARNING
        log.log(level, "%s is held up", name, extra={"fields": {"code": error.code}})
    except Exception:
        log.exception("%s failed", name)


class Loop:
    """A thread that calls `chore` at once, and then every `seconds` until `stopping` is set.

    The chore may return the seconds until its next call. If it raises, that is logged and the pause is longer.
    """

    def __init__(
        self, name: str, chore: Callable[[], float | None], seconds: float, stopping: threading.Event | None = None
    ) -> None:
        self.stopping = stopping or threading.Event()
        self.thread = threading.Thread(target=self._repeat, args=(name, chore, seconds), name=name, daemon=True)

    def start(self) -> Self:
        self.thread.start()
        return self

    def stop(self) -> None:
        """Ask the loop to end after the present call. Extend this if the chore must be interrupted."""
        self.stopping.set()

    def _repeat(self, name: str, chore: Callable[[], float | None], seconds: float) -> None:
        pause = 0.0
        while not self.stopping.wait(pause):
            pause = max(seconds, PAUSE_AFTER_FAILURE_SECONDS)
            with logging_failures(name):
                asked = chore()
                pause = seconds if asked is None else asked


def stop_loops(loops: Iterable[Loop], seconds: float) -> bool:
    """Stop these loops, and wait for them together. Returns whether all ended within `seconds`."""
    loops, deadline = list(loops), monotonic() + seconds
    for loop in loops:
        loop.stop()
    for loop in loops:
        loop.thread.join(max(deadline - monotonic(), 0))
    return not any(loop.thread.is_alive() for loop in loops)


def is_free(until: Column[Any], moment: object) -> ColumnElement[bool]:
    """Whether nobody holds a row at `moment`. `until` is the column with the end of its lease."""
    return until.is_(None) | (until <= moment)


def lease(until: Column[Any], seconds: float) -> Update:
    """A statement that takes free rows for `seconds`. Narrow it with `where`."""
    moment = now()
    return update(until.table).where(is_free(until, moment)).values({until.name: moment + timedelta(seconds=seconds)})
