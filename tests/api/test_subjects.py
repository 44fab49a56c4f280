import base64
import io
import json
import zipfile
from unittest.mock import ANY

import numpy as np
import pytest

from tests.generated_faces import face
from tests.servers import eventually, expect

RECORD = {
    "id": "e-1",
    "name": "Zoë O'Neil",
    "badge": "0042",
    "metadata": {"floor": 3, "tags": ["a", None], "note": "nul\0"},
    "active": True,
    "valid_from": "2020-01-01T00:00:00Z",
    "valid_until": "2999-01-01T12:30:00Z",
    "consent": {"given_at": "2020-01-01T00:00:00Z", "basis": "signed form", "note": None},
    "erase_after": "2999-06-01T00:00:00Z",
}


def test_a_record_comes_back_as_it_was_sent(site):
    expect(site.post("/v1/subjects", json=RECORD), 201)
    stored = site.read("/v1/subjects/e-1")
    assert {field: stored[field] for field in RECORD} == RECORD
    assert (stored["status"], stored["photos"], stored["has_face"]) == ("active", 0, False)


def test_an_edit_changes_only_what_it_names(site):
    before = expect(site.post("/v1/subjects", json=RECORD), 201)
    after = site.edit("e-1", badge=None, valid_until="2999-01-01T02:00:00+02:00")
    assert after == before | {"badge": None, "valid_until": "2999-01-01T00:00:00Z", "etag": ANY}


def test_a_renamed_person_keeps_their_face(site):
    site.enrol("old", face(0))
    site.edit("old", id="new")
    assert site.who(face(0, 1)) == "new"
    expect(site.get("/v1/subjects/old"), 404, "subject_not_found")


def test_ids_and_badges_are_unique(site):
    expect(site.post("/v1/subjects", json=RECORD), 201)
    expect(site.post("/v1/subjects", json={"id": "e-2"}), 201)
    expect(site.post("/v1/subjects", json={"id": "e-1"}), 409, "subject_exists")
    expect(site.patch("/v1/subjects/e-2", json={"id": "e-1"}), 409, "subject_exists")
    expect(site.patch("/v1/subjects/e-2", json={"badge": "0042"}), 409, "badge_taken")
    assert site.edit("e-1", id="e-1", badge="0042")["badge"] == "0042"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"activ": False}, "activ"),
        ({"active": None}, "active"),
        ({"valid_until": "2030-01-01"}, "time zone"),
        ({"valid_until": "2019-01-01T00:00:00Z"}, "valid_from"),
        ({"erase_after": "0001-01-01T00:00:00+05:00"}, "erase_after"),
        ({"erase_after": 30}, "erase_after"),
        ({"name": "two\nlines"}, "name"),
    ],
)
def test_a_bad_edit_names_its_cause_and_changes_nothing(site, change, named):
    before = expect(site.post("/v1/subjects", json=RECORD), 201)
    assert named in expect(site.patch("/v1/subjects/e-1", json=change), 422, "invalid_request")["detail"]
    assert site.read("/v1/subjects/e-1") == before


@pytest.mark.parametrize(
    ("sent", "stored"),
    [("1980-01-01T00:00:00+05:00", "1979-12-31T19:00:00Z"), ("9000-12-31T23:00:00-05:00", "9001-01-01T04:00:00Z")],
)
def test_a_time_at_the_edge_of_the_range_is_read_back(site, sent, stored):
    expect(site.post("/v1/subjects", json={"id": "e-1", "consent": {"given_at": sent}}), 201)
    assert site.read("/v1/subjects")["items"][0]["consent"]["given_at"] == stored


def test_json_is_read_however_it_is_labelled(site):
    form = {"content-type": "application/x-www-form-urlencoded"}
    expect(site.post("/v1/subjects", content=b'\xef\xbb\xbf{"id": "a"}\r\n', headers=form), 201)
    for broken in (b'{"id": "\\ud800"}', b'{"id": "b", "metadata": {"x": NaN}}', '{"id": "é"}'.encode("latin-1")):
        expect(site.post("/v1/subjects", content=broken), 400, "invalid_json")


def test_paging_visits_everyone_once(site):
    for number in range(7):
        expect(site.post("/v1/subjects", json={"id": f"p{number}"}), 201)
    first = site.read("/v1/subjects", limit=4)
    expect(site.delete("/v1/subjects/p3"), 204)
    second = site.read("/v1/subjects", limit=4, cursor=first["next_cursor"])
    assert [each["id"] for each in first["items"] + second["items"]] == [f"p{number}" for number in range(7)]
    assert second["next_cursor"] is None


def test_search_takes_its_text_literally(site):
    for record in ({"id": "a_b"}, {"id": "axb", "name": "Front Desk"}, {"id": "c", "badge": "9001"}):
        expect(site.post("/v1/subjects", json=record), 201)
    found = {text: [each["id"] for each in site.items("/v1/subjects", q=text)] for text in ("a_b", "%", "desk", "900")}
    assert found == {"a_b": ["a_b"], "%": [], "desk": ["axb"], "900": ["c"]}


