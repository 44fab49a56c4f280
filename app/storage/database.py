"""Connections and transactions that behave alike on SQLite and Postgres."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from app.errors import FacegateError, StorageFull, Unavailable
from app.storage.cipher import Cipher

BUSY_SECONDS = 30
_POSTGRES_DISK_FULL = "53100"
_POSTGRES_TIMEOUTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}


def sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path))


def parse_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg", query=_POSTGRES_TIMEOUTS | dict(url.query))
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise FacegateError(
        "bad_database_url", "FACEGATE_DATABASE_URL must look like postgresql://user:password@host/name."
    )


class Database:
    def __init__(self, url: URL, pool_size: int = 4) -> None:
        self.sqlite_file = Path(str(url.database)) if url.get_backend_name() == "sqlite" else None
        self.cipher = Cipher(None)
        if self.sqlite_file and not self.sqlite_file.exists():
            self.sqlite_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.sqlite_file.touch(mode=0o600)
        self._durable = self._engine(url, pool_size, durable=True)
        self._quick = self._engine(url, pool_size, durable=False)
        # SQLite has one writer. Threads queue here, since its own busy handler sleeps for milliseconds at a time.
        self._sqlite_writer = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection with no transaction: each statement sees the latest commit."""
        with _translated_errors(), self._quick.connect() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A read-only transaction: every statement sees the same data."""
        begin = "BEGIN" if self.sqlite_file else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with self.read() as connection, _transaction(connection, begin):
            yield connection

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Connection]:
        """One transaction. Without `durable` it survives a killed process, but perhaps not a power cut."""
        with self.exclusive(durable=durable) as connection, self.transaction(connection):
            yield connection

    @contextmanager
    def exclusive(self, *, durable: bool = True) -> Iterator[Connection]:
        """A connection for writing, outside any transaction. On SQLite only one thread has one at a time."""
        if self.sqlite_file and not self._sqlite_writer.acquire(timeout=BUSY_SECONDS):
            raise Unavailable("database_busy", "The database is busy. Try again shortly.")
        try:
            with _translated_errors(), (self._durable if durable else self._quick).connect() as connection:
                yield connection
        finally:
            if self.sqlite_file:
                self._sqlite_writer.release()

    @contextmanager
    def transaction(self, connection: Connection) -> Iterator[None]:
        with _transaction(connection, "BEGIN IMMEDIATE" if self.sqlite_file else "BEGIN"):
            yield

    def close(self) -> None:
        self._durable.dispose()
        self._quick.dispose()

    def _engine(self, url: URL, pool_size: int, *, durable: bool) -> Engine:
        engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",  # transactions are begun by hand, which spares reads two round trips
            hide_parameters=True,
            pool_size=pool_size,
            max_overflow=8,
            pool_timeout=BUSY_SECONDS,
            pool_use_lifo=True,
            pool_pre_ping=durable,  # the other pool is in constant use, so it notices a restart by itself
            connect_args={"timeout": BUSY_SECONDS} if self.sqlite_file else {},
        )
        if self.sqlite_file:
            setup = [
                "PRAGMA journal_mode = WAL",
                f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}",
                "PRAGMA foreign_keys = ON",
                "PRAGMA secure_delete = ON",
                "PRAGMA temp_store = MEMORY",
            ]
        else:
            # A replica that freezes inside a transaction must not hold a gallery's lock for ever.
            setup = ["SET idle_in_transaction_session_timeout = '60s'"]
            setup += [] if durable else ["SET synchronous_commit = off"]

        @event.listens_for(engine, "connect")
        def set_up(driver_connection: Any, _record: Any) -> None:
            for statement in setup:
                driver_connection.execute(statement)

        return engine


@contextmanager
def _transaction(connection: Connection, begin: str) -> Iterator[None]:
    connection.exec_driver_sql(begin)
    try:
        yield
        connection.commit()
    except BaseException:
        connection.rollback()
        raise


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
        cause = getattr(error, "orig", error)
        sqlite_code = getattr(cause, "sqlite_errorcode", None)
        if getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL or sqlite_code in (
            sqlite3.SQLITE_FULL,
            sqlite3.SQLITE_IOERR_WRITE,
            sqlite3.SQLITE_IOERR_SHMSIZE,
        ):
            raise StorageFull(
                "disk_full", "The database's disk is full, and nothing was changed. Free some space and try again."
            ) from error
        raise Unavailable("database_unavailable", "The database does not answer. Try again shortly.") from error
