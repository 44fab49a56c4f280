import base64
import json
from datetime import datetime

from sqlalchemy import select
from standardwebhooks.webhooks import Webhook

from app.storage.tables import deliveries
from tests.api.test_events import messages
from tests.durability.consistency import database_of
from tests.generated_faces import face
from tests.receivers import Receiver
from tests.servers import eventually, expect


def subscribe(site, receiver, *types):
    hook = expect(site.post("/v1/webhooks", json={"url": receiver.url, "gallery": site.gallery, "types": types}), 201)
    return hook, f"/v1/webhooks/{hook['id']}"


def settled(site, path):
    """The delivery log, oldest first, once nothing is pending."""
    eventually(lambda: all(each["status"] != "pending" for each in site.items(f"{path}/deliveries")))
    return site.items(f"{path}/deliveries")[::-1]


def test_a_match_arrives_signed_with_badge_and_door(site):
    with Receiver() as receiver:
        hook, path = subscribe(site, receiver, "recognition.match")
        site.enrol("Zoë", face(0))
        site.edit("Zoë", badge="007")
        door = site.with_key("identify", name="north door")
        elsewhere = site.server.new_site()
        elsewhere.enrol("other", face(0))
        assert [elsewhere.who(face(0, 1)), door.who(face(1)), door.who(face(0, 1))] == ["other", None, "Zoë"]
        [delivery] = settled(site, path)

    [(headers, body)] = receiver.received
    message = Webhook(hook["secret"]).verify(body, headers)
    assert set(message) == {"type", "timestamp", "data"}
    assert [message["data"][field] for field in ("subject", "badge", "key_name")] == ["Zoë", "007", "north door"]
    assert (delivery["status"], delivery["message_id"]) == ("delivered", headers["webhook-id"])
    assert hook["secret"] not in site.get(path).text


def test_an_administrative_event_is_retried_under_one_id_and_loses_an_erased_identity(site):
    with Receiver(307, 200) as receiver:
        _, path = subscribe(site, receiver, "subject.enrolled")
        receiver.awake.clear()
        site.enrol("ann", face(0))
        eventually(lambda: receiver.received)
        expect(site.delete("/v1/subjects/ann"), 204)
        receiver.awake.set()
        [delivery] = settled(site, path)

    assert (delivery["status"], delivery["attempts"]) == ("delivered", 2), "a redirect is not followed"
    assert len({headers["webhook-id"] for headers, _ in receiver.received}) == 1
    assert [json.loads(body)["data"]["subject"] for _, body in receiver.received] == ["ann", None]


def test_a_hung_receiver_delays_nobody_and_gets_nothing_late(site):
    with Receiver() as hung, Receiver() as healthy:
        hung.awake.clear()
        (_, hung_path), (_, healthy_path) = (
            subscribe(site, hung, "recognition"),
            subscribe(site, healthy, "recognition"),
        )
        site.enrol("ann", face(0))
        start = {"Last-Event-ID": str(site.items("/v1/events")[0]["id"])}
        assert [site.who(face(0, 1)) for _ in range(4)] == ["ann"] * 4
        assert [each["status"] for each in settled(site, healthy_path)] == ["delivered"] * 4
        log = settled(site, hung_path)

    assert {each["status"] for each in log} == {"expired"}
    assert len(hung.received) == sum(each["attempts"] for each in log) < 4
    with site.stream("GET", "/v1/events/stream", headers=start) as resumed:
        replayed = next(messages(resumed))
    assert (replayed["event"], replayed["data"]["expired"]) == ("expired", True)


def test_gone_turns_a_webhook_off(site):
    with Receiver(410, 200) as receiver:
        _, path = subscribe(site, receiver, "subject")
        site.enrol("ann", face(0))
        assert [each["status"] for each in settled(site, path)] == ["dropped"]
        assert not site.read(path)["enabled"]
        assert (site.read(path)["disabled_reason"], site.read(path)["last_failure"]["outcome"]) == ("gone", "HTTP 410")
        site.enrol("unheard", face(1))

        expect(site.patch(path, json={"enabled": True}), 200)
        site.enrol("heard", face(2))
        assert [each["status"] for each in settled(site, path)] == ["dropped", "delivered"]
        assert site.read(path)["disabled_reason"] is site.read(path)["last_failure"] is None
        expect(site.delete(path), 204)
        expect(site.get(path), 404, "webhook_not_found")


def test_retry_after_holds_back_the_message_and_pauses_the_webhook(site):
    with Receiver(429, 200) as busy, Receiver() as healthy:
        busy.headers["retry-after"] = "600"
        (_, path), (_, healthy_path) = subscribe(site, busy, "subject"), subscribe(site, healthy, "subject")
        site.enrol("first", face(0))
        failure = eventually(lambda: site.read(path)["last_failure"])
        with database_of(site.server) as database, database.read() as connection:
            [delivery] = site.items(f"{path}/deliveries")
            due_at = connection.scalar(select(deliveries.c.due_at).filter_by(id=delivery["id"]))
        assert 600 <= (due_at - datetime.fromisoformat(failure["time"])).total_seconds() <= 750
        for person in (1, 2):
            site.enrol(f"p{person}", face(person))
            settled(site, healthy_path)
        assert len(busy.received) == 1

        expect(site.patch(path, json={"enabled": True}), 200)
        eventually(lambda: len(busy.received) == 3)
        expect(site.delete(path), 204)
    assert [json.loads(body)["data"]["subject"] for _, body in busy.received] == ["first", "p1", "p2"]


def test_a_bad_address_is_refused(site):
    # In a gallery where nothing happens, so that nothing would be sent even if it were accepted.
    quiet = {"gallery": site.gallery, "types": ["recognition.denied"]}
    expect(site.post("/v1/webhooks", json=quiet | {"url": "http://169.254.0.1/"}), 422, "forbidden_address")
    expect(site.post("/v1/webhooks", json=quiet | {"url": "ftp://127.0.0.1/"}), 422, "invalid_url")
    with Receiver() as receiver:
        _, path = subscribe(site, receiver, "recognition.denied")
        expect(site.patch(path, json={"url": "http://[fe80::1]/"}), 422, "forbidden_address")
        expect(site.patch(path, json={"types": ["match"]}), 422, "invalid_request")


def test_a_secret_in_an_address_is_used_but_never_shown(site):
    with Receiver() as receiver:
        url = receiver.url.replace("//", "//relay:hunter2@") + "?door=1&token=hunter3"
        shown = receiver.url.replace("//", "//relay:***@") + "?door=1&token=***"
        hook = expect(site.post("/v1/webhooks", json={"url": url, "types": ["subject"]}), 201)
        path = f"/v1/webhooks/{hook['id']}"
        assert hook["url"] == expect(site.patch(path, json={"url": shown}), 200)["url"] == shown
        assert "hunter" not in site.get("/v1/webhooks").text
        expect(site.patch(path, json={"url": shown.replace("/hook", "/other")}), 422, "invalid_url")
        site.enrol("ann", face(0))
        [(headers, _)] = eventually(lambda: receiver.received)
    assert headers["Authorization"] == "Basic " + base64.b64encode(b"relay:hunter2").decode()