def test_the_export_holds_everything(site):
    image_id = site.enrol("ann", face(0))["photos"][0]["image_id"]
    site.enrol("bob", face(1))
    model = site.train(method="template")
    site.identify(face(0, 1))
    export = site.read("/v1/subjects/ann/export")
    assert site.items("/v1/events")[0]["type"] == "subject.exported"

    [image] = export["images"]
    assert base64.b64decode(image["jpeg"]) == site.read(f"/v1/subjects/ann/images/{image_id}")
    np.testing.assert_allclose(export["templates"]["classic"], image["vectors"]["classic"], atol=1e-6)
    assert export["models"] == [model["id"]]
    assert [event["type"] for event in export["events"]] == ["subject.enrolled", "recognition.match"]


def test_a_photo_is_reached_only_through_its_owner(site):
    image_id = site.enrol("ann", face(0))["photos"][0]["image_id"]
    site.enrol("bob", face(1))
    for method in ("GET", "DELETE"):
        expect(site.request(method, f"/v1/subjects/bob/images/{image_id}"), 404, "image_not_found")


def test_people_are_purged_when_their_time_is_up(sqlite_server):
    site = sqlite_server.new_site()
    site.enrol("visitor", face(0))
    site.enrol("staff", face(1))
    site.edit("staff", erase_after="2999-01-01T00:00:00Z")
    site.edit("visitor", erase_after="2001-01-01T00:00:00Z")
    assert site.who(face(0, 1)) is None
    eventually(lambda: site.get("/v1/subjects/visitor").status_code == 404)
    assert site.who(face(1, 1)) == "staff"


def test_changing_part_of_a_consent_keeps_the_rest(site):
    consent = {"given_at": "2020-01-01T00:00:00Z", "basis": "signed form", "note": None}
    expect(site.post("/v1/subjects", json={"id": "ann", "consent": consent}), 201)
    assert site.edit("ann", consent={"note": "filed"})["consent"] == consent | {"note": "filed"}


def test_text_that_outgrows_its_limit_when_normalised_is_refused(site):
    expect(site.post("/v1/subjects", json={"id": "ann", "consent": {"note": "\u0958" * 101}}), 422, "invalid_request")


def test_a_stale_tag_changes_and_erases_nothing(site):
    def send(method, tag, **request):
        return site.request(method, "/v1/subjects/ann", headers={"If-Match": tag}, **request)

    record = {"id": "ann", "groups": ["vault"]}
    first = site.post("/v1/subjects", json=record).headers["etag"]
    site.enrol("ann", face(0))
    assert site.get("/v1/subjects/ann").headers["etag"] == site.items("/v1/subjects")[0]["etag"] == first
    second = expect(send("PATCH", first, json={"groups": []}), 200)["etag"]
    expect(send("PATCH", first, json=record), 412, "record_changed")
    expect(send("DELETE", first), 412, "record_changed")
    expect(send("DELETE", second), 204)
    expect(site.post("/v1/subjects", json=record), 201)
    expect(send("DELETE", first), 412, "record_changed")


def test_groups_are_counted_and_filtered_whatever_their_case(site):
    for subject, groups in {"a": ["Büro", "50%"], "b": ["BÜRO", "Büro"], "c": ["büro 2"], "d": []}.items():
        expect(site.post("/v1/subjects", json={"id": subject, "groups": groups}), 201)
    first = site.read("/v1/groups", limit=2)
    groups = first["items"] + site.read("/v1/groups", cursor=first["next_cursor"])["items"]
    assert [(each["name"], each["subjects"]) for each in groups] == [("50%", 1), ("Büro", 2), ("büro 2", 1)]
    for group, members in {"büro": "ab", "%": "", "Everyone": "abcd"}.items():
        assert [each["id"] for each in site.items("/v1/subjects", group=group, sort="name")] == list(members)


def test_the_log_has_old_and_new_values_until_the_person_is_erased(site):
    expect(site.post("/v1/subjects", json={"id": "ann", "name": "Ann", "groups": ["staff"]}), 201)
    site.edit("ann", name="Ann", groups=[])
    updated, created = site.items("/v1/events", type="subject")
    assert updated["changes"] == {"groups": {"old": ["staff"], "new": []}}
    assert created["changes"]["name"] == {"old": None, "new": "Ann"}
    expect(site.delete("/v1/subjects/ann"), 204)
    assert not any(event["changes"] for event in site.items("/v1/events", type="subject"))


def test_the_zip_export_has_a_page_the_photos_and_the_events(site):
    image_id = site.enrol("ann", face(0), name="<b>Zoë</b>")["photos"][0]["image_id"]
    site.enrol("bob", face(1), name="Somebody Else")
    site.identify(face(0, 1))
    archive = zipfile.ZipFile(io.BytesIO(site.with_key("privacy").read("/v1/subjects/ann/export", format="zip")))
    photo, page = f"photos/enrolled-{image_id}.jpg", archive.read("index.html").decode()
    assert archive.read(photo) == site.read(f"/v1/subjects/ann/images/{image_id}")
    assert all(part in page for part in (f'src="{photo}"', "&lt;b&gt;Zoë", "recognition.match"))
    assert "<b>" not in page
    assert b"recognition.match" in archive.read("events.csv")
    assert json.loads(archive.read("data.json"))["subject"]["id"] == "ann"
    assert not any(b"Somebody Else" in archive.read(name) for name in archive.namelist())
