"""From a real camera's stream to a real relay, through a running server."""

import io
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from PIL import Image

from app.addons.doors.cameras.watch import Turns
from tests.addons.doors.cameras.watched import BRISK, enrol, frames_of, photograph, watched_doors
from tests.cameras import HttpCamera, RtspCamera, clip, empty_scene, jpeg, swaying
from tests.devices import PASSWORD, Relay
from tests.servers import eventually, expect
from tests.shared_data import shared

GRANTED = None


@pytest.fixture
def site(brisk_site):
    enrol(brisk_site, "ann", "bob")
    brisk_site.edit("ann", badge="007", groups=["staff"])
    brisk_site.edit("bob", badge="008", groups=["cleaners"])
    return brisk_site


@pytest.fixture
def new_door(site):
    with watched_doors(site) as make:
        yield make


@pytest.fixture
def rtsp(mediamtx, site):
    return lambda suffix="": RtspCamera(mediamtx, site.gallery + suffix)


def test_an_enrolled_person_opens_once_and_nobody_else_does(site, new_door, rtsp):
    site.enrol("eve", jpeg(photograph()[0]), force=True)
    site.edit("eve", groups=["staff"])
    later = [f"{datetime.now(UTC) + timedelta(hours=hours):%H:%M}" for hours in (3, 4)]
    door = new_door(
        rtsp(), rules=[{"group": "staff"}, {"group": "cleaners", "from": later[0], "until": later[1]}], timezone="UTC"
    )

    assert door.visit(frames_of("ann")) == [("ann", GRANTED)]
    door.camera.play(frames_of("ann")[:10])  # she lingers
    assert door.visit(frames_of("bob")) == [("bob", "outside_hours")]
    # A live stranger takes turns with a photograph, and does not lend it her liveness.
    events = door.visit(frames_of("stranger")[:8] + photograph() * 2, events=2)
    assert set(events) == {(None, "unknown"), ("eve", "spoof")}
    assert len(door.approaches()) == 4
    door.await_openings(1)
    assert site.items("/v1/events", type="recognition") == []


def test_of_three_people_who_walk_up_the_two_strangers_are_tailgating(neural_site, mediamtx):
    """With the real pauses between looks, which let them come nearer."""
    walk = clip("groups/three-walk-up.gif")
    neural_site.enrol("middle", jpeg(walk[-1][:, 170:310]), force=True)
    camera = RtspCamera(mediamtx, neural_site.gallery)
    camera.still = empty_scene(480, 270)
    with watched_doors(neural_site) as new_door:
        door = new_door(camera, liveness="observe")  # a GIF's few colours fail the check
        door.await_status("online")
        camera.play(walk)
        camera.linger(walk[-5:])
        eventually(lambda: len(door.events(type="door.tailgating")) >= 2, pause=0.1)
        [grant] = door.events(type="door.granted")
        assert [each["details"]["event_id"] for each in door.events(type="door.tailgating")] == [grant["id"]] * 2
        assert sorted(door.approaches(), key=str) == [("middle", GRANTED), (None, "unknown"), (None, "unknown")]
        door.await_openings(1)


def test_only_a_large_enough_face_in_the_zone_counts_and_the_preview_shows_which(site, new_door):
    camera = HttpCamera()
    camera.still = np.rot90(np.hstack([frames_of("ann")[0][:, 160:480], frames_of("bob")[0][:, 160:480]]))
    camera.linger(moving := swaying(camera.still))

    def aim(**more):
        return {"rotate": 90, "zone": [0, 0, 0.5, 1]} | more

    def marks():
        """For the left and the right half: whether it has a green box, and an orange one."""
        pixels = np.asarray(Image.open(io.BytesIO(expect(site.get(f"{door.path}/preview"), 200)))).astype(int)
        assert pixels.shape == (480, 640, 3)
        colours = [(0, 224, 96), (255, 144, 0)]
        return [[(abs(half - each).max(axis=2) < 60).sum() > 200 for each in colours] for half in np.hsplit(pixels, 2)]

    door = new_door(camera, aim=aim(min_face=150), liveness="off")
    door.await_status("online")
    assert marks() == [[False, True], [False, True]]
    camera.play(moving * 2)
    camera.linger(moving)
    assert door.approaches() == []

    connections = camera.requests
    door.edit(camera={"url": door.record["camera"]["url"]} | aim())
    assert eventually(door.approaches) == [("ann", GRANTED)]
    assert marks() == [[True, False], [False, True]]
    camera.play(moving * 2)
    assert (len(door.approaches()), camera.requests) == (1, connections)

    door.edit(camera=None)
    eventually(lambda: camera.viewers == 0)
    expect(site.get(f"{door.path}/preview"), 409, "no_camera")


