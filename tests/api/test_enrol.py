import base64
import io
import json
import unicodedata
from contextlib import closing
from unittest.mock import ANY
from urllib.parse import quote

import pytest
from PIL import Image

from tests.generated_faces import face
from tests.servers import expect
from tests.shared_data import shared


@pytest.fixture
def site(sqlite_server):
    with closing(sqlite_server.new_site()) as client:
        yield client


def counts(site):
    gallery = site.read(f"/v1/galleries/{site.gallery}")
    return gallery["subjects"], gallery["photos"]


def test_each_photo_gets_a_result(server):
    site = server.new_site()
    enrolled = site.enrol("ann", face(0, 0), b"not a photo", face(0, 1), face(0, 0))
    assert [photo["status"] for photo in enrolled["photos"]] == ["stored", "refused", "stored", "already_stored"]
    assert enrolled["created"]
    assert counts(site) == (1, 2)


def test_the_same_bytes_are_stored_once(site):
    first, again = site.enrol("ann", face(0)), site.enrol("ann", face(0))
    assert again["photos"][0]["image_id"] == first["photos"][0]["image_id"]
    assert not again["created"]
    assert counts(site) == (1, 1)


@pytest.mark.parametrize("spoil", [lambda _: b"plain text", lambda png: png[: len(png) // 2]], ids=["text", "cut"])
def test_a_file_that_is_no_image_stores_nothing(site, spoil):
    problem = expect(site.try_enrol("ann", spoil(face(0))), 422)
    assert problem["code"] == problem["photos"][0]["code"]
    assert counts(site) == (0, 0)
    assert site.items("/v1/subjects") == []
    assert not site.read(f"/v1/galleries/{site.gallery}")["pinned"]


def test_a_photo_without_a_face_is_refused_even_with_force(site):
    Image.new("RGB", (300, 300), "grey").save(blank := io.BytesIO(), "PNG")
    expect(site.try_enrol("ann", blank.getvalue(), cropped=False, force=True), 422, "no_face")


def test_a_face_cannot_be_enrolled_as_two_people(site):
    site.enrol("ann", face(0))
    assert "ann" in expect(site.try_enrol("bob", face(0, 1)), 422, "already_enrolled")["detail"]
    assert "ann" not in site.with_key("enroll").try_enrol("bob", face(0, 1)).text
    site.enrol("twin", face(0, 1), force=True)


def test_an_enroll_key_cannot_put_a_stranger_on_a_record(site):
    desk = site.with_key("enroll")
    desk.enrol("ann", face(0))
    for stranger in range(1, 6):
        expect(desk.try_enrol("ann", face(stranger, 0), face(stranger, 1)), 422, "unlike_subject")
    expect(desk.try_enrol("ann", face(1), force=True), 403, "role_required")
    assert [photo["status"] for photo in desk.enrol("ann", face(0, 1), face(1))["photos"]] == ["stored", "refused"]
    assert site.who(face(1, 2)) is None


def test_an_enroll_key_may_fill_a_new_record_but_not_an_emptied_one(site):
    desk = site.with_key("enroll")
    expect(site.post("/v1/subjects", json={"id": "ann", "badge": "1"}), 201)
    image_id = desk.enrol("ann", face(0))["photos"][0]["image_id"]
    expect(site.delete(f"/v1/subjects/ann/images/{image_id}"), 204)
    expect(desk.try_enrol("ann", face(1)), 403, "role_required")
    site.enrol("ann", face(0, 1))


def test_an_enroll_key_cannot_make_two_people_share_a_new_record(site):
    photos = site.with_key("enroll").enrol("ann", face(0), face(1), face(0, 1))["photos"]
    assert [photo["code"] for photo in photos] == [None, "unlike_subject", None]


def test_a_photo_of_the_wrong_person_is_refused_and_logged(neural_site, orl):
    neural_site.enrol("ann", orl(1))
    for stranger in (2, 3, 4):
        expect(neural_site.try_enrol("ann", orl(stranger)), 422, "unlike_subject")
    event = neural_site.items("/v1/events")[0]
    assert (event["type"], event["subject"], event["refused_subject"]) == ("photo.refused", None, "ann")
    assert counts(neural_site) == (1, 1)


def test_nobody_whom_the_door_denies_can_enrol_under_a_new_id(neural_server, orl):
    site = neural_server.new_site(pipeline="classic", cropped=False)
    for person in range(1, 13):
        site.enrol(f"s{person}", orl(person), force=True)
        site.edit(f"s{person}", active=False)
    photos = [orl(person, photo) for person in range(7, 13) for photo in range(2, 11)]
    denied = [photo for photo in photos if site.identify(photo)["decision"] == "denied"]
    assert len(denied) > 10
    assert {site.try_enrol("new", photo).status_code for photo in denied} == {422}


RECORD = {
    "name": "Zoë",
    "badge": "0042",
    "groups": ["Sales, EMEA", "staff"],
    "active": False,
    "valid_until": "2999-01-01T00:00:00Z",
    "consent": {"given_at": "2020-01-01T00:00:00Z", "basis": "form", "note": None},
    "metadata": {"floor": 3},
}
AS_TEXT = RECORD | {name: json.dumps(RECORD[name]) for name in ("consent", "metadata")}


@pytest.mark.parametrize("place", ["query", "form", "json"])
def test_one_call_makes_the_record_and_may_be_repeated(sqlite_server, place):
    site = sqlite_server.new_site(require_consent=True)
    request = {
        "query": {"content": face(0), "params": AS_TEXT | {"subject": "ann"}},
        "form": {"files": {"a": face(0)}, "data": AS_TEXT | {"subject": "ann", "groups": json.dumps(RECORD["groups"])}},
        "json": {"json": RECORD | {"subject": "ann", "image": wrapped(face(0))}},
    }[place]
    assert [expect(site.post("/v1/enroll", **request), 201)["created"] for _ in range(2)] == [True, False]
    assert RECORD.items() <= site.read("/v1/subjects/ann").items()
    for different in ({"name": "Ann"}, {"active": True}, {"groups": ["staff"]}, {"consent": '{"basis": "oral"}'}):
        assert "PATCH" in expect(site.try_enrol("ann", face(0, 1), **different), 409, "subject_differs")["detail"]
    assert counts(site) == (1, 1)


def test_the_record_and_the_photos_are_stored_together_or_not_at_all(server):
    site = server.new_site()
    site.enrol("ann", face(0), badge="1")
    expect(site.try_enrol("bob", face(1), badge="1"), 409, "badge_taken")
    expect(site.try_enrol("bob", face(0, 1), name="Bob"), 422, "already_enrolled")
    assert "JSON" in expect(site.try_enrol("bob", face(1), consent="yes"), 422, "invalid_request")["detail"]
    assert counts(site) == (1, 1)


def test_a_key_gives_only_its_groups_and_a_first_face_only_within_them(site):
    desk = site.with_key("enroll", groups=["Visitors"])
    expect(desk.post("/v1/subjects", json={"id": "a", "groups": ["visitors", "vault"]}), 403, "group_forbidden")
    expect(desk.try_enrol("a", face(0), groups=["vault"]), 403, "group_forbidden")
    expect(site.with_key("enroll").try_enrol("a", face(0), groups=["visitors"]), 403, "group_forbidden")
    desk.enrol("a", face(0), groups=["visitors"])

    expect(site.post("/v1/subjects", json={"id": "boss", "groups": ["vault"]}), 201)
    expect(desk.try_enrol("boss", face(1)), 403, "group_forbidden")
    site.enrol("boss", face(1))
    desk.enrol("boss", face(1, 1))


def test_an_admin_is_asked_about_a_photo_that_would_fail_verification(neural_server, orl):
    site = neural_server.new_site(pipeline="classic", cropped=False)
    site.enrol("ann", orl(1), force=True)
    strangers = [orl(person) for person in range(2, 22) if site.verify(orl(person), subject="ann")["subject"] is None]
    assert len(strangers) > 15
    assert {site.try_enrol("ann", photo).status_code for photo in strangers} == {422}
    expect(site.with_key("enroll").try_enrol("ann", orl(2), confirm=True), 403, "role_required")
    site.enrol("ann", orl(2), confirm=True)


def test_a_poster_behind_a_live_person_is_not_enrolled(neural_site):
    expect(neural_site.try_enrol("ann", shared("data/faults/poster.jpg").read_bytes()), 422, "face_not_live")


def test_an_import_does_not_bring_back_a_deleted_photo(server):
    site = server.new_site()
    image_id = site.enrol("ann", face(0), face(0, 1))["photos"][0]["image_id"]
    expect(site.delete(f"/v1/subjects/ann/images/{image_id}"), 204)
    again = site.enrol("ann", face(0), face(0, 1), face(0, 2), skip_deleted=True)["photos"]
    assert [each["code"] or each["status"] for each in again] == ["photo_deleted", "already_stored", "stored"]
    assert site.enrol("ann", face(0))["photos"][0]["status"] == "stored"


@pytest.mark.parametrize(("kind", "size"), [("GIF", (317, 317)), ("BMP", (243, 290))])
def test_an_image_whose_header_reads_like_a_form_is_still_an_image(site, kind, size):
    Image.new("RGB", size, "grey").save(file := io.BytesIO(), kind)
    assert b"=" in file.getvalue()[:8]
    assert site.identify(file.getvalue())["decision"] == "no_face"


def wrapped(data):
    return "data:image/png;base64," + base64.encodebytes(data).decode()


def by_hand(data):
    head = b'--edge\r\nContent-Disposition: form-data; name="frame"\r\n\r\n'
    return {"content": head + data + b"\r\n--edge--", "headers": {"content-type": "multipart/form-data;boundary=edge"}}


WAYS_TO_SEND = {
    "raw": lambda data: {"content": data, "headers": {"content-type": "image/png"}},
    "raw, unlabelled": lambda data: {"content": data},
    "raw, as curl labels it": lambda data: {
        "content": data,
        "headers": {"content-type": "application/x-www-form-urlencoded"},
    },
    "raw, labelled JSON": lambda data: {"content": data, "headers": {"content-type": "application/json"}},
    "raw, labelled multipart": lambda data: {"content": data, "headers": {"content-type": "multipart/form-data"}},
    "chunked": lambda data: {"content": iter([data[:100], data[100:]])},
    "file": lambda data: {"files": {"anything": ("x.txt", data, "text/plain")}},
    "file beside an empty input": lambda data: {"files": [("a", ("", b"")), ("b", ("x", data))]},
    "part without a filename": by_hand,
    "base64": lambda data: {"json": {"image": base64.b64encode(data).decode()}},
    "base64, unpadded and URL-safe": lambda data: {
        "json": {"image": base64.urlsafe_b64encode(data).decode().rstrip("=")}
    },
    "data URL in lines": lambda data: {"json": {"image": wrapped(data)}},
    "JSON with a BOM, unlabelled": lambda data: {"content": json.dumps({"image": wrapped(data)}).encode("utf-8-sig")},
    "base64 in a form": lambda data: {"data": {"image": wrapped(data)}},
    "base64 in a part": lambda data: {"files": {"image": (None, wrapped(data))}},
}


def test_every_way_of_sending_a_photo_gives_the_same_answer(site):
    site.enrol("ann", face(0))
    expected = site.identify(face(0, 1)) | {"event_id": ANY}
    assert expected["subject"] == "ann"
    for way, request in WAYS_TO_SEND.items():
        assert site.post("/v1/identify", **request(face(0, 1))).json() == expected, way


def test_options_may_come_beside_the_image(site):
    expect(site.post("/v1/enroll", files={"photo": face(0)}, data={"subject": "Zoë"}), 201)
    expect(site.post("/v1/enroll", json={"subject": 1042, "image": [wrapped(face(1)), wrapped(face(1, 1))]}), 201)
    assert [(each["id"], each["photos"]) for each in site.items("/v1/subjects")] == [("Zoë", 1), ("1042", 2)]

    torn = site.post("/v1/enroll", files={"photo": face(2)}, data={"subject": "a"}, params={"subject": "b"})
    assert "disagree" in expect(torn, 422, "invalid_request")["detail"]


@pytest.mark.parametrize(
    ("request_", "status", "code"),
    [
        ({}, 422, "no_image"),
        ({"json": {"photo": "x"}}, 422, "no_image"),
        ({"json": {"image": 5}}, 422, "invalid_base64"),
        ({"json": {"image": "é"}}, 422, "invalid_base64"),
        ({"content": b'{"image": '}, 400, "invalid_json"),
        ({"content": b"--edge\r\n"}, 400, "invalid_multipart"),
        (by_hand(b"x") | {"content": by_hand(b"x" * 2000)["content"][:-20]}, 400, "invalid_multipart"),
        ({"files": [("a", b"1")] * 11}, 413, "too_many_photos"),
        ({"json": {"image": "", "max_faces": 0}}, 422, "invalid_request"),
    ],
)
def test_a_bad_body_is_named(site, request_, status, code):
    expect(site.post("/v1/identify", **request_), status, code)


AWKWARD_IN_SQL = ["Zoë O'Neil", "100%", "a\\b", "名前"]
AWKWARD_IN_A_PATH = ["[test]", "=1+1", "%2F", 'a"b', "a?b#c&d", "<b>x", "...", "export"]


def test_any_id_that_can_be_created_works_on_every_route(server):
    site = server.new_site()
    for person, subject in enumerate(AWKWARD_IN_SQL + ([] if server.settings["database_url"] else AWKWARD_IN_A_PATH)):
        path = f"/v1/subjects/{quote(subject, safe='')}"
        image_id = site.enrol(subject, face(person), face(person, 1))["photos"][0]["image_id"]
        assert site.who(face(person, 2)) == site.verify(face(person, 2), subject=subject)["subject"] == subject
        assert site.read(path)["id"] == site.read(f"{path}/export")["subject"]["id"] == subject
        assert [each["id"] for each in site.items("/v1/subjects", q=subject)] == [subject]
        assert {event["subject"] for event in site.items("/v1/events", subject=subject)} == {subject}
        assert expect(site.patch(path, json={"name": subject}), 200)["name"] == subject
        assert site.read(f"{path}/images/{image_id}").startswith(b"\xff\xd8")
        expect(site.delete(f"{path}/images/{image_id}"), 204)
        assert len(site.items(f"{path}/images")) == 1
        expect(site.delete(path), 204)
        expect(site.get(path), 404, "subject_not_found")


def test_ids_are_normalised(server):
    site = server.new_site()
    site.enrol(unicodedata.normalize("NFD", " Zoë "), face(0))
    assert not site.enrol("Zoë", face(0, 1))["created"]
    assert site.read(f"/v1/subjects/{unicodedata.normalize('NFD', 'Zoë')}")["photos"] == 2


def test_ids_that_could_not_work_are_refused(site):
    for subject in [
        "a/b",
        "..",
        ".",
        "<b>x</b>",
        "",
        " ",
        "UnKnown",
        "ｕｎｋｎｏｗｎ",
        "a\nb",
        "a\0",
        "\u202eabc",
        "x" * 129,
    ]:
        expect(site.try_enrol(subject, face(0)), 422, "invalid_request")
        expect(site.post("/v1/subjects", json={"id": subject}), 422, "invalid_request")
    expect(site.post("/v1/enroll", content=face(0)), 422, "invalid_request")
    assert counts(site) == (0, 0)


@pytest.mark.parametrize("place", range(5))
def test_the_agreeing_majority_is_kept_wherever_the_stranger_comes(neural_site, orl, place):
    photos = [orl(1, number) for number in range(1, 5)]
    photos.insert(place, orl(2))
    codes = [photo["code"] for photo in neural_site.enrol("ann", *photos)["photos"]]
    assert codes == ["unlike_subject" if at == place else None for at in range(5)]
    assert (neural_site.who(orl(1, 7)), neural_site.who(orl(2, 7))) == ("ann", None)


def test_without_a_majority_nothing_is_stored(site):
    desk = site.with_key("enroll")
    for photos in ([face(0), face(1)], [face(0), face(0, 1), face(1), face(1, 1)], [face(0), face(1), face(2)]):
        expect(desk.try_enrol("ann", *photos), 422, "unlike_subject")
    assert counts(site) == (0, 0)


def test_a_late_upload_does_not_bring_back_an_erased_person(site):
    expect(site.post("/v1/subjects", json={"id": "ann"}), 201)
    site.enrol("ann", face(0), create=False)
    expect(site.delete("/v1/subjects/ann"), 204)
    expect(site.try_enrol("ann", face(0, 1), create=False), 404, "subject_not_found")
    assert counts(site) == (0, 0)
