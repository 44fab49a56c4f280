"""Doors with pushed attempts. The folder `cameras` has those with cameras."""

import base64
import hashlib
import io
import json
import ssl
import time
from datetime import UTC, datetime, timedelta

import psycopg
from PIL import Image, ImageOps

from tests.api.test_erasure import stored_bytes
from tests.api.test_events import messages
from tests.api.test_liveness import sample
from tests.api.test_webhooks import settled
from tests.cameras import write_certificate
from tests.devices import Relay
from tests.generated_faces import face
from tests.mostly_sqlite import on_both_databases
from tests.postgres import Cluster
from tests.receivers import Receiver
from tests.servers import eventually, expect
from tests.shared_data import shared
from tests.vision.photos import encoded, scene

EVERYONE = [{"group": "everyone"}]
READER = {"url": "socket://127.0.0.1:9", "key": "0123456789abcdef" * 2}


class Door:
    def __init__(self, site, suffix="", **fields):
        self.site, self.name = site, fields.get("name", site.gallery + suffix)
        self.path = f"/v1/doors/{self.name}"
        new = {"name": self.name, "rules": EVERYONE, "liveness": "off"} | fields
        self.record = expect(site.post("/v1/doors", json=new), 201)

    def edit(self, **fields):
        return expect(self.site.patch(self.path, json=fields), 200)

    def send(self, *images, by=None, **options):
        files = [("photo", (f"{number}.img", image)) for number, image in enumerate(images)]
        return (by or self.site).post(f"{self.path}/attempts", files=files, params=options)

    def attempt(self, *images, **options):
        return expect(self.send(*images, **options), 200)

    def reason(self, *images, **options):
        return self.attempt(*images, **options)["reason"]

    def events(self, **query):
        found = self.site.items("/v1/events", door=self.name, **query)[::-1]
        return [each for each in found if query or each["type"] != "door.gap"]  # a stalled machine logs one


@on_both_databases
def test_a_grant_fires_the_relay_once_and_is_no_recognition(office):
    with Relay() as relay:
        door = Door(office, relay=relay.settings)
        answer = door.attempt(face(0, 1), face(0, 2), face(0, 3))
        assert door.reason(face(9)) == "unknown"
        assert door.attempt(face(0, 1), dry_run=True)["granted"]
    assert len(relay.openings) == 1
    assert answer | {"event_id": 0} == {
        "granted": True,
        "reason": None,
        "subject": "ann",
        "name": "Ann",
        "badge": "007",
        "event_id": 0,
        "relay": "fired",
        "relay_failure": None,
        "advice": None,
        "may_enrol": False,
    }
    assert [each["type"] for each in door.events()] == ["door.created", "door.granted", "door.refused", "photo.tried"]
    assert office.read(f"/v1/events/{answer['event_id']}")["subject"] == "ann"
    assert office.items("/v1/events", type="recognition") == []


def test_each_refusal_has_its_reason_and_names_nobody(office):
    now = datetime.now(UTC)
    later = {"from": f"{now + timedelta(hours=2):%H:%M}", "until": f"{now + timedelta(hours=3):%H:%M}"}
    door = Door(office, rules=[{"group": "staff"}])

    def refused(person, expected):
        answer = door.attempt(face(person, 1))
        assert (answer["granted"], answer["reason"], answer["subject"], answer["badge"]) == (
            False,
            expected,
            None,
            None,
        )
        event, subject = office.read(f"/v1/events/{answer['event_id']}"), ["ann", "bob"][person]
        assert (event["reason"], event["subject"], event["refused_subject"]) == (expected, None, subject)
        access = office.read(f"{door.path}/access", subject=subject)
        assert (access["allowed"], access["reason"]) == (False, expected)

    refused(1, "not_in_group")
    door.edit(rules=[{"group": "staff"} | later], timezone="UTC")
    refused(0, "outside_hours")
    door.edit(rules=[])
    refused(0, "not_in_group")
    door.edit(rules=EVERYONE)
    office.edit("ann", active=False)
    refused(0, "suspended")
    office.edit("bob", valid_until="2001-01-01T00:00:00Z")
    refused(1, "out_of_date")
    blank = encoded(scene((200, 200)))
    assert (door.reason(blank), door.reason(blank, skip_empty=True)) == ("low_quality", "no_face")
    seen = [expect(office.post(f"{door.path}/presence", content=image), 200)["face"] for image in (blank, face(0))]
    assert (seen, door.events()[-1]["reason"], len(door.events(reason="low_quality"))) == (
        ["none", "usable"],
        "low_quality",
        1,
    )


