"""Galleries that require consent, and ending a visit."""

import pytest

from tests.addons.doors.test_doors import Door
from tests.generated_faces import face
from tests.servers import expect

AHEAD = "2999-01-01T00:00:00Z"


def require_consent(site, required=True):
    gallery = expect(site.patch(f"/v1/galleries/{site.gallery}", json={"require_consent": required}), 200)
    assert gallery["require_consent"] is required


def test_nobody_is_enrolled_without_consent(server):
    site = server.new_site(require_consent=True)
    desk = site.with_key("enroll")
    for subject, consent in (("silent", None), ("early", {"given_at": AHEAD}), ("willing", {"basis": "form"})):
        expect(desk.post("/v1/subjects", json={"id": subject, "consent": consent}), 201)
    for subject in ("new", "silent", "early"):
        expect(site.try_enrol(subject, face(0), force=True), 409, "consent_required")
        form = {"files": {"image": face(0)}, "data": {"userid": subject}}
        assert "requires consent" in site.post("/v1/vision/face/register", **form).json()["error"]
    desk.enrol("willing", face(0))
    assert {each["id"]: (each["status"], each["photos"]) for each in site.items("/v1/subjects")} == {
        "silent": ("no_consent", 0),
        "early": ("no_consent", 0),
        "willing": ("active", 1),
    }
    assert [each["id"] for each in site.items("/v1/subjects", status="no_consent")] == ["silent", "early"]
    assert [each["id"] for each in site.items("/v1/subjects", status="active")] == ["willing"]
    require_consent(site, False)
    site.edit("willing", consent=None)
    assert [each["id"] for each in site.items("/v1/subjects", status="no_consent")] == ["willing"]


@pytest.mark.parametrize("lack", [None, {"given_at": AHEAD}])
def test_without_consent_nobody_is_matched_by_any_route(sqlite_server, lack):
    site = sqlite_server.new_site()
    site.enrol("ann", face(0), cropped=False)
    door, probe = Door(site), face(0, 1)

    def answers():
        deepstack = site.post("/v1/vision/face/recognize", files={"image": probe}).json()
        compreface = site.post("/api/v1/recognition/recognize", files={"file": probe}).json()
        return [
            site.identify(probe, cropped=False)["decision"],
            site.verify(probe, subject="ann", cropped=False)["decision"],
            deepstack["predictions"][0]["userid"],
            compreface["result"][0]["subjects"][0]["subject"],
            door.reason(probe),
            site.read(f"{door.path}/access", subject="ann")["reason"],
        ]

    admitted = ["match", "match", "ann", "ann", None, None]
    require_consent(site)
    site.edit("ann", consent={"basis": "form"})
    assert answers() == admitted
    assert site.edit("ann", consent=lack)["status"] == "no_consent"
    assert answers() == ["denied", "denied", "unknown", "unknown", "no_consent", "no_consent"]
    require_consent(site, False)
    if lack is None:
        assert answers() == ["denied", "denied", "unknown", "unknown", "no_consent", "no_consent"], "it was withdrawn"
        assert "withdrew" in expect(site.try_enrol("ann", probe), 409, "consent_required")["detail"]
        assert site.edit("ann", consent={"given_at": AHEAD})["status"] == "no_consent"
        assert site.edit("ann", consent={"given_at": "2020-01-01T00:00:00Z"})["consent_withdrawn_at"] is None
    assert answers() == admitted


def test_sending_back_a_record_without_consent_withdraws_nothing(site):
    expect(site.post("/v1/subjects", json={"id": "ann"}), 201)
    assert site.edit("ann", name="Ann", consent=None)["status"] == "active"


def test_drop_in_routes_neither_lend_nor_lose_consent(site):
    for person, subject in enumerate(["willing", "silent"]):
        site.enrol(subject, face(person))
    site.edit("willing", consent={})
    require_consent(site)
    for source, target in (("silent", "willing"), ("willing", "silent")):
        assert "consent" in site.put(f"/api/v1/recognition/subjects/{source}", json={"subject": target}).text
    expect(site.post("/v1/vision/face/delete", data={"userid": "willing"}), 200)
    assert not site.enrol("willing", face(0))["created"]


def test_an_enroll_key_ends_a_visit_and_can_give_no_access(site):
    desk = site.with_key("enroll")
    people = {
        "here": {"valid_until": AHEAD},
        "expected": {"valid_from": "2998-01-01T00:00:00Z", "erase_after": AHEAD},
        "gone": {"valid_until": "2001-01-01T00:00:00Z", "active": False},
        "staff": {},
    }
    for subject, fields in people.items():
        expect(desk.post("/v1/subjects", json={"id": subject} | fields), 201)
    desk.enrol("here", face(0))
    assert site.who(face(0, 1)) == "here"

    def end(subject, key=desk):
        return key.post(f"/v1/subjects/{subject}/end-visit")

    assert [expect(end(subject), 200)["status"] for subject in ("here", "expected")] == ["expired"] * 2
    assert site.identify(face(0, 1))["decision"] == "denied"
    [event] = site.items("/v1/events", type="subject.updated", subject="here")
    assert (event["key_name"], event["details"]["fields"]) == ("enroll key", ["valid_until"])
    assert site.read("/v1/subjects/gone") == expect(end("gone"), 200)
    expect(end("staff"), 403, "role_required")
    assert expect(end("staff", site), 200)["status"] == "expired"
    site.edit("expected", name="The record can still be edited")


def test_the_desk_gives_a_returning_visitor_a_new_visit_and_nobody_else(site):
    desk, visit = site.with_key("enroll", groups=["Visitors"]), {"valid_until": "2998-01-01T00:00:00Z"}
    ended = {"valid_until": "2020-01-01T00:00:00Z", "groups": ["visitors"]}
    desk.enrol("guest", face(0), erase_after="2100-01-01T00:00:00Z", **ended)
    site.enrol("former staff", face(1), **ended | {"groups": ["staff"]})
    site.enrol("barred", face(2), active=False, **ended)

    refusals = [expect(desk.try_enrol("new", face(person, 1)), 422, "already_enrolled") for person in range(3)]
    assert [each["photos"][0].get("holder", {}).get("id") for each in refusals] == ["guest", None, None]
    assert "new-visit" in refusals[0]["detail"]
    expect(desk.post("/v1/subjects/former staff/new-visit", json=visit), 403, "role_required")
    expect(desk.post("/v1/subjects/barred/new-visit", json=visit), 409, "subject_suspended")
    expect(desk.post("/v1/subjects/guest/new-visit", json=visit | {"groups": ["staff"]}), 403, "group_forbidden")
    expect(desk.post("/v1/subjects/guest/new-visit", json=ended), 422, "invalid_request")
    assert expect(desk.post("/v1/subjects/guest/new-visit", json=visit), 200)["erase_after"].startswith("3078-")
    assert [site.who(face(person, 1)) for person in range(3)] == ["guest", None, None]

    expect(site.delete(f"/v1/subjects/guest/images/{site.read('/v1/subjects/guest')['first_image_id']}"), 204)
    desk.enrol("guest", face(0, 2))


def test_a_new_visit_moves_a_far_erasure_no_further_than_a_time_can_be(site):
    record = {"id": "guest", "valid_until": "2020-01-01T00:00:00Z", "erase_after": "8999-01-01T00:00:00Z"}
    expect(site.post("/v1/subjects", json=record), 201)
    guest = expect(site.post("/v1/subjects/guest/new-visit", json={"valid_until": AHEAD}), 200)
    assert guest["erase_after"] == "9000-01-01T00:00:00Z"
