import csv
import io
import zipfile
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import cv2
import httpx
import numpy as np
import pytest
from PIL import Image, ImageOps

from app.addons.invitations import ADDON
from app.clock import now
from app.settings import Settings
from app.storage.opening import open_database
from tests.mostly_sqlite import on_both_databases
from tests.servers import Server, expect
from tests.shared_data import shared


@pytest.fixture(scope="module")
def server(new_database, tmp_path_factory):
    settings = {"weights_dir": shared("weights"), "encryption_key": "a passphrase for the invitations"}
    with Server(tmp_path_factory.mktemp("invitations"), database_url=new_database(), **settings) as running:
        yield running


@pytest.fixture
def site(request):
    """Only the tests `on_both_databases` get the module's own server, which is encrypted."""
    server = request.getfixturevalue("server" if "server" in request.fixturenames else "neural_server")
    with closing(server.new_site(cropped=False, require_consent=True, consent_text="We keep your face.")) as client:
        add(client, "e-1", name="Night shift", badge="0042")
        yield client


@pytest.fixture(scope="module")
def selfie():
    return shared("data/liveness/live.jpg").read_bytes()


class Invitee:
    """Has a token, and no key."""

    def __init__(self, site, token, number=None):
        self.url, self.token, self.route = f"{site.server.url}/v1/invitation", token, f"/v1/invitations/{number}"

    def ask(self, method="GET", path="", **more):
        headers = {"X-Invitation": self.token}
        return httpx.request(method, self.url + path, headers=headers, trust_env=False, verify=False, **more)

    def send(self, image, consent=None):
        consent = consent or expect(self.ask(), 200)["consent"]
        return self.ask("POST", "/photo", content=image, params={"consent": consent})

    @property
    def has_ended(self):
        return self.ask().json().get("code") == "invitation_ended"


def add(site, subject, **fields):
    expect(site.post("/v1/subjects", json={"id": subject} | fields), 201)


def invite(site, subject="e-1", image=None):
    link = expect(site.post("/v1/invitations", json={"subject": subject}), 201)
    invitee = Invitee(site, link["url"].partition("#")[2], link["id"])
    if image:
        expect(invitee.send(image), 204)
    return invitee


def status(site, invitee):
    return site.read(invitee.route)["status"]


def pictures_held(site, subject="e-1"):
    export = zipfile.ZipFile(io.BytesIO(site.get(f"/v1/subjects/{subject}/export", params={"format": "zip"}).content))
    return [name for name in export.namelist() if name.endswith(".jpg")]


@on_both_databases
def test_a_face_opens_nothing_until_it_is_approved(site, selfie):
    invitee, spare = invite(site), invite(site)
    welcome = expect(invitee.ask(), 200)
    assert (welcome["name"], welcome["consent_text"]) == ("Night shift", "We keep your face.")
    expect(invitee.send(selfie), 204)
    assert site.identify(selfie)["decision"] == "unknown"
    assert site.read("/v1/subjects/e-1")["consent"] is None
    assert len(pictures_held(site)) == 1

    [waiting] = site.items("/v1/invitations", status="waiting")
    assert (waiting["subject"], waiting["consent_text"]) == ("e-1", "We keep your face.")
    assert site.read(invitee.route)["findings"] == []
    assert site.read(f"{invitee.route}/image").startswith(b"\xff\xd8")
    expect(site.post(f"{invitee.route}/approve"), 201)

    assert site.who(selfie) == "e-1"
    consent = site.read("/v1/subjects/e-1")["consent"]
    assert (consent["basis"], consent["given_at"]) == ("invitation", waiting["answered_at"])
    assert len(pictures_held(site)) == 1
    assert spare.has_ended
    expect(site.post(f"{invitee.route}/approve"), 409, "not_waiting")
    expect(site.delete(invitee.route), 409, "invitation_approved")


@on_both_databases
def test_a_link_works_once_even_when_it_is_used_twice_at_once(site, selfie):
    invitee = invite(site)
    consent = expect(invitee.ask(), 200)["consent"]
    with ThreadPoolExecutor() as threads:
        answers = list(threads.map(lambda _: invitee.send(selfie, consent).status_code, range(3)))
    assert sorted(answers) == [204, 404, 404]


def test_a_link_is_no_key(site):
    with closing(site.server.site(site.gallery, invite(site).token)) as holder:
        assert {holder.get(path).status_code for path in ("/v1/whoami", "/v1/subjects", "/v1/invitations")} == {401}
    assert Invitee(site, site.key).has_ended