def test_with_badge_and_face_neither_opens_alone(office):
    door = Door(office, require=["face", "badge"], alert=None)
    assert door.reason(face(0, 1)) == "badge_required"
    assert door.reason(face(0, 1), badge="008") == "badge_mismatch"
    assert door.reason(face(0, 1), badge="999") == "unknown_badge"
    expect(door.send(badge="007"), 422, "no_image")
    assert door.reason(encoded(scene((200, 200))), badge="007", skip_empty=True) == "no_face"
    assert door.attempt(face(0, 1), badge="007")["granted"]
    assert [(each["reason"], each["refused_subject"], each["details"]["by"]) for each in door.events()[1:]] == [
        ("badge_required", "ann", "face"),
        ("badge_mismatch", "bob", "badge"),
        ("unknown_badge", "ann", "face"),
        ("no_face", "ann", "badge"),
        ("no_face", "ann", "badge"),
        (None, None, "both"),
    ]
    door.edit(require=["face"])
    assert door.reason(face(0, 1), badge="008") == "badge_mismatch", "a badge that is shown always counts"
    for misplaced in ("bagde", "subject", "liveness"):
        expect(door.send(face(0, 1), **{misplaced: "1"}), 422, "invalid_request")


def test_the_frames_of_an_approach_must_mostly_agree(office):
    door = Door(office)
    assert door.reason(face(0, 1), face(9), face(10)) == door.reason(face(0, 1), face(9)) == "unknown"
    assert door.attempt(face(9), face(0, 1), face(0, 2))["subject"] == "ann"
    expect(door.send(*[face(0, 1)] * 11), 413, "too_many_photos")


def test_a_photograph_never_opens_and_borrows_no_liveness(neural_site):
    live, photograph = sample("live"), sample("attack-1")
    neural_site.enrol("shown", photograph, force=True)
    door = Door(neural_site, liveness="enforce")
    assert door.reason(photograph) == door.reason(live, photograph, photograph) == "spoof"
    assert not any(door.attempt(*frames)["granted"] for frames in ([live, photograph], [live, live, photograph]))
    door.edit(liveness="off")
    assert door.attempt(photograph)["granted"]
    expect(neural_site.patch(f"/v1/galleries/{neural_site.gallery}", json={"liveness": "enforce"}), 200)
    assert door.reason(photograph) == "spoof", "the stricter mode counts"
    neural_site.enrol("live", live, force=True)
    assert door.attempt(live)["subject"] == "live"


def test_without_the_liveness_weights_a_door_is_refused_with_both_ways_out(site):
    detail = expect(site.post("/v1/doors", json={"name": site.gallery, "rules": []}), 422, "weights_missing")["detail"]
    assert "facegate weights" in detail
    assert '"liveness": "off"' in detail


