"""The folders in which a backup or a restore keeps a whole copy of the data while it works.

A killed process leaves its folder behind. Its lock ends with it, which tells a later sweep to remove the folder.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from app.errors import StorageFull
from app.storage import facts
from app.storage.database import Database

_PREFIX, _COPY, _LOCK = ".facegate-", "backup", "lock"
_FACT = "scratch_parent"  # where a backup is being written, which may be anywhere


@contextmanager
def scratch_file(parent: Path) -> Iterator[Path]:
    """A name for a file, in a private folder under `parent` that is removed afterwards."""
    _sweep_under(parent)
    with tempfile.TemporaryDirectory(dir=parent, prefix=_PREFIX) as folder, FileLock(Path(folder, _LOCK)):
        yield Path(folder, _COPY)


@contextmanager
def noted(database: Database, parent: Path) -> Iterator[None]:
    """Tell `sweep` to look under `parent` too, unless the block ends without error."""
    _sweep_noted(database)
    _note(database, str(parent.resolve()))
    yield
    _note(database, None)


def sweep(database: Database, data_dir: Path) -> None:
    """Remove the copies that killed processes left on this machine."""
    _sweep_under(data_dir)
    _sweep_noted(database)


def _note(database: Database, parent: str | None) -> None:
    with suppress(StorageFull), database.write() as connection:  # a full disk must not prevent a backup to another
        facts.put(connection, _FACT, parent)


def _sweep_noted(database: Database) -> None:
    with database.read() as connection:
        parent = facts.get(connection, _FACT)
    if parent:
        _sweep_under(Path(parent))


def _sweep_under(parent: Path) -> None:
    for copy in parent.glob(f"{_PREFIX}*/{_COPY}"):  # it appears only once its owner holds the lock
        with suppress(OSError), FileLock(copy.with_name(_LOCK), blocking=False):  # in use, or another user's
            shutil.rmtree(copy.parent)
