"""Slow work that always has the same result is done for real once, and then remembered.

This holds in the tests' own process and in the forks of `tests/processes.py`. A `fresh` server takes no shortcut.
"""

import hashlib
import pickle
import secrets
import sqlite3
from contextlib import ExitStack, closing
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from cv2 import CascadeClassifier

from app.storage.database import Database, sqlite_url
from app.storage.migrate import migrate

LARGEST_CROP = 256  # a search of anything larger takes its real time, which tests of load count on


def remembering_results(folder):
    """A context in which Haar cascades and scrypt keep their results in `folder`. Processes may share it."""

    def remembered(compute, *inputs):
        file = Path(folder, hashlib.sha256(pickle.dumps(inputs)).hexdigest())
        if not file.exists():
            partial = file.with_suffix(f".{secrets.token_hex(8)}")
            partial.write_bytes(pickle.dumps(compute()))
            partial.replace(file)
        return pickle.loads(file.read_bytes())

    class Cascade:
        def __init__(self, path):
            self._path = path

        @cached_property
        def _real(self):
            return CascadeClassifier(self._path)

        def detectMultiScale(self, pixels, **options):
            def search():
                return self._real.detectMultiScale(pixels, **options)

            if max(pixels.shape) > LARGEST_CROP:
                return search()
            return remembered(search, self._path, options, pixels.shape, pixels.tobytes())

    class Stretcher:
        def __init__(self, **options):
            self._options = options

        def derive(self, passphrase):
            return remembered(lambda: Scrypt(**self._options).derive(passphrase), self._options, passphrase)

    stack = ExitStack()
    stack.enter_context(mock.patch("cv2.CascadeClassifier", Cascade))
    stack.enter_context(mock.patch("app.storage.cipher.Scrypt", Stretcher))
    return stack


def copying_the_schema():
    """A patch under which an empty SQLite database gets a copy of a migrated one, and so has no migration to run."""
    return mock.patch("app.storage.opening.migrate", _copy_and_migrate)


@cache
def migrated_file():
    """The bytes of a SQLite database that was migrated from nothing."""
    with TemporaryDirectory() as folder:
        with closing(Database(sqlite_url(file := Path(folder, "migrated.db")))) as database:
            migrate(database)
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA journal_mode = DELETE")  # or it could not be opened in memory
        return file.read_bytes()


def _copy_and_migrate(database):
    if database.sqlite_file:
        with database.exclusive() as connection, closing(sqlite3.connect(":memory:")) as migrated:
            if not connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar():
                migrated.deserialize(migrated_file())
                migrated.backup(connection.connection.driver_connection)
    migrate(database)