def test_a_bad_setting_is_named(site):
    for fields, named in [
        ({"rules": [{"group": "a", "from": "8am"}]}, "rules.0.from"),
        ({"rules": [{"group": "a", "days": ["monday"]}]}, "rules.0.days"),
        ({"rules": [{"group": "a", "days": []}]}, "rules.0.days"),
        ({"rules": [{"group": "a", "to": "18:00"}]}, "rules.0.to"),
        ({"rules": [{"group": "a", "from": "08:00", "until": "08:00"}]}, "rules.0"),
        ({"timezone": "Berlin"}, "timezone"),
        ({"rules": [{"group": "a", "until": "18:00"}]}, "timezone"),
        ({"rules": [{"group": "a", "days": ["mon"]}]}, "timezone"),
        ({"holidays": ["2030-12-25"]}, "timezone"),
        ({"rules": [{"group": "a", "require": []}]}, "rules.0.require"),
        ({"relay": {"kind": "shelly", "url": "http://127.0.0.1:9", "fingerprint": "ab" * 32}}, "https"),
        ({"reader": READER | {"url": "/dev/null"}}, "FACEGATE_SERIAL_PORTS"),
        ({"reader": READER | {"url": "loop://"}}, "reader.url"),
        ({"reader": READER | {"key": None}}, "reader.key"),
        ({"reader": READER | {"key": "303132333435363738393A3B3C3D3E3F"}}, "everybody knows"),
        ({"reader": READER | {"facility": 256}}, "facility"),
        ({"reader": READER | {"format": "raw"}}, "bits"),
        ({"holidays": ["25.12.2030"]}, "holidays"),
        ({"require": ["badge"]}, "require"),
        ({"camera": {"url": "file:///video.mkv"}}, "camera.url"),
        ({"camera": {"url": "rtsp://127.0.0.1:9/a", "zone": [0.5, 0, 0.6, 1]}}, "camera.zone"),
        ({"relay": {"kind": "http", "url": "ftp://127.0.0.1/"}}, "url"),
        ({"relay": {"kind": "mqtt", "topic": "door"}}, "relay.kind"),
        ({"snapshots": {"keep": ["strangers"]}}, "snapshots.keep"),
    ]:
        new = {"name": site.gallery, "rules": [], "liveness": "off"} | fields
        assert named in expect(site.post("/v1/doors", json=new), 422)["detail"], fields
    door = Door(site)
    for fields in ({"holidays": ["2030-12-25"]}, {"timezone": "localtime"}):
        assert "timezone" in expect(site.patch(door.path, json=fields), 422)["detail"]
    door.edit(timezone="UTC", holidays=["2030-12-25"])
    assert "timezone" in expect(site.patch(door.path, json={"timezone": None}), 422)["detail"]


@on_both_databases
def test_each_key_does_only_its_own_part(office):
    with Relay() as relay:
        door, other = Door(office, relay=relay.settings), Door(office, "-other")
        terminal, viewer = office.with_key("identify", door=door.name), office.with_key("viewer")
        assert door.attempt(face(0, 1), by=terminal)["granted"]
        expect(other.send(face(0, 1), by=terminal), 403, "door_forbidden")
        for role in ("identify", "enroll"):
            expect(door.send(face(0, 1), by=office.with_key(role)), 403, "door_key_required")
        expect(door.send(face(0, 1), by=terminal, dry_run=True), 403, "role_required")
        for path in ("/v1/identify", "/v1/vision/face/recognize", f"{door.path}/open"):
            assert terminal.post(path, content=face(0, 1)).status_code == 403
        expect(office.post("/v1/keys", json={"name": "n", "role": "admin", "door": door.name}), 422)

        assert viewer.read(door.path)["relay"]["password"] == "***"
        [granted] = viewer.items("/v1/events", type="door.granted")
        assert (granted["subject"], granted["similarity"]) == ("ann", None)
        for refused in (door.send(face(0, 1), by=viewer), viewer.patch(door.path, json={}), viewer.get("/v1/subjects")):
            expect(refused, 403, "role_required")

        local = office.with_key("admin", gallery=office.gallery)
        expect(local.patch(door.path, json={"relay": local.read(door.path)["relay"], "timezone": "Asia/Tokyo"}), 200)
        expect(local.patch(other.path, json={"relay": relay.settings}), 403, "gallery_forbidden")
        assert expect(local.post(f"{door.path}/open"), 200)["relay_failure"] is None
        assert len(relay.openings) == 2
    expect(office.delete(door.path), 204)
    expect(terminal.get("/v1/whoami"), 401, "invalid_key")
    assert [each["type"] for each in door.events()[-2:]] == ["key.revoked", "door.deleted"]


