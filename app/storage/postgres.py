"""Connections to Postgres. They keep no state between transactions, so they work through a pooler such as PgBouncer."""

from collections.abc import Generator
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

import psycopg

from app.errors import FacegateError
from app.storage import patience

T = TypeVar("T")
Steps = Generator[Any, Any, T]  # psycopg's: it yields what to wait for, and is sent what became ready, or 0


class BoundedConnection(psycopg.Connection[Any]):
    """Gives up on a statement that has no answer in time. A frozen server cannot enforce a timeout of its own."""

    def wait(self, gen: Steps[T], *args: Any, **kwargs: Any) -> T:
        seconds = patience.current().answer_seconds
        try:
            return super().wait(gen if seconds is None else _until(monotonic() + seconds, gen), *args, **kwargs)
        except TimeoutError:
            with suppress(psycopg.Error):
                self.cancel_safe(timeout=0.5)  # or a backend that waits for a lock would stay
            self.close()  # which rolls back a transaction whose commit was not yet sent
            raise psycopg.OperationalError("Postgres did not answer in time") from None


def connect(*args: Any, **kwargs: Any) -> BoundedConnection:
    """A new connection, from psycopg's arguments. Raises `FacegateError` for a database that has no encoding."""
    connection = BoundedConnection.connect(*args, **kwargs, prepare_threshold=None)
    if connection.info.parameter_status("server_encoding") == "SQL_ASCII":
        connection.close()
        raise FacegateError(
            "unsupported_encoding",
            "The database's encoding is SQL_ASCII, and Facegate needs UTF8. "
            "Make one with `createdb --encoding=UTF8 --template=template0`.",
        )
    return connection


def _until(deadline: float, steps: Steps[T]) -> Steps[T]:
    try:
        wanted = next(steps)
        while (ready := (yield wanted)) or monotonic() < deadline:
            wanted = steps.send(ready)
    except StopIteration as done:
        result: T = done.value
        return result
    raise TimeoutError
