"""Removes what SQLite's files still hold of deleted rows.

`secure_delete` zeroes a row where it lies, and emptying the write-ahead log drops its older versions. But when SQLite
rebalances a page it can leave a stale copy of a row in the page's unused middle, and only a rewrite removes those.
"""

import secrets

from sqlalchemy import Connection

from app.storage import facts
from app.storage.database import Database, wait_for_sqlite

SMALL_FILE_BYTES = 64 * 2**20  # rewritten in a fraction of a second, and in memory
READERS_SECONDS = 0.25  # how long emptying the log waits for readers; doors wait meanwhile
_FACT = "unscrubbed"


def note_erasure(connection: Connection) -> None:
    """Record that the file must be rewritten. Call it in the erasing transaction, so that a crash keeps it."""
    if connection.dialect.name == "sqlite":
        facts.put(connection, _FACT, secrets.token_hex(8))


def empty_log(database: Database) -> bool:
    """Empty SQLite's write-ahead log. False if a long reader, such as a backup, prevents it."""
    if not database.sqlite_file:
        return True
    with database.exclusive() as connection:
        wait_for_sqlite(connection, READERS_SECONDS)
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]


def scrub(database: Database, *, even_if_large: bool) -> bool:
    """Rewrite the file if anything was erased since the last time. Writers wait meanwhile. True if it is now clean."""
    if not database.sqlite_file:
        return True
    with database.read() as connection:
        if facts.get(connection, _FACT) is None:
            return True
    if not empty_log(database):
        return False
    large = database.sqlite_file.stat().st_size > SMALL_FILE_BYTES
    if large and not even_if_large:
        return False
    with database.exclusive() as connection:
        if (pending := facts.get(connection, _FACT)) is None:
            return True  # another process has done it meanwhile
        connection.exec_driver_sql(f"PRAGMA temp_store = {'FILE' if large else 'MEMORY'}")
        try:
            connection.exec_driver_sql("VACUUM")
        finally:
            connection.exec_driver_sql("PRAGMA temp_store = MEMORY")
    if not empty_log(database):
        return False
    with database.write() as connection:
        clean = facts.get(connection, _FACT) in (pending, None)
        if clean:
            facts.put(connection, _FACT, None)
    return clean