def test_a_webhook_or_stream_for_one_door_hears_no_other(office):
    first, second = Door(office), Door(office, "-2")
    with Receiver() as receiver, office.stream("GET", "/v1/events/stream", params={"door": second.name}) as live:
        hook = {"url": receiver.url, "door": second.name, "types": ["door.granted"]}
        path = f"/v1/webhooks/{expect(office.post('/v1/webhooks', json=hook), 201)['id']}"
        first.attempt(face(0, 1))
        second.attempt(face(1, 1))
        assert len(settled(office, path)) == 1
        assert next(messages(live))["data"]["subject"] == "bob"
    assert [json.loads(body)["data"]["door"] for _, body in receiver.received] == [second.name]


@on_both_databases
def test_many_refusals_raise_one_alert(office):
    door = Door(office, alert={"refusals": 3, "seconds": 600})
    for stranger in range(5):
        door.attempt(face(10 + stranger))
    assert [each["details"] for each in door.events(type="door.alert")] == [{"refusals": 3, "seconds": 600}]


def test_a_failing_relay_is_an_event(office):
    with Receiver(500) as broken:
        door = Door(office, relay={"kind": "http", "method": "POST", "url": broken.url, "body": "open"})
        answer = door.attempt(face(0, 1))
    [failure], event_id = door.events(type="door.relay_failed"), answer["event_id"]
    assert (answer["granted"], answer["relay"], answer["relay_failure"]) == (True, "failed", "http_500")
    assert (failure["details"], len(broken.received)) == ({"cause": "http_500", "event_id": event_id}, 1)


def test_pictures_are_opt_in_and_are_encrypted_exported_backed_up_and_erased(own_server, tmp_path):
    server = own_server(encryption_key="a passphrase of good length").start()
    site = server.site()
    site.enrol("ann", face(0))
    door = Door(site, relay={"kind": "shelly", "url": "http://127.0.0.1:9", "password": "hunter2"})

    def image_of(answer):
        return site.get(f"/v1/events/{answer['event_id']}/image")

    expect(image_of(door.attempt(face(9))), 404, "image_not_found")
    door.edit(snapshots={"keep": ["granted"]})
    expect(image_of(door.attempt(face(9))), 404, "image_not_found")
    granted = door.attempt(face(0, 1))
    jpeg = expect(image_of(granted), 200)
    assert [each["subject"] for each in door.events(type="photo.viewed")] == ["ann"]
    assert site.read("/v1/subjects/ann/export")["pictures"] == {
        str(granted["event_id"]): base64.b64encode(jpeg).decode()
    }

    backup = tmp_path / "site.backup"
    assert server.command("backup", backup).returncode == 0
    at_rest = stored_bytes(server) + backup.read_bytes() + server.log.encode()
    assert (jpeg[-64:] in at_rest, b"hunter2" in at_rest) == (False, False)
    expect(site.delete("/v1/subjects/ann"), 204)
    expect(image_of(granted), 404, "image_not_found")
    assert server.command("restore", backup, "--replace", "--no-keep-erasures").returncode == 0
    assert expect(image_of(granted), 200) == jpeg

    door.edit(snapshots={"keep": ["unknown"], "days": 1e-6})
    event_id = door.attempt(face(9))["event_id"]
    eventually(lambda: not site.read(f"/v1/events/{event_id}")["has_image"])


@on_both_databases
def test_a_picture_with_a_borrowed_badge_belongs_to_the_person_whom_it_shows(office):
    door = Door(office, snapshots={"keep": ["refused"]})
    borrowed, stranger = (door.attempt(face(person, 1), badge="007") for person in (1, 9))
    assert (borrowed["reason"], stranger["reason"]) == ("badge_mismatch", "badge_mismatch")
    exported = [list(office.read(f"/v1/subjects/{each}/export")["pictures"]) for each in ("bob", "ann")]
    assert exported == [[str(borrowed["event_id"])], [str(stranger["event_id"])]]
    expect(office.delete("/v1/subjects/bob"), 204)
    expect(office.get(f"/v1/events/{borrowed['event_id']}/image"), 404, "image_not_found")


