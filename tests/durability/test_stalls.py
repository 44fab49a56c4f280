"""A database that is locked or frozen gives 503, and what is not locked goes on."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from app.storage.patience import Patience
from tests.addons.doors.test_doors import Door
from tests.api.test_idempotency import once
from tests.devices import Relay
from tests.durability.consistency import assert_consistent
from tests.generated_faces import face
from tests.servers import Server, eventually, expect

WAITING = "SELECT count(*) FROM pg_locks WHERE NOT granted"
# The commit of a grant stalls until its client gives up, and then takes effect.
STALL_GRANTS = """
    CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_sleep(30); RETURN NULL; EXCEPTION WHEN query_canceled THEN RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON events INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.type = 'door.granted') EXECUTE FUNCTION stall()
"""


@pytest.fixture(scope="module")
def server(cluster, tmp_path_factory):
    sooner = {
        "app.api.guard.DOOR": Patience(7, 2.5, 15),
        "app.api.guard.ADMINISTRATION": Patience(2, None, 60),
        "app.api.idempotency.WAIT_SECONDS": 0.2,
    }
    folder, url = tmp_path_factory.mktemp("stalls"), cluster.new_database()
    with Server(folder, constants=sooner, database_url=url, concurrency=1) as running:
        yield running


def test_enrolments_that_wait_for_a_frozen_replica_delay_no_door(site):
    def enrol(person):
        return site.post(
            "/v1/enroll", content=face(person), params={"subject": f"p{person}"}, headers=once(f"p{person}")
        )

    site.enrol("ann", face(0))
    with psycopg.connect(site.server.settings["database_url"]) as frozen, ThreadPoolExecutor() as pool:
        frozen.execute("SELECT 1 FROM galleries WHERE name = %s FOR NO KEY UPDATE", [site.gallery])
        enrolments = [pool.submit(enrol, person) for person in (1, 2)]
        eventually(lambda: frozen.execute(WAITING).fetchone() == (2,))
        assert site.who(face(0, 1)) == "ann"
        assert not any(each.done() for each in enrolments), "the door was answered first"
        for enrolment in enrolments:
            assert expect(enrolment.result(), 503)["code"].startswith("database_")
        eventually(lambda: frozen.execute(WAITING).fetchone() == (0,))

    assert [each["id"] for each in site.items("/v1/subjects")] == ["ann"], "a refused write does not land later"
    assert expect(enrol(1), 201)["created"], "and it can be sent again"
    assert_consistent(site.server)


def test_a_frozen_postgres_is_answered_before_it_thaws(site, cluster):
    site.enrol("ann", face(0))
    with psycopg.connect(site.server.settings["database_url"]) as other, ThreadPoolExecutor() as pool:
        other.execute("LOCK events IN SHARE MODE")
        under_way = pool.submit(site.post, "/v1/identify", content=face(0, 1))
        eventually(lambda: other.execute(WAITING).fetchone() == (1,))
        with cluster.frozen():
            later = [pool.submit(site.post, "/v1/identify", content=face(0, 1)), pool.submit(site.get, "/readyz")]
            for request in (under_way, *later):
                expect(request.result(), 503, "database_unavailable")
            expect(site.get("/healthz"), 200)

    assert site.who(face(0, 1)) == "ann"
    assert len(site.items("/v1/events", type="recognition")) == 1


def test_a_commit_that_is_not_confirmed_opens_nothing_and_is_not_repeated(site):
    site.enrol("ann", face(0))
    with Relay() as relay, psycopg.connect(site.server.settings["database_url"], autocommit=True) as other:
        door = Door(site, relay=relay.settings)

        def attempt(visit):
            return site.post(f"{door.path}/attempts", files={"photo": face(0, 1)}, headers=once(visit))

        other.execute(STALL_GRANTS)
        assert "may still take effect" in expect(attempt("first"), 503, "database_unavailable")["detail"]
        other.execute("DROP FUNCTION stall CASCADE")
        expect(attempt("first"), 409, "request_in_progress")
        assert (len(door.events(type="door.granted")), relay.openings) == (1, [])

        assert expect(attempt("second"), 200)["granted"]
        assert len(eventually(lambda: relay.openings)) == 1


def test_many_slow_requests_stay_within_the_connection_limit(site):
    connections = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    with psycopg.connect(site.server.settings["database_url"]) as other, ThreadPoolExecutor(40) as pool:
        other.execute("LOCK models")
        requests = [pool.submit(site.get, "/v1/models") for _ in range(30)]
        eventually(lambda: any(each.done() for each in requests))
        other.execute("SELECT pg_stat_clear_snapshot()")
        assert 10 < other.execute(connections).fetchone()[0] <= 24
        other.rollback()
        assert {each.result().status_code for each in requests} == {200, 503}