def test_a_link_is_not_addressed_to_someone_else(site):
    others = dict.fromkeys(["host_email", "Manager e-mail", "hr_email", "Email of escort"], "other@site.example")
    for own, email in (({}, None), ({"Work E-mail Address": "own@site.example"}, "own@site.example")):
        site.edit("e-1", metadata=others | own)
        assert expect(site.post("/v1/invitations", json={"subject": "e-1"}), 201)["email"] == email


def test_the_qr_code_holds_the_link(site):
    new = {"subject": "e-1", "base_url": "https://doors.example/facegate/"}
    link = expect(site.post("/v1/invitations", json=new), 201)
    png = np.frombuffer(b64decode(link["qr_code"].partition(",")[2]), np.uint8)
    assert link["url"].startswith("https://doors.example/facegate/invitation#")
    assert cv2.QRCodeDetectorAruco().detectAndDecode(cv2.imdecode(png, cv2.IMREAD_GRAYSCALE))[0] == link["url"]


@pytest.mark.parametrize(
    ("sample", "code"), [("liveness/attack-1.jpg", "not_live"), ("london/001/neutral_left_3quarter.jpg", "turned_away")]
)
def test_a_poor_or_printed_photo_is_refused_and_the_link_stays(site, selfie, sample, code):
    invitee, image = invite(site), shared(f"data/{sample}").read_bytes()
    assert expect(invitee.ask("POST", "/check", content=image), 200)["flaw"]["code"] == code
    expect(invitee.send(image), 422, code)
    assert expect(invitee.ask("POST", "/check", content=selfie), 200) == {"flaw": None}
    assert status(site, invitee) == "open"


@pytest.mark.parametrize("degrees", [90, 180])
def test_a_face_that_is_not_upright_is_not_taken_for_live(site, selfie, degrees):
    ImageOps.exif_transpose(Image.open(io.BytesIO(selfie))).rotate(degrees, expand=True).save(
        file := io.BytesIO(), "BMP"
    )
    expect(invite(site).send(file.getvalue()), 422, "not_live")


def test_without_the_liveness_network_the_admin_is_told(sqlite_server, orl):
    with closing(sqlite_server.new_site()) as site:
        add(site, "e-1")
        findings = site.read(invite(site, image=orl(5)).route)["findings"]
    assert [each["code"] for each in findings] == ["liveness_not_checked"]


def test_only_the_admin_learns_that_a_face_is_enrolled_as_someone_else(site, selfie):
    add(site, "e-2", consent={})
    site.enrol("e-2", selfie)
    invitee = invite(site)
    assert expect(invitee.ask("POST", "/check", content=selfie), 200) == {"flaw": None}
    expect(invitee.send(selfie), 204)
    [finding] = site.read(invitee.route)["findings"]
    assert (finding["code"], finding["holder"]["id"]) == ("already_enrolled", "e-2")
    expect(site.post(f"{invitee.route}/approve"), 422, "already_enrolled")
    assert (status(site, invitee), site.read("/v1/subjects/e-1")["consent"]) == ("waiting", None)
    expect(site.post(f"{invitee.route}/approve", params={"force": True}), 201)


def test_consent_is_to_the_text_that_was_shown(site, selfie):
    invitee = invite(site)
    shown = expect(invitee.ask(), 200)["consent"]
    expect(site.patch(f"/v1/galleries/{site.gallery}", json={"consent_text": "We also sell it."}), 200)
    expect(invitee.send(selfie, shown), 409, "consent_text_changed")


@on_both_databases
def test_every_way_to_end_an_invitation_ends_its_link_and_erases_its_photo(site, selfie):
    revoked, rejected, declined = invite(site), invite(site, image=selfie), invite(site)
    for each in (revoked, rejected):
        expect(site.delete(each.route), 204)
    expect(declined.ask("POST", "/decline"), 204)
    assert [status(site, each) for each in (revoked, rejected, declined)] == ["revoked", "rejected", "declined"]

    unused, unapproved = invite(site), invite(site, image=selfie)
    settings = {name: site.server.settings[name] for name in ("data_dir", "database_url", "encryption_key")}
    with closing(open_database(Settings(**settings))) as database:
        ADDON.hooks.purge(database, now() + timedelta(days=13))
        assert [status(site, each) for each in (unused, unapproved)] == ["open", "waiting"]
        ADDON.hooks.purge(database, now() + timedelta(days=15))
    assert [status(site, each) for each in (unused, unapproved)] == ["expired", "expired"]
    assert all(each.has_ended for each in (revoked, rejected, declined, unused, unapproved))
    assert pictures_held(site) == []


