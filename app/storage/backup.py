"""Backup and restore. A backup is always a SQLite file with the same schema, so an old one opens by migration.

Both keep a whole copy of the data in a private folder while they work. A killed process leaves its folder behind. Its
lock ends with it, which tells a later `sweep` to remove the folder.
"""

import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from pydantic import SecretStr
from sqlalchemy import Connection, Table, delete, exc, insert, select, update

from app.clock import now
from app.errors import Conflict, FacegateError, Invalid, StorageFull, Unavailable
from app.storage import facts, scrubbing, tables
from app.storage.bulk import batches, last_id, raise_last_id, resealed, sealed_columns
from app.storage.cipher import Cipher
from app.storage.database import Database, sqlite_url
from app.storage.encryption import WRONG_KEY
from app.storage.migrate import stored_tables
from app.storage.opening import open_url

_LEDGER = [tables.ledger, tables.ledger_secrets]
# The facts that mark a complete file. A file with only the ledger must never be restored as a backup.
_BACKUP, _LEDGER_ONLY = "backup_taken_at", "ledger_taken_at"
_PREFIX, _COPY, _LOCK = ".facegate-", "backup", "lock"
_SCRATCH_PARENT = "scratch_parent"  # where a backup is being written, which may be anywhere

Counts = dict[str, int]
AddToFile = Callable[[Connection, Connection, Cipher], object]  # given the snapshot, the file and the file's cipher


class File(NamedTuple):
    """An opened backup or ledger file."""

    connection: Connection
    cipher: Cipher
    taken_at: datetime
    is_backup: bool


@dataclass(frozen=True)
class Restore:
    """A restore's transaction, in which nothing has changed until `load` is called."""

    connection: Connection
    cipher: Cipher
    backup: File
    ledger: File | None

    def load(self) -> Counts:
        """Replace all data with the backup's. The ledger stays, and gains the entries of both files."""
        for table in (tables.replies, *reversed(_data())):
            self.connection.execute(delete(table))
        counts = _copy(self.backup.connection, self.backup.cipher, self.connection, self.cipher, _data())
        for file in filter(None, (self.backup, self.ledger)):
            _copy(file.connection, file.cipher, self.connection, self.cipher, _LEDGER)
        self.connection.execute(update(tables.galleries).values(epoch=secrets.token_hex(8)))
        scrubbing.note_erasure(self.connection)
        return counts


def back_up(database: Database, file: Path, passphrase: SecretStr | None) -> Counts:
    """Copy a snapshot of a live database to `file`, which appears only when it is complete."""
    return _write(database, file, passphrase, _data() + _LEDGER, _BACKUP)


def save_ledger(database: Database, file: Path, passphrase: SecretStr | None, add: AddToFile) -> Counts:
    """As `back_up`, but only the ledger, and what `add` writes."""
    return _write(database, file, passphrase, _LEDGER, _LEDGER_ONLY, add)


@contextmanager
def restoring(
    database: Database, file: Path, ledger_file: Path | None, passphrases: list[SecretStr | None], scratch: Path
) -> Iterator[Restore]:
    """Open the files, each under any of `passphrases`, and begin a transaction that every other writer waits for."""
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        backup = stack.enter_context(_opened(file, [_BACKUP], passphrases, scratch))
        marks = [_BACKUP, _LEDGER_ONLY]
        ledger = stack.enter_context(_opened(ledger_file, marks, passphrases, scratch)) if ledger_file else None
        target = stack.enter_context(database.write())
        facts.lock(target)
        yield Restore(target, database.cipher, backup, ledger)


def sweep(database: Database, data_dir: Path) -> None:
    """Remove the copies that killed processes left on this machine."""
    _sweep_under(data_dir)
    _sweep_noted(database)


def _data() -> list[Table]:
    left_out = {table.name for table in (tables.facts, tables.replies, *_LEDGER)}
    return [table for name, table in stored_tables().items() if name not in left_out]


