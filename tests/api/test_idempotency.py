from concurrent.futures import ThreadPoolExecutor

from tests.api.test_doors import Door
from tests.api.test_erasure import stored_bytes
from tests.devices import Relay
from tests.generated_faces import face
from tests.servers import eventually, expect


def once(token):
    return {"Idempotency-Key": token}


def test_a_retry_gets_the_first_answer_and_has_no_second_effect(site):
    new = {"name": "north door", "role": "identify", "gallery": site.gallery}
    first, again = (site.post("/v1/keys", json=new, headers=once(site.gallery)) for _ in range(2))
    assert (again.status_code, again.json(), again.headers["idempotent-replayed"]) == (201, first.json(), "true")
    assert len(site.items("/v1/events", type="key.created")) == 1
    assert first.json()["key"].encode() not in stored_bytes(site.server)
    other_body = site.post("/v1/keys", json=new | {"role": "admin"}, headers=once(site.gallery))
    expect(other_body, 422, "idempotency_key_reused")
    other_key = site.with_key("admin").post("/v1/keys", json=new, headers=once(site.gallery))
    assert expect(other_key, 201)["key"] != first.json()["key"]


def test_a_refusal_is_not_remembered(site):
    options = {"params": {"subject": "ann", "create": False}, "content": face(0), "headers": once(site.gallery)}
    expect(site.post("/v1/enroll", **options), 404)
    expect(site.post("/v1/subjects", json={"id": "ann"}), 201)
    expect(site.post("/v1/enroll", **options), 201)


def test_erasure_reaches_a_remembered_answer(site):
    ann, bob = (f"{name} of {site.gallery}" for name in ("ann", "bob"))
    site.enrol(ann, face(0))
    site.enrol(bob, face(1))

    def identify(person):
        return site.post("/v1/identify", files={"photo": face(person, 1)}, headers=once(f"{site.gallery}-{person}"))

    answers = [expect(identify(person), 200) for person in range(2)]
    assert [site.read(f"/v1/events/{each['event_id']}")["subject"] for each in answers] == [ann, bob]
    expect(site.delete(f"/v1/subjects/{ann}"), 204)
    expect(identify(0), 409, "answer_not_kept")
    assert expect(identify(1), 200) == answers[1]
    assert len(site.items("/v1/events", type="recognition")) == 2


def test_retries_that_race_on_two_replicas_open_a_door_once(own_server, postgres):
    url = postgres.new_database()
    sites = [server.await_ready().site() for server in [own_server(database_url=url).launch() for _ in range(2)]]
    sites[0].enrol("ann", face(0))
    with Relay() as relay, ThreadPoolExecutor(4) as clients:
        door = Door(sites[0], relay=relay.settings)

        def attempt(site):
            return site.post(f"{door.path}/attempts", files={"photo": face(0, 1)}, headers=once("visit-1"))

        replies = list(clients.map(attempt, sites * 2))
        eventually(lambda: relay.openings)
        answers = [reply.json() for reply in [*replies, *map(attempt, sites)] if reply.status_code != 409]
    assert (answers[0]["granted"], answers) == (True, [answers[0]] * len(answers))
    assert (len(relay.openings), len(door.events(type="door.granted"))) == (1, 1)
