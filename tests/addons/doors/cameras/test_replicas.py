"""Two servers on one Postgres database share a door."""

import json
import signal
from contextlib import ExitStack

import psycopg
import pytest

from tests.addons.doors.cameras.watched import BRISK, enrol, frames_of, watched_doors
from tests.brokers import Listener, Mosquitto
from tests.cameras import HttpCamera
from tests.postgres import Cluster
from tests.servers import Server, eventually, expect
from tests.shared_data import shared

GRANTED = None
SHORT_LEASE = {
    "app.services.work.duties.LEASE_SECONDS": 4,
    "app.services.work.duties.RENEW_SECONDS": 0.2,
    "app.services.work.duties.MARGIN_SECONDS": 0.5,
}


@pytest.fixture
def cluster():
    with Cluster() as own:  # the test stops it
        yield own


def test_one_replica_serves_a_door_at_a_time_and_none_without_the_database(cluster, tmp_path):
    broker = Mosquitto(tmp_path)
    settings = {"database_url": cluster.new_database(), "weights_dir": shared("weights"), "mqtt_url": broker.url}
    settings["constants"] = BRISK | SHORT_LEASE
    with (
        broker,
        Listener(broker) as listener,
        Server(tmp_path / "first", **settings) as first,
        watched_doors(first.site(cropped=False)) as new_door,
    ):
        door = new_door(HttpCamera())
        enrol(door.site, "ann", "bob", "cat")
        door.site.edit("ann", badge="007")
        door.await_status("online")

        def published():
            events = map(json.loads, listener.payloads(f"facegate/doors/{door.name}/event"))
            return [event["subject"] for event in events if event["type"] == "door.granted"]

        with Server(tmp_path / "second", **settings) as second, ExitStack() as cleaning:
            cleaning.callback(setattr, door, "site", door.site)
            door.site = second.site(cropped=False)
            assert door.visit(frames_of("ann")) == [("ann", GRANTED)]
            assert door.attempt(badge="007")["granted"], "the first answers a badge that the second took"
            door.await_openings(2)
            assert door.camera.viewers == 1
            expect(door.site.get(f"{door.path}/preview"), 200)
            door.camera.leave()
            eventually(lambda: door.camera.viewers == 1 and len(published()) >= 2)

            # Frozen is worse than dead: it wakes up in the middle of what it was doing.
            announced = listener.payloads("facegate/status").count("online")
            first.process.send_signal(signal.SIGSTOP)
            try:
                # The broker and the camera change hands apart, and nothing is published late.
                eventually(lambda: listener.payloads("facegate/status").count("online") > announced)
                assert door.visit(frames_of("bob")) == [("bob", GRANTED)]
            finally:
                first.process.send_signal(signal.SIGCONT)
            eventually(lambda: door.camera.viewers == 1)
            door.camera.play(frames_of("bob")[:10])
            door.await_openings(3)
            eventually(lambda: len(published()) >= 3)
            assert published() == ["ann", "ann", "bob"]
            eventually(lambda: listener.payloads("facegate/status")[-1] == "online")

            second.kill()
            with psycopg.connect(settings["database_url"]) as database:  # spares the wait for a second lease's end
                database.execute("UPDATE duties SET until = now()")
            door.site = first.site(cropped=False)
            # Not ann: if the first never noticed the handover, her approach has only been interrupted.
            assert door.visit(frames_of("cat")) == [("cat", GRANTED)]
            door.await_openings(4)

        cluster.stop()
        door.camera.play(frames_of("bob")[:8])
        door.camera.play([door.camera.still] * 25)  # he has gone before the database is back
        cluster.start()
        door.camera.linger(frames_of("stranger"))
        eventually(lambda: door.site.get("/readyz").is_success and door.site.get(door.path).is_success)
        eventually(lambda: (None, "unknown") in door.approaches(), pause=0.1)
        door.await_openings(4)
