"""Backup and restore. A backup is always a SQLite file with the same schema, so an old one opens by migration."""

import os
import secrets
import shutil
from contextlib import closing
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import Connection, Table, delete, exc, func, insert, select, text, update

from app.errors import Conflict, Invalid, Unavailable
from app.storage import facts, scrubbing, tables
from app.storage.bulk import batches, sealed_columns
from app.storage.cipher import Cipher
from app.storage.database import Database, sqlite_url
from app.storage.opening import open_url
from app.storage.scratch import noted, scratch_file

_TABLES = [table for table in tables.metadata.sorted_tables if table is not tables.facts]
_FACT = "backup_taken_at"

Counts = dict[str, int]


def back_up(database: Database, file: Path, passphrase: SecretStr | None) -> Counts:
    """Copy a snapshot of a live database to `file`, which appears only when it is complete."""
    if file.exists():
        raise Conflict("file_exists", f"{file} exists already. Choose another name.")
    with noted(database, file.parent), scratch_file(file.parent) as partial:
        with (
            closing(open_url(sqlite_url(partial), passphrase)) as backup,
            backup.write() as target,
            database.snapshot() as source,
        ):
            counts = _copy(source, database.cipher, target, backup.cipher)
            facts.put(target, _FACT, tables.now().isoformat())
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.rename(file)
    return counts


def restore(database: Database, file: Path, passphrase: SecretStr | None, *, replace: bool, scratch: Path) -> Counts:
    """Replace all data with the backup's, in one transaction. Running servers see it at their next request."""
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    with scratch_file(scratch) as copy:
        shutil.copyfile(file, copy)  # migrating must not touch the original
        if not _is_whole_backup(copy):
            raise Invalid("not_a_backup", f"{file} is not a complete Facegate backup. Nothing was changed.")
        with (
            closing(open_url(sqlite_url(copy), passphrase)) as backup,
            backup.snapshot() as source,
            database.write() as target,
        ):
            if not database.sqlite_file:
                target.execute(text(f"LOCK {', '.join(table.name for table in _TABLES)} IN EXCLUSIVE MODE"))
            if not replace and target.scalar(select(tables.subjects.c.id).limit(1)):
                raise Conflict("database_not_empty", "People are enrolled here. Add --replace to overwrite them.")
            for table in reversed(_TABLES):
                target.execute(delete(table))
            counts = _copy(source, backup.cipher, target, database.cipher)
            target.execute(update(tables.galleries).values(epoch=secrets.token_hex(8)))
            scrubbing.note_erasure(target)
    return counts


def _is_whole_backup(file: Path) -> bool:
    try:
        with closing(Database(sqlite_url(file))) as backup, backup.read() as connection:
            intact = connection.exec_driver_sql("PRAGMA quick_check").scalar() == "ok"
            return intact and facts.get(connection, _FACT) is not None
    except (exc.DatabaseError, Unavailable):
        return False


def _copy(source: Connection, source_cipher: Cipher, target: Connection, target_cipher: Cipher) -> Counts:
    counts = {}
    for table in _TABLES:
        sealed, counts[table.name] = sealed_columns(table), 0
        for rows in batches(source, table):
            for row in rows:
                row.update({name: target_cipher.seal(source_cipher.open(row[name])) for name in sealed if row[name]})
            target.execute(insert(table), rows)
            counts[table.name] += len(rows)
        if "id" in table.c:
            _raise_last_id(target, table, _last_id(source, table))
    return counts


def _last_id(connection: Connection, table: Table) -> int:
    """The highest id ever given out, which may belong to a deleted row."""
    if connection.dialect.name == "sqlite":
        return connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name}) or 0
    return connection.scalar(select(func.pg_sequence_last_value(f"{table.name}_id_seq"))) or 0


def _raise_last_id(connection: Connection, table: Table, last: int) -> None:
    if last <= _last_id(connection, table):
        return
    if connection.dialect.name == "sqlite":
        values = {"name": table.name, "last": last}
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), values)
    else:
        connection.execute(select(func.setval(f"{table.name}_id_seq", last)))
