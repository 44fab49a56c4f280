import base64
import json
import threading
import time
from datetime import datetime, timedelta

import pytest
from sqlalchemy import select, update
from standardwebhooks.webhooks import Webhook

from app.clock import now
from app.errors import Invalid
from app.services.activity.delivery import Dispatcher
from app.services.activity.webhooks import NewWebhook, WebhookChange
from app.services.common.callers import SERVICE
from app.services.state.standby import set_standby
from app.storage.tables import deliveries, events
from tests.api.test_events import messages
from tests.durability.consistency import database_of
from tests.generated_faces import face
from tests.in_process import machines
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


def test_an_administrative_event_is_retried_under_one_id_and_loses_an_erased_identity(sqlite_server):
    site = sqlite_server.new_site()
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


def test_a_hung_receiver_delays_nobody_and_gets_nothing_late(sqlite_server):
    site = sqlite_server.new_site()
    site.enrol("ann", face(0))
    start = {"Last-Event-ID": str(site.items("/v1/events")[0]["id"])}
    with Receiver(500) as hung, Receiver() as healthy, database_of(site.server) as database:
        hung.awake.clear()
        (hook, hung_path), (_, healthy_path) = (subscribe(site, each, "recognition") for each in (hung, healthy))
        assert [site.who(face(0, 1)) for _ in range(3)] == ["ann"] * 3
        delivered = settled(site, healthy_path)
        assert [each["status"] for each in delivered] == ["delivered"] * 3
        expires_at, asked_at = (datetime.fromisoformat(delivered[0][name]) for name in ("expires_at", "event_time"))
        assert expires_at - asked_at == timedelta(seconds=5)

        eventually(lambda: hung.received)
        with database.write() as connection:  # as if those five seconds had passed
            connection.execute(update(deliveries).filter_by(webhook_id=hook["id"]).values(expires_at=asked_at))
            connection.execute(update(events).filter_by(gallery=site.gallery).values(time=now() - timedelta(seconds=5)))
        hung.awake.set()
        log = settled(site, hung_path)

    assert {each["status"] for each in log} == {"expired"}
    assert len(hung.received) == sum(each["attempts"] for each in log) < 3
    with site.stream("GET", "/v1/events/stream", headers=start, params={"type": "recognition"}) as resumed:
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
        paused = site.read(path)
        assert paused["pending"] == 3
        assert (datetime.fromisoformat(paused["paused_until"]) - datetime.fromisoformat(failure["time"])).seconds == 600

        expect(site.patch(path, json={"enabled": True}), 200)
        eventually(lambda: len(busy.received) == 3)
        expect(site.delete(path), 204)
    assert [json.loads(body)["data"]["subject"] for _, body in busy.received] == ["first", "p1", "p2"]


def test_a_forbidden_address_is_refused_when_it_is_set_and_when_it_is_used(tmp_path, monkeypatch):
    with machines(tmp_path, lambda: None) as make, Receiver() as receiver:
        machine = make()
        hook = machine.webhooks.create(SERVICE, NewWebhook(url=receiver.url))
        monkeypatch.setattr("app.services.common.outgoing._is_forbidden", lambda _address: True)
        for url, code in ((f"{receiver.url}/2", "forbidden_address"), ("ftp://127.0.0.1/", "invalid_url")):
            with pytest.raises(Invalid) as creating:
                machine.webhooks.create(SERVICE, NewWebhook(url=url))
            with pytest.raises(Invalid) as editing:
                machine.webhooks.update(SERVICE, hook.id, WebhookChange(url=url))
            assert creating.value.code == editing.value.code == code

        machine.webhooks.send_test(SERVICE, hook.id)
        Dispatcher(machine.database, threading.Event(), lambda: None).dispatch()
        assert eventually(lambda: machine.webhooks.get(SERVICE, hook.id).last_failure).outcome == "forbidden_address"
    assert receiver.received == []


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


def test_only_a_webhook_that_asks_for_it_hears_every_gallery_s_matches(site):
    def create(**fields):
        return expect(unscoped.post("/v1/webhooks", json={"url": receiver.url} | fields), 201)

    unscoped = site.server.site()
    unscoped.params = {}
    with Receiver() as receiver:
        hooks = [create(), create(types=["recognition"]), create(types=["recognition.match"], gallery=None)]
        hooks += [create(types=["recognition.match"], gallery=site.gallery), create(types=["encryption"])]
        assert [each["gallery"] for each in hooks] == ["default", "default", None, site.gallery, None]

        path, matches = f"/v1/webhooks/{hooks[-1]['id']}", {"types": ["recognition.match"]}
        expect(unscoped.patch(path, json=matches), 422, "invalid_request")
        expect(unscoped.patch(path, json=matches | {"gallery": None}), 200)
        for each in hooks:
            expect(unscoped.delete(f"/v1/webhooks/{each['id']}"), 204)


