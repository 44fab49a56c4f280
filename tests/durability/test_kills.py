"""SIGKILL at random moments. FACEGATE_TEST_KILLS sets how many on each database; run with -s for the counts."""

import os
import random
import sqlite3
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count, cycle, islice

import httpx
import psutil
from sqlalchemy import inspect, text

from app.storage.tables import metadata
from tests.durability.consistency import assert_consistent, database_of
from tests.generated_faces import face
from tests.servers import eventually, expect

KILLS = int(os.environ.get("FACEGATE_TEST_KILLS", 4))
PHOTOS = 3


class Ledger:
    """What the service has acknowledged. The one request that was cut off may have gone either way."""

    def __init__(self):
        self.enrolled, self.erased, self.jobs, self.cut_off = set(), set(), [], None
        self._numbers = count()

    def enrol(self, site):
        self.cut_off = person = next(self._numbers)
        site.enrol(f"p{person}", *(face(person % 40, photo) for photo in range(PHOTOS)), force=True)
        self.enrolled.add(person)
        self.cut_off = None

    def erase(self, site):
        while len(self.enrolled) < 4:
            self.enrol(site)
        self.cut_off = person = min(self.enrolled)
        self.enrolled.remove(person)
        expect(site.delete(f"/v1/subjects/p{person}"), 204)
        self.erased.add(person)
        self.cut_off = None

    def train(self, site):
        self.jobs.append(expect(site.post("/v1/train", json={"method": "kplsr", "features": "pixels"}), 202)["id"])

    def assert_honoured(self, site):
        statuses = {job["id"]: job["status"] for job in site.await_jobs()}
        assert [statuses[job_id] for job_id in self.jobs] == ["succeeded"] * len(self.jobs)
        found = {int(each["id"][1:]): each["photos"] for each in site.items("/v1/subjects")}
        assert set(found) - {self.cut_off} == self.enrolled
        assert set(found.values()) == {PHOTOS}
        self.enrolled, self.cut_off = set(found), None
        for person in sorted(found)[-3:]:
            assert site.verify(face(person % 40, 9), subject=f"p{person}")["decision"] == "match"
        assert_consistent(site.server)


def kill_while(act, server, rng):
    killer = threading.Timer(rng.uniform(0.05, 0.6), server.kill)
    killer.start()
    site = server.site()
    with suppress(httpx.TransportError):
        while True:
            act(site)
    killer.join()
    server.start()


def kill_in_training(ledger, server, rng):
    """The server, or only the job's own process, some time after the job has reported a first step."""
    ledger.train(site := server.site())
    eventually(lambda: (job := site.read(f"/v1/jobs/{ledger.jobs[-1]}"))["message"] or job["finished_at"])
    time.sleep(rng.uniform(0, 0.15))
    children = psutil.Process(server.process.pid).children()
    if rng.random() < 0.5:
        server.kill()
        eventually(lambda: not any(map(is_running, children)))
        server.start()
    else:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def is_migrating(connection):
    """The migration is the first to take the database's lock."""
    if connection.dialect.name == "postgresql":
        here = "SELECT oid FROM pg_database WHERE datname = current_database()"
        locks = f"SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND database = ({here})"
        return connection.scalar(text(locks))
    try:
        connection.connection.executescript("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE; ROLLBACK")
    except sqlite3.OperationalError:
        return True
    return False


def kill_in_migration(server, rng):
    """Returns whether the schema had been committed."""
    with database_of(server) as database:
        with database.read() as connection:
            server.launch()
            eventually(lambda: is_migrating(connection), pause=0.001)
            time.sleep(rng.uniform(0, 0.05 if database.sqlite_file else 0.2))
            server.kill()
        with database.snapshot() as connection:
            tables = set(inspect(connection).get_table_names())
    assert tables in (set(), {"alembic_version", *metadata.tables})
    server.start().site().enrol("first", face(0))
    assert_consistent(server)
    server.stop()
    return bool(tables)


def test_no_acknowledged_write_is_lost_and_nothing_is_half_written(own_server, new_database):
    server = own_server(database_url=(url := new_database()), job_lease_seconds=1).start()
    rng, ledger, tally = random.Random(bool(url)), Ledger(), Counter()  # one seed kills a server in training, one a job
    for _ in range(4):
        ledger.enrol(server.site())

    for phase in islice(cycle(["enrolment", "training", "erasure", "migration"]), KILLS):
        tally[phase] += 1
        if phase == "migration":
            new = own_server(database_url=new_database(empty=True), empty=True)
            tally["before the schema's commit"] += not kill_in_migration(new, rng)
            continue
        if phase == "training":
            kill_in_training(ledger, server, rng)
        else:
            kill_while(ledger.enrol if phase == "enrolment" else ledger.erase, server, rng)
        ledger.assert_honoured(server.site())

    tally["jobs run again"] = sum(job["attempts"] > 1 for job in server.site().items("/v1/jobs"))
    print(dict(tally), f"{len(ledger.enrolled | ledger.erased)} enrolments, {len(ledger.erased)} erasures")