def _write(
    database: Database,
    file: Path,
    passphrase: SecretStr | None,
    which: list[Table],
    mark: str,
    add: AddToFile | None = None,
) -> Counts:
    if file.exists():
        raise Conflict("file_exists", f"{file} exists already. Choose another name.")
    _sweep_noted(database)
    _note(database, str(file.parent.resolve()))
    with _scratch_file(file.parent) as partial:
        with (
            closing(open_url(sqlite_url(partial), passphrase)) as backup,
            backup.write() as target,
            database.snapshot() as source,
        ):
            facts.put(target, mark, now().isoformat())
            database.cipher.require_current(source)
            counts = _copy(source, database.cipher, target, backup.cipher, which)
            if add:
                add(source, target, backup.cipher)
        _flush(partial)
        partial.rename(file)
        with suppress(OSError):  # some network shares cannot flush a folder
            _flush(file.parent)  # or a power cut could lose the name
    _note(database, None)
    return counts


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _opened(file: Path, marks: list[str], passphrases: list[SecretStr | None], scratch: Path) -> Iterator[File]:
    """A migrated copy of `file`, which must be whole and have one of `marks`."""
    with _scratch_file(scratch) as copy:
        shutil.copyfile(file, copy)  # migrating must not touch the original
        if not _is_whole(copy, marks):
            raise Invalid("not_a_backup", f"{file} is not a complete Facegate backup. Nothing was changed.")
        with closing(_unlocked(copy, passphrases, file)) as opened, opened.snapshot() as connection:
            times = {mark: time for mark in marks if (time := facts.get_time(connection, mark))}
            yield File(connection, opened.cipher, max(times.values()), _BACKUP in times)


def _unlocked(copy: Path, passphrases: list[SecretStr | None], original: Path) -> Database:
    for passphrase in passphrases:
        try:
            return open_url(sqlite_url(copy), passphrase)
        except FacegateError as error:
            if (code := error.code) not in WRONG_KEY:
                raise
    raise FacegateError(
        code,
        f"{original} is encrypted, and FACEGATE_ENCRYPTION_KEY is not the key that it was written with. "
        "If the key was rotated since, also set FACEGATE_OLD_ENCRYPTION_KEY.",
    )


def _is_whole(file: Path, marks: list[str]) -> bool:
    try:
        with closing(Database(sqlite_url(file))) as backup, backup.read() as connection:
            intact = connection.exec_driver_sql("PRAGMA quick_check").scalar() == "ok"
            return intact and any(facts.get(connection, mark) for mark in marks)
    except (exc.DatabaseError, Unavailable):
        return False


def _copy(source: Connection, old: Cipher, target: Connection, new: Cipher, which: list[Table]) -> Counts:
    """Copy the tables' rows, and count them. Of the ledger's, only those that the target lacks are copied."""
    counts = {}
    for table in which:
        sealed, counts[table.name] = sealed_columns(table), 0
        held = set(target.scalars(select(table.c.token))) if table in _LEDGER else set()
        for batch in batches(source, table):
            if rows := [row | resealed(row, sealed, old, new) for row in batch if row.get("token") not in held]:
                target.execute(insert(table), rows)
                counts[table.name] += len(rows)
        if "id" in table.c:
            raise_last_id(target, table, last_id(source, table))
    return counts


@contextmanager
def _scratch_file(parent: Path) -> Iterator[Path]:
    """A name for a file, in a private folder under `parent` that is removed afterwards."""
    _sweep_under(parent)
    with tempfile.TemporaryDirectory(dir=parent, prefix=_PREFIX) as folder, FileLock(Path(folder, _LOCK)):
        yield Path(folder, _COPY)


def _note(database: Database, parent: str | None) -> None:
    """Tell `sweep` to look under `parent` too."""
    with suppress(StorageFull), database.write() as connection:  # a full disk must not prevent a backup to another
        facts.put(connection, _SCRATCH_PARENT, parent)


def _sweep_noted(database: Database) -> None:
    with database.read() as connection:
        parent = facts.get(connection, _SCRATCH_PARENT)
    if parent:
        _sweep_under(Path(parent))


def _sweep_under(parent: Path) -> None:
    for copy in parent.glob(f"{_PREFIX}*/{_COPY}"):  # it appears only once its owner holds the lock
        with suppress(OSError), FileLock(copy.with_name(_LOCK), blocking=False):  # in use, or another user's
            shutil.rmtree(copy.parent)
