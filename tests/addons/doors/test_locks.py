import socket
import ssl
import threading
from datetime import timedelta

import pytest
from pydantic import TypeAdapter

from app.addons.doors import locks, relays
from app.addons.doors.broker import broker_url
from app.clock import now
from app.errors import FacegateError
from app.services.common import outgoing
from tests.brokers import Listener, Mosquitto
from tests.cameras import write_certificate
from tests.devices import PASSWORD, USER, Relay
from tests.postgres import free_port
from tests.servers import PATIENCE_SECONDS, eventually

MQTT_RELAY = {"kind": "mqtt", "topic": "lobby/lock", "payload": "öffnen"}


def fire(settings, seconds=PATIENCE_SECONDS, mqtt_url=None):
    relay = TypeAdapter(relays.Relay).validate_python(settings)
    try:
        return locks.fire(relay, now() + timedelta(seconds=seconds), mqtt_url and broker_url(mqtt_url))
    except outgoing.Failure as failure:
        return failure.cause


def await_relay_threads():
    eventually(lambda: all(thread.name != "Relay" for thread in threading.enumerate()))


@pytest.mark.parametrize("auth", [None, "Basic", "MD5", "SHA-256"])
def test_a_request_arrives_once_with_the_password_that_the_device_asks_for(auth):
    with Relay(auth) as relay:
        assert fire(relay.settings | {"method": "PUT", "headers": {"X-Door": "1"}, "body": "<öffnen/>"}) is None
    [opening] = relay.openings
    assert (opening.method, opening.path, opening.body.decode()) == ("PUT", "/open", "<öffnen/>")
    assert opening.headers["x-door"] == "1"
    assert ("authorization" in opening.headers) == bool(auth)


def test_the_password_may_be_in_the_address():
    with Relay() as relay:
        relay.password = "p@ss/w#rd"
        assert fire({"kind": "http", "url": relay.url.replace("//", f"//{USER}:p%40ss%2Fw%23rd@")}) is None
    assert len(relay.openings) == 1


@pytest.mark.parametrize(
    ("settings", "path"),
    [
        ({"kind": "shelly"}, "/rpc/Switch.Set?id=0&on=true&toggle_after=3"),
        ({"kind": "shelly", "switch": 1, "seconds": 0.5}, "/rpc/Switch.Set?id=1&on=true&toggle_after=0.5"),
        ({"kind": "2n", "username": USER}, "/api/switch/ctrl?switch=1&action=trigger"),
        ({"kind": "axis", "username": USER}, "/axis-cgi/io/port.cgi?action=2%3A%2F300%5C"),
    ],
)
def test_presets_send_what_their_makers_document(settings, path):
    with Relay() as relay:
        assert fire(settings | {"url": relay.url, "password": PASSWORD}) is None
    assert [(opening.method, opening.path) for opening in relay.openings] == [("GET", path)]


@pytest.mark.parametrize(
    ("body", "cause"), [(b'{"success": false, "error": {"code": 14}}', "refused"), (b"<html>", "bad_answer")]
)
def test_a_2n_reports_failure_in_its_body(body, cause):
    with Relay(None, body=body) as relay:
        assert fire({"kind": "2n", "url": relay.url}) == cause


@pytest.mark.parametrize(
    ("body", "cause"), [(b"", None), (b"# Error: Invalid port", "refused"), (b"# Request failed: No action", "refused")]
)
def test_an_axis_reports_failure_in_its_body(body, cause):
    with Relay(None, body=body) as relay:
        assert fire({"kind": "axis", "url": relay.url}) == cause


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [({"status": 500}, "http_500"), ({"status": 307}, "http_307"), ({"manner": "hang up"}, "bad_answer")],
)
def test_a_failure_is_not_retried_and_a_redirect_is_not_followed(behaviour, cause):
    with Relay(**behaviour) as relay:
        assert fire(relay.settings) == cause
    assert len(relay.openings) == 1


def test_a_wrong_password_is_tried_once():
    with Relay() as relay:
        assert fire(relay.settings | {"password": "wrong"}) == "wrong_password"
    assert (relay.requests, relay.openings) == (2, [])


def test_an_unknown_digest_algorithm_is_a_failure():
    with Relay("MD4") as relay:
        assert fire(relay.settings) == "bad_answer"


def test_a_device_that_does_not_listen_is_unreachable():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        assert fire({"kind": "http", "url": f"http://127.0.0.1:{silent.getsockname()[1]}"}) == "unreachable"


@pytest.mark.parametrize("manner", ["hang", "drip"])
def test_a_device_that_never_finishes_is_given_up(manner):
    with Relay(manner=manner) as relay:
        assert fire(relay.settings, seconds=0.5) in ("no_answer", "too_late")
        await_relay_threads()
        assert len(relay.openings) <= 1


def test_nothing_is_sent_after_the_deadline():
    with Relay() as relay:
        assert fire(relay.settings, seconds=0) == "too_late"
        assert relay.requests == 0

        given_up = threading.Event()
        relay.before_challenge = given_up.wait
        assert fire(relay.settings, seconds=0.3)
        given_up.set()
        await_relay_threads()
    assert relay.openings == []


def test_a_slow_name_lookup_neither_blocks_nor_fires_late(monkeypatch):
    given_up, look_up = threading.Event(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **more: given_up.wait() and look_up(*args, **more))
    with Relay(None) as relay:
        assert fire(relay.settings, seconds=0.2)
        given_up.set()
        await_relay_threads()
    assert relay.requests == 0


def test_the_address_is_checked_again_when_the_relay_fires(monkeypatch):
    monkeypatch.setattr("app.services.common.outgoing._is_forbidden", lambda _address: True)
    with Relay() as relay:
        assert fire(relay.settings) == "forbidden_address"
    assert relay.requests == 0


def test_an_mqtt_message_is_sent_once_and_not_retained(tmp_path):
    with Mosquitto(tmp_path) as broker, Listener(broker) as lock:
        assert fire(MQTT_RELAY, mqtt_url=broker.url.replace("secret", "wrong")) == "wrong_password"
        assert fire(MQTT_RELAY, mqtt_url=broker.url) is None
        eventually(lambda: lock.messages)
        lock.catch_up()
        assert lock.payloads("lobby/lock") == ["öffnen"]
        with Listener(broker) as latecomer:
            assert latecomer.messages == []
        broker.stop()
        assert fire(MQTT_RELAY, mqtt_url=broker.url) == "unreachable"
    assert fire(MQTT_RELAY) == "no_broker"


def test_a_broker_with_tls_needs_a_trusted_certificate(tmp_path, monkeypatch):
    broker, certificate, port = Mosquitto(tmp_path), write_certificate(tmp_path), free_port()
    broker.extra = f"listener {port} 127.0.0.1\ncertfile server.crt\nkeyfile server.key\n"
    url = broker.url.replace("mqtt", "mqtts").replace(f":{broker.port}", f":{port}")
    with broker, Listener(broker) as lock:
        assert fire(MQTT_RELAY, mqtt_url=url) == "untrusted_certificate"
        monkeypatch.setattr(outgoing, "tls_context", lambda: ssl.create_default_context(cafile=certificate))
        assert fire(MQTT_RELAY, mqtt_url=url) is None
        assert eventually(lambda: lock.payloads("lobby/lock")) == ["öffnen"]


def test_a_bad_broker_address_is_refused_without_quoting_it():
    with pytest.raises(FacegateError, match="FACEGATE_MQTT_URL must look like mqtt://") as refusal:
        broker_url("tcp://user:hush@127.0.0.1")
    assert "hush" not in refusal.value.detail
