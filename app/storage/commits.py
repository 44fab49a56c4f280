"""Commits a write, and lets a request that fails find out whether it may have had an effect."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

from sqlalchemy import Connection, exc

from app.errors import Unavailable

_sent: ContextVar[Event | None] = ContextVar("commit_sent", default=None)


@contextmanager
def watching() -> Iterator[Event]:
    """The event is set when the block, or a pool thread that it awaits, sends a commit."""
    sent = Event()
    token = _sent.set(sent)
    try:
        yield sent
    finally:
        _sent.reset(token)


def commit(connection: Connection) -> None:
    """Raises `Unavailable` if the database's answer never comes."""
    if sent := _sent.get():
        sent.set()
    try:
        connection.commit()
    except exc.DBAPIError as error:
        if not error.connection_invalidated:
            raise
        detail = "The database did not confirm the change, which may still take effect. Check before you repeat it."
        raise Unavailable("database_unavailable", detail) from error