def test_a_suspension_an_erasure_or_a_lockdown_in_mid_approach_counts(site, new_door):
    door = new_door(HttpCamera("snapshot"))
    door.await_status("online")

    def approach(subject, change):
        """The face is followed from the start, but is too dark to identify until after the change."""
        door.camera.still = frames_of(subject)[0] // 16
        door.camera.play([door.camera.still] * 3)
        change()
        before = len(door.approaches())
        door.camera.linger(frames_of(subject))
        return eventually(lambda: [each for each in door.approaches()[before:] if each[1] != "low_quality"], pause=0.1)

    assert approach("ann", lambda: site.edit("ann", active=False)) == [("ann", "suspended")]
    assert [why for _, why in approach("bob", lambda: door.edit(locked_down=True))] == ["locked_down"]
    door.edit(locked_down=False)
    enrol(site, "cat")
    assert approach("cat", lambda: site.delete("/v1/subjects/cat")) == [(None, "unknown")]
    assert door.relay.openings == []


def test_a_badge_is_answered_with_the_face_in_view(site, new_door, rtsp):
    door = new_door(rtsp(), require=["face", "badge"])
    door.await_status("online")
    expect(site.patch(f"/v1/galleries/{site.gallery}", json={"learning": "badge"}), 200)
    reader = site.with_key("identify", door=door.name)
    assert door.reason(badge="999", by=reader) == "unknown_badge"

    with ThreadPoolExecutor(1) as pool:  # the badge comes first
        answer = pool.submit(door.attempt, badge="008", by=reader)
        door.camera.linger(frames_of("bob"))
        assert answer.result()["subject"] == "bob"
    assert door.events()[-1]["key_name"] == "identify key"
    site.edit("bob", active=False)
    assert door.reason(badge="008") == "suspended"

    door.camera.play(frames_of("ann")[:5])  # the face comes first, and waits
    door.camera.linger(frames_of("ann"))
    assert door.reason(badge="008") == "badge_mismatch"
    assert door.attempt(badge="007", dry_run=True)["granted"]
    door.await_openings(1)
    answer = door.attempt(badge="007", by=reader)
    assert (answer["granted"], answer["badge"], answer["event_id"]) == (True, "007", door.events()[-1]["id"])
    door.await_openings(2)
    assert eventually(lambda: site.items("/v1/events", type="face.learned"), pause=0.1)


def test_a_faulty_camera_is_named_disturbs_no_other_and_recovers(site, new_door, rtsp):
    cameras = {"dropped": rtsp("dropped"), "frozen": rtsp("frozen"), "wrong_password": HttpCamera(), "good": rtsp()}
    cameras["frozen"].still, cameras["wrong_password"].password = frames_of("ann")[0], "changed"
    doors = {name: new_door(camera, name) for name, camera in cameras.items()}
    grey_camera = HttpCamera("snapshot")
    grey_camera.still = empty_scene()[..., [1, 1, 1]]
    grey, locked = new_door(grey_camera, "grey"), doors["wrong_password"]
    doors["dropped"].await_status("online")
    cameras["dropped"].__exit__()

    assert doors["good"].visit(frames_of("ann")) == [("ann", GRANTED)]
    cameras["good"].leave()
    for cause in ("dropped", "wrong_password", "frozen"):
        [event] = eventually(lambda door=doors[cause]: door.events(type="camera.offline"), pause=0.1)
        assert event["details"] == {"cause": cause}
        if cause == "dropped":
            cameras[cause].__enter__()
    assert doors["frozen"].approaches() == []
    assert expect(site.get(f"{locked.path}/preview"), 503, "camera_offline")["cause"] == "wrong_password"
    assert (locked.health["cause"], bool(locked.health["retry_at"])) == ("wrong_password", True)
    assert [[each["code"] for each in door.health["warnings"]] for door in (grey, locked)] == [["no_colour"], []]
    metrics = site.get("/metrics").text
    assert 'facegate_camera_warnings{warning="no_colour"} 1.0' in metrics
    assert 'facegate_cameras{status="offline"} 0.0' not in metrics

    locked.edit(camera={"url": locked.camera.url.replace(PASSWORD, "changed")})
    assert doors["frozen"].visit(frames_of("bob")) == [("bob", GRANTED)]
    for door in doors.values():
        door.await_status("online")
    history = {name: [event["type"][7:] for event in door.events(type="camera")] for name, door in doors.items()}
    assert history == {cause: ["online", "offline", "online"] for cause in ("dropped", "frozen")} | {
        "good": ["online"],
        "wrong_password": ["offline", "online"],
    }
    began, ended = doors["dropped"].events(type="camera")[1:]
    outage = datetime.fromisoformat(ended["time"]) - datetime.fromisoformat(began["time"])
    assert ended["details"]["seconds"] == pytest.approx(outage.total_seconds(), abs=1)
    assert PASSWORD not in site.server.log + site.get("/v1/events").text + site.get("/v1/doors").text


