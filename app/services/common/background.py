"""Threads that repeat a task until the service stops."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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


def repeat(name: str, chore: Callable[[], object], seconds: float, stopping: threading.Event) -> threading.Thread:
    """Start a thread that calls `chore` every `seconds`, and waits longer after a failure."""

    def loop() -> None:
        pause = seconds
        while not stopping.wait(pause):
            pause = max(seconds, PAUSE_AFTER_FAILURE_SECONDS)
            with logging_failures(name):
                chore()
                pause = seconds

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    return thread