def test_an_approval_does_not_undo_a_withdrawal_or_a_suspension(site, selfie):
    site.edit("e-1", consent={})
    before = invite(site, image=selfie)
    site.edit("e-1", consent=None)
    expect(site.post(f"{before.route}/approve"), 409, "not_waiting")

    sent, unused = invite(site, image=selfie), invite(site)
    site.edit("e-1", active=False)
    assert unused.has_ended
    expect(site.post("/v1/invitations", json={"subject": "e-1"}), 409, "subject_inactive")
    expect(site.post(f"{sent.route}/approve"), 409, "subject_inactive")


def test_erasure_takes_the_invitations_and_another_gallery_never_sees_them(site, selfie):
    invitee = invite(site, image=selfie)
    with closing(site.server.new_site()) as other, closing(other.with_key("admin", gallery=other.gallery)) as admin:
        expect(admin.get(f"{invitee.route}/image"), 404, "invitation_not_found")
    expect(site.delete("/v1/subjects/e-1"), 204)
    add(site, "e-1")
    expect(site.get(f"{invitee.route}/image"), 404, "invitation_not_found")


@on_both_databases
def test_the_csv_has_everyone_who_needs_a_link(site, selfie):
    add(site, "=1+1", name="@visitor", metadata={"work_email_2": "old@site.example", "E-mail": "desk@site.example"})
    for subject in ("declined", "waiting", "enrolled"):
        add(site, subject, consent={})
    add(site, "left", active=False)
    expect(invite(site, "declined").ask("POST", "/decline"), 204)
    invite(site, "waiting", selfie)
    site.enrol("enrolled", selfie)

    text = expect(site.post("/v1/invitations.csv", json={}), 200).decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [(row["subject"], row["name"], row["email"]) for row in rows] == [
        ("e-1", "Night shift", ""),
        ("'=1+1", "'@visitor", "desk@site.example"),
    ]
    names = [expect(Invitee(site, row["url"].partition("#")[2]).ask(), 200)["name"] for row in rows]
    assert names == ["Night shift", "@visitor"]


def test_a_kiosk_invites_only_where_the_door_allows_it_and_the_holder_has_no_face(site, selfie):
    door = f"/v1/doors/{site.gallery}"
    expect(site.post("/v1/doors", json={"name": site.gallery, "rules": [{"group": "everyone"}]}), 201)
    with closing(site.with_key("identify", gallery=site.gallery, door=site.gallery)) as kiosk:

        def show(badge):
            return kiosk.post(f"{door}/invitations", json={"badge": badge})

        expect(show("0042"), 403, "enrolment_off")
        expect(site.patch(door, json={"enrol_by_badge": True}), 200)
        with closing(site.with_key("enroll")) as desk:
            expect(desk.post(f"{door}/invitations", json={"badge": "0042"}), 403, "door_key_required")
        expect(show("0043"), 409, "not_invited")
        expect(Invitee(site, expect(show("0042"), 201)["token"]).send(selfie), 204)
        expect(show("0042"), 409, "not_invited")
        assert not expect(kiosk.post(f"{door}/attempts", content=selfie), 200)["granted"]

        [waiting] = site.items("/v1/invitations", status="waiting")
        expect(site.post(f"/v1/invitations/{waiting['id']}/approve"), 201)
        assert expect(kiosk.post(f"{door}/attempts", content=selfie), 200)["granted"]
        expect(show("0042"), 409, "not_invited")
    assert (waiting["door"], site.read("/v1/subjects/e-1")["consent"]["basis"]) == (site.gallery, "kiosk")


@on_both_databases
def test_a_restore_reopens_no_link_and_brings_back_no_rejected_photo(site, selfie, tmp_path):
    used, revoked, untouched = invite(site), invite(site), invite(site)
    rejected, waiting = invite(site, image=selfie), invite(site, image=selfie)
    assert site.server.command("backup", tmp_path / "backup").returncode == 0
    expect(used.send(selfie), 204)
    for each in (revoked, rejected):
        expect(site.delete(each.route), 204)
    done = site.server.command("restore", tmp_path / "backup", "--replace")
    assert done.returncode == 0, done.stderr

    assert [each.has_ended for each in (used, revoked, untouched)] == [True, True, False]
    assert [status(site, each) for each in (rejected, waiting)] == ["rejected", "waiting"]
    assert len(pictures_held(site)) == 1
    expect(site.post(f"{waiting.route}/approve"), 201)