def test_what_is_no_face_raises_no_alert(site, new_door):
    door = new_door(HttpCamera(), alert={"refusals": 1, "seconds": 60})
    assert not door.attempt(shared("data/faults/dog.jpg").read_bytes())["granted"]
    assert (len(door.approaches()), door.events(type="door.alert")) == (1, [])
    door.attempt(jpeg(frames_of("stranger")[0]))
    assert len(door.events(type="door.alert")) == 1


def test_no_camera_is_contacted_on_standby(own_server):
    with own_server(constants=BRISK) as server, watched_doors(site := server.site()) as new_door:
        door = new_door(camera := HttpCamera(), liveness="off")
        door.await_status("online")
        with sqlite3.connect(next(server.folder.rglob("facegate.db"))) as database:
            database.execute("INSERT INTO facts VALUES ('standby_since', '2026-01-01T00:00:00+00:00')")
        eventually(lambda: camera.viewers == 0)
        requests = camera.requests
        assert expect(site.get(f"{door.path}/preview"), 503, "camera_offline")["cause"] == "standby"
        assert (door.health["cause"], camera.requests) == ("standby", requests)
        expect(site.post("/v1/resume"), 200)
        eventually(lambda: camera.viewers == 1)


def test_a_restore_does_not_bring_back_a_cameras_old_health(own_server, tmp_path):
    with own_server(constants=BRISK) as server, watched_doors(server.site()) as new_door:
        camera = HttpCamera()
        camera.fault = "redirect"
        door = new_door(camera, liveness="off")
        door.await_status("offline")
        assert server.command("backup", tmp_path / "site.backup").returncode == 0
        camera.fault = None
        door.await_status("online")
        assert server.command("restore", tmp_path / "site.backup", "--replace").returncode == 0
        door.await_status("online")


def test_a_server_that_keeps_frames_waiting_says_that_it_is_overloaded(own_server):
    impatient = BRISK | {"app.addons.doors.cameras.watch.OVERLOAD_SECONDS": 0}
    with own_server(constants=impatient) as server, watched_doors(site := server.site()) as new_door:
        door = new_door(HttpCamera(), liveness="off")
        [warning] = eventually(lambda: door.health["warnings"], pause=0.1)
        assert (door.health["status"], warning["code"]) == ("online", "overloaded")
        assert 'facegate_camera_warnings{warning="overloaded"} 1.0' in site.get("/metrics").text


def test_a_relay_that_hangs_holds_up_nobody(new_door):
    door = new_door(HttpCamera(), relay=Relay(manner="hang"))
    assert door.visit(frames_of("ann")) == [("ann", GRANTED)]
    door.await_openings(1)
    door.relay.manner = "answer"
    assert door.visit(frames_of("bob")) == [("bob", GRANTED)]
    door.await_openings(2)


def test_a_camera_that_has_begun_to_gather_frames_gets_the_next_free_core():
    turns, served = Turns(cores=1), []

    def search(name):
        with turns.turn(urgent=name == "gathering"):
            served.append(name)

    with ThreadPoolExecutor(3) as pool, turns.turn(urgent=False):
        for number, name in enumerate(["first", "second", "gathering"], 1):
            pool.submit(search, name)
            eventually(lambda number=number: len(turns._waiting) == number)
    assert served == ["gathering", "first", "second"]
