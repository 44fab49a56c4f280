"""Upgrades a database to the current schema, in one transaction and one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, func, select

from app.errors import FacegateError
from app.storage.database import Database

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, beside it in a checkout.
MIGRATIONS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent / "migrations"
_SETUP_LOCK = int.from_bytes(b"facegate")


@contextmanager
def setup_transaction(database: Database) -> Iterator[Connection]:
    """A transaction that other starting processes wait for."""
    with database.write() as connection:
        _lock(connection)
        yield connection


def migrate(database: Database) -> None:
    with database.exclusive() as connection:
        if database.sqlite_file:
            # Rebuilding a table drops it first, which would cascade.
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        try:
            with database.transaction(connection):
                _lock(connection)
                command.upgrade(alembic_config(connection), "head")
        except CommandError as error:
            raise FacegateError(
                "database_too_new", "A newer Facegate wrote this database. Upgrade, or restore an older backup."
            ) from error
        finally:
            connection.invalidate()  # never back into the pool without its foreign keys


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _lock(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":  # on SQLite the transaction is the lock
        connection.execute(select(func.pg_advisory_xact_lock(_SETUP_LOCK)))
