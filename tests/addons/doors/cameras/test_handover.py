"""What a camera's watch learns from other processes, through the database."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from app.addons.doors.cameras.badges import show_badge, waiting_requests
from app.addons.doors.cameras.health import record_health
from app.addons.doors.cameras.reader import Health
from app.addons.doors.container import DoorServices
from app.addons.doors.outcome import Attempt
from app.addons.doors.settings import DoorChange, NewDoor
from app.clock import now
from app.errors import Unavailable
from app.services.common.callers import SERVICE
from app.services.people.subjects import NewSubject
from tests.cameras import HttpCamera
from tests.devices import PASSWORD
from tests.in_process import machines
from tests.servers import eventually


def test_a_refused_password_stays_paused_after_a_restart_but_a_corrected_one_is_tried(tmp_path):
    with machines(tmp_path, lambda: None) as make, HttpCamera() as camera:
        parts, paused = make().part(DoorServices), Health("wrong_password", retry_at=now() + timedelta(hours=1))
        wrong = {"url": camera.url.replace(PASSWORD, "wrong")}
        parts.doors.create(SERVICE, NewDoor(name="lobby", rules=[], liveness="off", camera=wrong))
        door = parts.doors.find(SERVICE, "lobby")
        record_health(parts.database, door, paused)
        try:
            parts.follow()
            with pytest.raises(Unavailable, match="password"):
                parts.watches.preview(door)
            assert camera.requests == 0

            parts.doors.update(SERVICE, "lobby", DoorChange(camera={"url": camera.url}))
            record_health(parts.database, door, paused)  # as the old watch may, before it is replaced
            parts.follow()
            assert parts.watches.preview(parts.doors.find(SERVICE, "lobby")).startswith(b"\xff\xd8")
        finally:
            parts.watches.hand_back()


def test_an_operators_badge_reaches_the_watch_under_their_name_and_no_key(tmp_path):
    with machines(tmp_path, lambda: None) as make, HttpCamera() as camera, ThreadPoolExecutor(1) as pool:
        parts = (machine := make()).part(DoorServices)
        rules = [{"group": "everyone", "require": ["face", "badge"]}]
        parts.doors.create(SERVICE, NewDoor(name="lobby", rules=rules, liveness="off", camera={"url": camera.url}))
        machine.subjects.create(SERVICE, None, NewSubject(id="ann", badge="007"))
        door = parts.doors.find(SERVICE, "lobby")
        operator = replace(SERVICE, key_id=1, key_name="bob", is_operator=True)
        answer = pool.submit(show_badge, parts.entry, Attempt(operator, door, badge="007"))
        [request] = eventually(lambda: waiting_requests(parts.database))[door.id]
        machine.erasure.erase_subject(SERVICE, None, "ann")  # it ends the wait
        assert not answer.result().granted
        assert (request.caller.key_id, request.caller.key_name) == (None, "bob")
