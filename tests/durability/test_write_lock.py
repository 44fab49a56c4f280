"""SQLite's writers and checkpoints, across processes."""

import fcntl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from app.errors import Unavailable
from app.storage import facts, scrubbing
from app.storage.database import sqlite_url
from app.storage.opening import open_url
from app.storage.patience import Patience, waiting
from tests.durability.consistency import assert_consistent, database_of
from tests.generated_faces import face
from tests.servers import eventually

# It holds the lock as a checkpoint does, outside any transaction, and writes as soon as it has let go.
OTHER_PROCESS = """
import sys
from app.storage import facts
from app.storage.database import Database, sqlite_url
database = Database(sqlite_url(sys.argv[1]))
with database.exclusive():
    print(flush=True)
    sys.stdin.readline()
with database.write() as connection:
    facts.put(connection, "last writer", "the other process")
"""


@pytest.fixture
def database(tmp_path):
    with closing(open_url(sqlite_url(tmp_path / "facegate.db"), None)) as opened:
        yield opened


@pytest.fixture
def holder(database):
    command = [sys.executable, "-c", OTHER_PROCESS, database.sqlite_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def write(database):
    with database.write(durable=False) as connection:
        facts.put(connection, "last writer", "this process")


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_nobody_commits_or_checkpoints_beside_another_process_until_it_dies(database, holder):
    for act in (write, scrubbing.empty_log):
        with waiting(Patience(0.05, None, 1)), pytest.raises(Unavailable, match="busy"):
            act(database)
    holder.kill()
    write(database)
    assert scrubbing.empty_log(database)


def test_a_waiting_process_goes_before_the_holders_next_write(database, holder):
    with ThreadPoolExecutor() as pool:
        pool.submit(write, database)
        eventually(lambda: is_locked(database.sqlite_file.with_name("facegate.db-next")))
        holder.communicate(b"\n")
    with database.read() as connection:
        assert facts.get(connection, "last writer") == "the other process"


def test_compact_works_beside_busy_doors(own_server):
    server, done = own_server().start(), threading.Event()
    server.site().enrol("ann", face(0))

    def keep_identifying():
        site, photo = server.site(), face(0, 1)
        while not done.is_set():
            assert site.who(photo) == "ann"

    with database_of(server) as database, ThreadPoolExecutor() as pool:
        doors = [pool.submit(keep_identifying) for _ in range(2)]
        try:
            for _ in range(10):
                with database.write() as connection:
                    scrubbing.note_erasure(connection)
                assert scrubbing.scrub(database, even_if_large=True)
        finally:
            done.set()
        for door in doors:
            door.result()
    assert_consistent(server)
