"""Two real server processes on one real Postgres."""

import signal

import psutil
import psycopg
import pytest
from sqlalchemy import text

from tests.addons.doors.test_doors import Door
from tests.devices import Relay
from tests.durability.consistency import assert_consistent, database_of
from tests.generated_faces import face
from tests.servers import Server, eventually, expect


@pytest.fixture(scope="module")
def replicas(cluster, tmp_path_factory):
    """They start, and so migrate, at the same moment."""
    url = cluster.new_database(empty=True)
    servers = [Server(tmp_path_factory.mktemp("replica"), database_url=url).launch() for _ in range(2)]
    try:
        yield [server.await_ready() for server in servers]
    finally:
        for server in servers:
            server.stop()


@pytest.fixture
def pair(replicas):
    one = replicas[0].new_site()
    for person in range(3):
        one.enrol(f"p{person}", face(person, 0), face(person, 1))
    return one, replicas[1].site(one.gallery)


def test_starting_together_sets_up_once(replicas):
    assert [key["name"] for key in replicas[0].site().items("/v1/keys")].count("admin") == 1


def test_what_one_acknowledges_the_other_honours_at_once(pair):
    one, other = pair
    assert other.who(face(9, 1)) is None
    one.enrol("newcomer", face(9))
    assert other.who(face(9, 1)) == "newcomer"
    assert other.identify(face(9, 1)) | {"event_id": None} == one.identify(face(9, 1)) | {"event_id": None}

    one.edit("newcomer", active=False)
    assert other.identify(face(9, 1))["decision"] == "denied"
    expect(one.delete("/v1/subjects/newcomer"), 204)
    assert other.identify(face(9, 1))["decision"] == "unknown"

    door = other.with_key("identify")
    expect(one.delete(f"/v1/keys/{door.read('/v1/whoami')['id']}"), 204)
    expect(door.post("/v1/identify", content=face(0)), 401, "invalid_key")

    model = one.train(method="plsr", activate=False)
    assert other.identify(face(0, 5))["model"]["id"] is None
    expect(one.post(f"/v1/models/{model['id']}/activate"), 200)
    assert other.identify(face(0, 5))["model"]["id"] == model["id"]


def test_a_change_is_applied_without_reloading_the_gallery(pair):
    one, other = pair
    assert other.who(face(0, 5)) == "p0"
    with database_of(one.server) as database, database.write() as connection:
        # Behind the service's back, so only a reload could notice.
        connection.execute(text("UPDATE templates SET vector = NULL"))
    one.enrol("newcomer", face(9))
    expect(one.delete("/v1/subjects/p1"), 204)
    assert [other.who(face(person, 5)) for person in (0, 1, 9)] == ["p0", None, "newcomer"]


def test_each_job_runs_once(pair):
    one, other = pair
    jobs = [expect(site.post("/v1/train", json={"method": "template"}), 202) for site in (one, other)]
    assert [job["attempts"] for job in one.await_jobs()] == [1, 1]
    assert len(one.items("/v1/models")) == 2
    logs = one.server.log + other.server.log
    assert [logs.count(f'"Job started", "job_id": {job["id"]}}}') for job in jobs] == [1, 1]


def test_a_worker_takes_over_from_a_killed_replica(own_server, cluster):
    url = cluster.new_database()
    doomed = own_server(database_url=url, job_lease_seconds=1).launch()
    site = own_server(database_url=url, run_jobs=False).start().site()
    site.enrol("ann", face(0))
    doomed.await_ready()

    expect(site.post("/v1/train"), 202)
    eventually(psutil.Process(doomed.process.pid).children)
    doomed.kill()
    worker = own_server(database_url=url).launch("worker")
    [job] = site.await_jobs()
    assert (job["status"], job["attempts"], len(site.items("/v1/models"))) == ("succeeded", 2, 1)
    assert "Job started" in worker.log
    assert "Job started" not in site.server.log
    assert_consistent(site.server)
    worker.process.send_signal(signal.SIGINT)
    assert worker.process.wait(30) == 0


def test_without_postgres_nobody_is_matched_and_it_recovers_by_itself(pair, cluster):
    assert [site.who(face(0, 5)) for site in pair] == ["p0", "p0"]
    cluster.stop()
    try:
        for site in pair * 2:
            refused = site.post("/v1/identify", content=face(0, 5))
            expect(refused, 503, "database_unavailable")
            assert refused.headers["retry-after"]
            assert (site.get("/readyz").status_code, site.get("/healthz").status_code) == (503, 200)
    finally:
        cluster.start()
    assert [site.who(face(0, 5)) for site in pair] == ["p0", "p0"]
    assert pair[1].train(method="template")["active"]


def test_every_grant_that_fired_its_relay_outlives_a_crash_of_postgres(pair, cluster):
    site, _ = pair
    with Relay() as relay:
        door = Door(site, relay=relay.settings)
        site.enrol("ann", face(7), cropped=False)
        with database_of(site.server) as database, database.read() as connection:
            connection.execute(text("ALTER SYSTEM SET wal_writer_delay = '10s'"))  # or it would soon save them anyway
            connection.execute(text("SELECT pg_reload_conf()"))
        granted = [door.attempt(face(7, 1))["event_id"] for _ in range(3)]
        eventually(lambda: len(relay.openings) == 3)
    cluster.stop()
    cluster.start()
    for each in pair:
        eventually(lambda each=each: all(each.get("/readyz").is_success for _ in range(5)))
    assert [event["id"] for event in door.events(type="door.granted")] == granted


def test_a_read_only_postgres_is_unavailable_and_not_ready(own_server, cluster):
    def set_read_only(value):
        with psycopg.connect(url, autocommit=True, options="-c default_transaction_read_only=off") as connection:
            connection.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = {value}")
            if value == "on":  # as in a failover
                others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
                connection.execute(f"SELECT pg_terminate_backend(pid) {others}")

    site = own_server(database_url=(url := cluster.new_database())).start().site()
    site.enrol("ann", face(0))
    set_read_only("on")
    eventually(lambda: "read-only" in expect(site.get("/readyz"), 503)["detail"])
    for reply in (site.post("/v1/identify", content=face(0, 1)), site.post("/v1/subjects", json={"id": "bob"})):
        expect(reply, 503, "database_unavailable")
    set_read_only("off")
    eventually(lambda: site.post("/v1/identify", content=face(0, 1)).is_success and site.get("/readyz").is_success)
