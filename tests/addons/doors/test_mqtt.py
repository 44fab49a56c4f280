"""Door events and Home Assistant's discovery, on a real broker."""

import json
import signal
import threading
from datetime import timedelta

import pytest

from app.addons.doors.broker import Broker, broker_url
from app.clock import now
from tests.addons.doors.cameras.watched import BRISK
from tests.addons.doors.test_doors import Door
from tests.brokers import PASSWORD, Listener, Mosquitto, only_3_1_1
from tests.cameras import HttpCamera
from tests.generated_faces import face
from tests.servers import eventually, expect

EVENT_CONFIG = "homeassistant/event/office/default_dot_a/config"
CAMERA_CONFIG = "homeassistant/binary_sensor/office/default_dot_a/config"


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as running:
        yield running


def retained(broker):
    with Listener(broker) as latecomer:
        return {message.topic: message.payload.decode() for message in latecomer.messages if message.retain}


def test_home_assistant_finds_a_door_hears_its_events_and_loses_it(broker, own_server):
    server = own_server(constants=BRISK, mqtt_url=f"{broker.url}/office").start()
    site = server.site()
    site.enrol("ann", face(0), cropped=False)
    with Listener(broker) as home, HttpCamera() as camera:
        door = Door(site, ".a", camera={"url": camera.url}, relay={"kind": "mqtt", "topic": "lock", "payload": "open"})
        entity, sensor = home.await_json(EVENT_CONFIG), home.await_json(CAMERA_CONFIG)
        assert entity["device"] == sensor["device"]
        assert "availability_topic" not in entity, "its last event would fire again at each restart"
        assert entity["unique_id"] != sensor["unique_id"]
        eventually(lambda: retained(broker).get(sensor["state_topic"]) == sensor["payload_on"])

        assert door.attempt(face(0, 1))["granted"]
        assert door.reason(face(9)) == "unknown"
        eventually(lambda: len(home.payloads(entity["state_topic"])) >= 3 and home.payloads("lock"))
        _, granted, refused = events = [json.loads(each) for each in home.payloads(entity["state_topic"])]
        assert all(event["event_type"] in entity["event_types"] for event in events)
        assert (granted["event_type"], granted["subject"], granted["similarity"]) == ("door.granted", "ann", None)
        assert (refused["event_type"], refused["reason"]) == ("door.refused", "unknown")
        assert home.payloads("lock") == ["open"]
        assert set(retained(broker)) == {EVENT_CONFIG, CAMERA_CONFIG, sensor["state_topic"], "office/status"}

        sent = len(home.payloads(EVENT_CONFIG))
        home.publish("homeassistant/status", "online")
        eventually(lambda: len(home.payloads(EVENT_CONFIG)) > sent)

        camera.fault = "drop"
        eventually(lambda: home.payloads(sensor["state_topic"])[-1] == sensor["payload_off"])
        expect(site.delete(door.path), 204)
        eventually(lambda: retained(broker) == {sensor["availability_topic"]: "online"})

    # A new broker has lost everything, and then gets the message of a door that was deleted in the meantime.
    broker.stop()
    Door(site, ".a")
    eventually(lambda: "broker cannot be used" in server.log)
    broker.start()
    eventually(lambda: EVENT_CONFIG in retained(broker))
    with Listener(broker) as home:
        home.publish("homeassistant/event/office/gone/config", "{}", retain=True)
        eventually(lambda: home.payloads("homeassistant/event/office/gone/config") == ["{}", ""])

    server.kill()
    eventually(lambda: retained(broker)["office/status"] == "offline")
    assert PASSWORD not in server.log


def test_a_message_carries_its_expiry_and_is_not_left_waiting_for_a_frozen_broker(broker):
    with Listener(broker) as lock, Broker(broker_url(broker.url)) as connection:
        broker.process.send_signal(signal.SIGSTOP)
        threading.Timer(0.3, broker.process.send_signal, [signal.SIGCONT]).start()
        assert not connection.publish_once("lock", "late", now() + timedelta(seconds=0.2))
        assert connection.publish_once("lock", "in time", now() + timedelta(seconds=60))
        lock.catch_up()
    [message] = lock.messages
    assert (message.payload, 0 < message.properties.MessageExpiryInterval < 60) == (b"in time", True)


def test_a_broker_without_mqtt_5_is_used_too(broker):
    with Listener(broker) as lock, only_3_1_1(broker) as url, Broker(broker_url(url)) as connection:
        assert connection.publish_once("lock", "open", now() + timedelta(seconds=60))
        lock.catch_up()
    assert lock.payloads("lock") == ["open"]
