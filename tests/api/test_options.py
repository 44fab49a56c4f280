"""An option is honoured or refused, never silently dropped."""

import json

import pytest

from tests.generated_faces import face
from tests.servers import expect


def refusal(response):
    return expect(response, 422, "invalid_request")["detail"]


@pytest.mark.parametrize(
    ("method", "path", "option", "advice"),
    [
        ("DELETE", "/v1/subjects/ann", "galery", "`gallery`"),
        ("DELETE", "/v1/subjects/ann", "Gallery", "`gallery`"),
        ("DELETE", "/v1/subjects/ann", "gallery_name", "`gallery`"),
        ("DELETE", "/v1/subjects/ann", "dry_run", "Its options are: gallery"),
        ("PATCH", "/v1/subjects/ann", "active", "JSON body"),
        ("POST", "/v1/keys", "galery", "`gallery`"),
        ("POST", "/v1/keys", "valid_until", "would ignore"),
        ("POST", "/v1/train", "method", "JSON body"),
        ("POST", "/v1/identify", "dry-run", "`dry_run`"),
        ("POST", "/v1/identify", "dryRun", "`dry_run`"),
        ("POST", "/v1/identify", "badge", "/v1/verify"),
        ("POST", "/v1/identify", "bagde", "/v1/verify"),
        ("POST", "/v1/identify", "subject", "/v1/verify"),
        ("POST", "/v1/identify", "threshold", "gallery"),
        ("POST", "/v1/identify", "require", "door"),
        ("POST", "/v1/identify", "require_consent", "gallery"),
        ("POST", "/v1/enroll", "expires_at", "`valid_until`"),
        ("POST", "/v1/enroll", "enabled", "`active`"),
        ("POST", "/v1/verify", "top_k", "/v1/identify"),
        ("POST", "/v1/enroll", "valid_to", "`valid_until`"),
        ("POST", "/v1/identify", "valid_until", "/v1/subjects"),
        ("POST", "/v1/compare", "target_fpir", "`target_fmr`"),
        ("POST", "/v1/enroll", "dry_run", "/v1/identify"),
        ("GET", "/v1/subjects", "active", "status"),
        ("GET", "/v1/events", "badge", "subject"),
        ("GET", "/v1/events/stream", "subject", "would ignore"),
        ("GET", "/v1/jobs", "kind", "would ignore"),
    ],
)
def test_a_misplaced_option_says_what_to_send(sqlite_server, method, path, option, advice):
    site = sqlite_server.site()
    assert advice in refusal(site.request(method, path, params={option: "1"}))


def test_every_option_of_every_route_is_refused_when_misspelt(sqlite_server):
    site, checked = sqlite_server.new_site(), 0
    for path, operations in site.read("/openapi.json")["paths"].items():
        for method, operation in operations.items():
            query = [each for each in operation.get("parameters", []) if each["in"] == "query"]
            names = [each["name"] for each in query if not each["required"]]  # a required one cannot be missed
            for name in (name for name in names if len(name) > 4):
                reply = site.request(method, path.replace("{", "").replace("}", ""), params={name[:2] + name[3:]: "1"})
                assert (reply.status_code in (400, 422), f"`{name}`" in reply.text) == (True, True), (method, path)
                checked += 1
    assert checked > 50


def test_a_form_is_held_to_the_same_rule(site):
    files = {"photo": face(0)}
    for fields in ({"activ": "false"}, {"valid-until": "2001-01-01T00:00:00Z"}, {"galery": "annex"}):
        refusal(site.post("/v1/enroll", params={"subject": "ann"}, files=files, data=fields))
    assert site.items("/v1/subjects") == []
    site.enrol("ann", face(0))
    assert "/v1/verify" in refusal(site.post("/v1/identify", files=files, data={"badge": "7"}))
    assert "twice" in refusal(site.post("/v1/verify", files=files, data={"subject": ["bob", "ann"]}))
    for body in ({"data": {"gallery": "annex"}}, {"json": {"gallery": "annex"}}):
        assert "in the query" in refusal(site.request("DELETE", "/v1/subjects/ann", **body))
    assert site.who(face(0, 1)) == "ann"


def test_a_form_carries_a_new_subjects_lists_and_long_metadata(site):
    metadata = {"note": "é" * 1000}
    fields = {"subject": "ann", "groups": ["staff", "lab"], "metadata": json.dumps(metadata, ensure_ascii=False)}
    assert len(expect(site.post("/v1/enroll", files={"photo": face(0)}, data=fields), 201)["photos"]) == 1
    record = site.read("/v1/subjects/ann")
    assert (record["groups"], record["metadata"]) == (["staff", "lab"], metadata)


def test_a_drop_in_subject_cannot_be_sent_with_a_restriction(site):
    path = "/api/v1/recognition/subjects"
    assert "/v1/subjects" in expect(site.post(path, json={"subject": "ann", "active": False}), 400)["message"]
    expect(site.post(path, json={"subject": "ann", "client": "7.1"}), 201)


def test_a_decision_is_no_filter_for_a_door(site):
    assert "door.refused" in refusal(site.get("/v1/events", params={"door": "lobby", "decision": "denied"}))


def test_two_values_for_one_option_are_refused(site):
    assert "twice" in refusal(site.get("/v1/events", params={"type": ["key", "model"]}))


def test_the_extras_of_a_camera_pass(site):
    site.enrol("ann", face(0))
    extras = dict.fromkeys(["t", "_", "channel", "camera", "name", "time", "timestamp", "type", "status", "uid"], "1")
    assert site.identify(face(0, 1), **extras)["subject"] == "ann"
    assert expect(site.post("/v1/identify", files={"photo": face(0, 1)}, data=extras), 200)["subject"] == "ann"
    assert len(site.items("/v1/subjects", t="1")) == 1


def test_events_and_subjects_are_filtered(site):
    site.enrol("active", face(0))
    site.enrol("suspended", face(1))
    site.edit("suspended", active=False, valid_until="2001-01-01T00:00:00Z")
    for record in (
        {"id": "expired", "valid_until": "2001-01-01T00:00:00Z"},
        {"id": "not_yet_valid", "valid_from": "2999-01-01T00:00:00Z"},
    ):
        expect(site.post("/v1/subjects", json=record), 201)
    for status in ("active", "suspended", "expired", "not_yet_valid"):
        assert [(each["id"], each["status"]) for each in site.items("/v1/subjects", status=status)] == [
            (status, status)
        ]
    assert [each["id"] for each in site.items("/v1/subjects", has_face=False)] == ["expired", "not_yet_valid"]
    assert [each["id"] for each in site.items("/v1/subjects", has_face=True)] == ["active", "suspended"]

    for person in range(3):
        site.identify(face(person, 1))
    assert [each["refused_subject"] for each in site.items("/v1/events", decision="denied")] == ["suspended"]


def test_keys_are_listed_by_the_gallery_that_they_may_use(site):
    other = site.server.new_site()
    other.with_key("identify", gallery=other.gallery)
    site.with_key("identify", gallery=site.gallery)
    assert {key["gallery"] for key in site.items("/v1/keys")} == {None, site.gallery}