def test_a_viewer_is_not_shown_an_address_that_opens_the_door(site):
    door = Door(site, relay={"kind": "http", "url": "http://127.0.0.1:9/hooks/s3cret?pin=1234"})
    assert door.record["relay"]["url"] == "http://127.0.0.1:9/hooks/s3cret?pin=***"
    viewer = site.with_key("viewer")
    shown = [viewer.read(door.path), *viewer.items("/v1/doors")]
    assert [each["relay"]["url"] for each in shown] == ["http://127.0.0.1:9/***"] * 2


@on_both_databases
def test_a_badge_at_an_offline_camera_says_so(office):
    door = Door(office, camera={"url": "http://127.0.0.1:9/snapshot"})
    eventually(lambda: door.events(type="camera.offline"))
    expect(door.send(badge="007"), 503, "camera_offline")
    assert [each["refused_subject"] for each in door.events(reason="no_face")] == ["ann"]
    door.edit(camera=None)


@on_both_databases
def test_a_stale_tag_changes_and_deletes_nothing(site):
    relay = {"kind": "shelly", "url": "http://127.0.0.1:9", "password": "first"}
    door = Door(site, relay=relay)
    stale = {"If-Match": site.get(door.path).headers["etag"]}
    fresh = {"If-Match": door.edit(relay=relay | {"password": "second"})["etag"]}
    expect(site.patch(door.path, json={"rules": []}, headers=stale), 412, "record_changed")
    expect(site.delete(door.path, headers=stale), 412, "record_changed")
    expect(site.delete(door.path, headers=fresh), 204)
    Door(site, relay=relay)
    for tag in (stale, fresh):
        expect(site.delete(door.path, headers=tag), 412, "record_changed")


@on_both_databases
def test_a_change_is_logged_with_its_values_and_no_secret(site):
    door = Door(site)
    door.edit(rules=[], relay={"kind": "http", "url": "http://127.0.0.1:9/s3cret", "password": "hunter2"})
    changes = door.events()[-1]["changes"]
    assert (set(changes), changes["rules"]["old"][0]["group"], changes["rules"]["new"]) == (
        {"rules", "relay"},
        "everyone",
        [],
    )
    assert (changes["relay"]["new"]["url"], changes["relay"]["new"]["password"]) == ("http://127.0.0.1:9/***", "***")


@on_both_databases
def test_a_gallery_with_a_door_is_not_deleted(site):
    door = Door(site)
    assert door.name in expect(site.delete(f"/v1/galleries/{site.gallery}"), 409, "gallery_has_doors")["detail"]


def test_opening_by_hand_honours_seconds_or_refuses_them(site):
    with Relay(None) as relay:
        door = Door(site, relay={"kind": "shelly", "url": relay.url})
        opened = expect(site.with_key("guard").post(f"{door.path}/open", params={"seconds": 30}), 200)
        door.edit(relay=relay.settings)
        expect(site.post(f"{door.path}/open", params={"seconds": 30}), 422, "invalid_request")
    assert (opened["relay"], opened["relay_kind"]) == ("fired", "shelly")
    assert [each.path for each in relay.openings] == ["/rpc/Switch.Set?id=0&on=true&toggle_after=30"]
    assert [each["details"] for each in door.events(type="door.opened")] == [{"seconds": 30}]


def test_a_relay_with_its_own_certificate_is_trusted_by_its_fingerprint(site, tmp_path):
    certificate = write_certificate(tmp_path)
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate.read_text())).hexdigest()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, tmp_path / "server.key")
    with Relay() as relay:
        relay.socket = tls.wrap_socket(relay.socket, server_side=True)
        settings = relay.settings | {"url": relay.settings["url"].replace("http", "https")}
        door = Door(site)
        for pinned in (None, "ab" * 32):
            door.edit(relay=settings | {"fingerprint": pinned})
            opened = expect(site.post(f"{door.path}/open"), 200)
            assert (opened["relay_failure"], opened["fingerprint"]) == ("untrusted_certificate", fingerprint)
        assert (relay.requests, door.events()[-1]["details"]["fingerprint"]) == (0, fingerprint)
        door.edit(relay=settings | {"fingerprint": fingerprint})
        assert expect(site.post(f"{door.path}/open"), 200)["relay"] == "fired"