def test_editing_refuses_what_creating_refuses(site):
    expect(site.post("/v1/doors", json={"name": site.gallery, "liveness": "off", "rules": []}), 201)
    with Receiver() as receiver:
        new = {"url": receiver.url, "door": site.gallery, "types": ["door.granted"]}
        path = f"/v1/webhooks/{expect(site.post('/v1/webhooks', json=new), 201)['id']}"
        for wrong in ({"types": ["recognition.match"]}, {"types": ["match"]}, {"url": ""}, {"url": "hook"}):
            assert expect(site.patch(path, json=wrong), 422) == expect(site.post("/v1/webhooks", json=new | wrong), 422)


def test_a_test_message_names_nobody_and_reaches_only_its_webhook(site):
    with Receiver() as receiver, Receiver() as bystander:
        (hook, path), (_, other) = subscribe(site, receiver, "recognition.match"), subscribe(site, bystander)
        queued = expect(site.post(f"{path}/test"), 202)
        assert [(each["id"], each["status"]) for each in settled(site, path)] == [(queued["id"], "delivered")]
        assert site.items(f"{other}/deliveries") == []
        expect(site.delete(other), 204)
        expect(site.patch(path, json={"enabled": False}), 200)
        expect(site.post(f"{path}/test"), 409, "webhook_disabled")
    [(headers, body)] = receiver.received
    message = Webhook(hook["secret"]).verify(body, headers)
    assert message["type"] == "webhook.test"
    assert {message["data"][name] for name in ("subject", "badge", "decision", "door")} == {None}


def test_a_message_is_sent_again_unless_it_is_a_decision(site):
    with Receiver() as receiver:
        _, path = subscribe(site, receiver, "subject", "recognition")
        site.enrol("ann", face(0))
        site.identify(face(0, 1))
        enrolled, match = settled(site, path)
        assert (enrolled["may_retry"], match["may_retry"]) == (True, False)
        expect(site.post(f"{path}/deliveries/{match['id']}/retry"), 409, "delivery_stale")
        expect(site.post(f"{path}/deliveries/{enrolled['id']}/retry"), 202)
        assert settled(site, path)[-1]["status"] == "delivered"
    assert [headers["webhook-id"] for headers, _ in receiver.received].count(enrolled["message_id"]) == 2


def test_on_standby_messages_wait_and_turning_off_counts_what_it_drops(own_server):
    site = own_server().start().site()
    with Receiver() as receiver, database_of(site.server) as database:
        (_, path), (_, other) = subscribe(site, receiver, "subject"), subscribe(site, receiver, "subject")
        with database.write() as connection:
            set_standby(connection, True)
        for name in ("ann", "bob"):
            expect(site.post("/v1/subjects", json={"id": name}), 201)
        expect(site.post(f"{path}/test"), 409, "standby")
        time.sleep(0.3)  # three rounds of the dispatcher
        assert (receiver.received, site.read(path)["pending"]) == ([], 2)
        assert expect(site.patch(other, json={"enabled": False}), 200)["dropped"] == 2
        with database.write() as connection:
            set_standby(connection, False)
        assert [each["status"] for each in settled(site, path)] == ["delivered"] * 2


def test_a_stale_page_changes_and_deletes_nothing(site):
    with Receiver() as receiver:
        hook, path = subscribe(site, receiver, "model")
        assert site.get(path).headers["etag"] == hook["etag"]
        stale = {"If-Match": hook["etag"]}
        current = site.patch(path, json={"enabled": False}, headers=stale).headers["etag"]
        expect(site.patch(path, json={"enabled": True}, headers=stale), 412, "record_changed")
        expect(site.delete(path, headers=stale), 412, "record_changed")
        expect(site.patch(path, json={"types": ["job"]}, headers={"If-Match": ""}), 412, "record_changed")
        for fitting in ("*", f"W/{current}", f'"other", {current}', current.strip('"')):
            assert not expect(site.patch(path, json={"enabled": False}, headers={"If-Match": fitting}), 200)["enabled"]
        expect(site.delete(path, headers={"If-Match": current}), 204)