def test_an_attempt_that_can_no_longer_open_in_time_is_not_decided(own_server):
    def slow_upload():
        yield b"not even a photo"
        time.sleep(0.5)

    site = own_server(constants={"app.addons.doors.entry.TIME_TO_WORK": timedelta(seconds=4.5)}).start().site()
    with Relay() as relay:
        door = Door(site, relay=relay.settings)
        expect(site.post(f"{door.path}/attempts", content=slow_upload()), 503, "too_late")
    assert (relay.requests, len(door.events())) == (0, 1)


def test_a_grant_whose_relay_fired_outlives_a_crash_of_postgres(own_server):
    with Cluster() as cluster, Relay() as relay:
        url = cluster.new_database()
        with psycopg.connect(url, autocommit=True) as admin:  # so that only a commit that asks for it is written
            admin.execute("ALTER SYSTEM SET wal_writer_delay = '10s'")
            admin.execute("SELECT pg_reload_conf()")
        site = own_server(database_url=url).start().site()
        site.enrol("ann", face(0))
        door = Door(site, relay=relay.settings)
        assert [door.attempt(face(0, 1))["relay"] for _ in range(3)] == ["fired"] * 3
        cluster.stop()
        cluster.start()
        with psycopg.connect(url) as admin:
            assert admin.execute("SELECT count(*) FROM events WHERE type = 'door.granted'").fetchone() == (3,)


def test_a_key_that_keeps_guessing_is_stopped(own_server):
    site = own_server(refusal_limit=2).start().site()
    site.enrol("ann", face(0))
    door = Door(site)
    guesser, kiosk = (site.with_key("identify", door=door.name) for _ in range(2))
    assert [door.send(face(9), by=guesser).status_code for _ in range(3)] == [200, 200, 429]
    assert [door.attempt(face(0, 1), by=kiosk)["granted"] for _ in range(3)] == [True] * 3


def test_a_live_face_counts_before_a_poster(neural_site):
    poster = shared("data/faults/poster.jpg").read_bytes()
    door = Door(neural_site, liveness="enforce")
    assert door.reason(poster) == "unknown", "the larger face would be a spoof"
    assert door.events()[-1]["details"]["liveness"] == "live"


def test_a_grey_face_passes_only_with_its_own_badge_where_the_door_allows_it(neural_site):
    grey = encoded(ImageOps.exif_transpose(Image.open(io.BytesIO(sample("live")))).convert("L"))
    neural_site.enrol("ann", sample("live"), badge="007")
    neural_site.enrol("bob", sample("attack-1"), force=True, badge="008")
    door = Door(neural_site, liveness="enforce")
    refused = door.attempt(grey, badge="007")
    assert (refused["reason"], refused["advice"]["code"]) == ("not_checkable", "no_colour")
    door.edit(not_checkable="badge")
    assert [door.reason(grey, **badge) for badge in ({}, {"badge": "008"}, {"badge": "007"})] == [
        "not_checkable",
        "badge_mismatch",
        None,
    ]
    assert door.reason(sample("attack-1"), badge="008") == "spoof"


def test_someone_beside_a_granted_person_is_tailgating_unless_they_may_pass(neural_site):
    ann, bob = (Image.open(shared(f"data/london/{each}/neutral_front.jpg")) for each in ("001", "002"))
    pair = Image.new("RGB", (800, 450))
    pair.paste(ann)
    pair.paste(bob.resize((350, 350)), (450, 50))
    neural_site.enrol("ann", encoded(ann), force=True)
    door = Door(neural_site)
    grants = [door.attempt(encoded(pair))]
    neural_site.enrol("bob", encoded(bob), force=True)
    assert door.attempt(encoded(pair))["subject"] == "ann"
    neural_site.edit("bob", active=False)
    grants.append(door.attempt(encoded(pair)))
    assert [(each["details"], each["refused_subject"]) for each in door.events(type="door.tailgating")] == [
        ({"event_id": grants[0]["event_id"], "reason": "unknown"}, None),
        ({"event_id": grants[1]["event_id"], "reason": "suspended"}, "bob"),
    ]
