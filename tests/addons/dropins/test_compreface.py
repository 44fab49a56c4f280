"""What the SDK does not reach: paging, bulk deletion, roles and errors."""

import base64
from uuid import uuid4

import httpx
import pytest

from tests.generated_faces import face
from tests.mostly_sqlite import on_both_databases
from tests.servers import ADMIN_KEY, expect
from tests.shared_data import shared

CROP = {"detect_faces": False}


@pytest.fixture
def office(site):
    site.enrol("ann", face(0, 0), face(0, 1))
    site.enrol("bob", face(1))
    return site


def failure(response):
    assert response.headers["content-type"] == "application/json"
    assert set(response.json()) == {"message", "code"}
    return response.status_code, response.json()["code"]


def test_a_deletion_that_names_a_gallery_empties_that_one(site, compreface):
    site.enrol("ann", face(0))
    site.post("/v1/subjects", json={"id": "bob"})
    assert failure(compreface(site).delete("/subjects", params={"gallery": "default"})) == (403, 0)
    assert expect(site.delete("/api/v1/recognition/subjects"), 200) == {"deleted": 2}
    assert site.items("/v1/subjects") == []


def test_an_unbound_key_uses_the_default_gallery(site):
    server = site.server
    url, headers = f"{server.url}/api/v1/recognition/subjects", {"x-api-key": ADMIN_KEY}
    expect(httpx.post(url, json={"subject": "unbound"}, headers=headers, trust_env=False), 201)
    with server.site("default") as default:
        expect(default.delete("/v1/subjects/unbound"), 204)


def test_a_photo_may_come_as_base64(site, compreface):
    site.enrol("bob", face(1))
    body = {"file": base64.b64encode(face(1, 5)).decode()}
    [result] = expect(compreface(site, "identify").post("/recognize", params=CROP, json=body), 200)["result"]
    assert result["subjects"][0]["subject"] == "bob"


@on_both_databases
def test_faces_come_in_pages_and_are_all_deleted_only_if_no_subject_is_sent(office, compreface):
    api = compreface(office, "enroll")
    second = api.get("/faces", params={"page": 1, "size": 2}).json()
    assert [each["subject"] for each in second.pop("faces")] == ["bob"]
    assert second == {"page_number": 1, "page_size": 2, "total_pages": 2, "total_elements": 3}
    assert api.get("/faces", params={"subject": "ann"}).json()["total_elements"] == 2
    assert api.get("/subjects/").json() == {"subjects": ["ann", "bob"]}

    api = compreface(office)
    for query in ("subject=", "subject=%20", "subject", "subject=&ann"):
        assert failure(api.delete(f"/faces?{query}")) == (400, 26)
    assert failure(api.delete("/subjects/")) == (404, 0)
    assert api.delete("/faces").json() == {"deleted": 3}
    assert office.who(face(0, 5)) is None
    assert api.get("/subjects").json() == {"subjects": ["ann", "bob"]}


@on_both_databases
def test_images_are_fetched_and_deleted_in_their_own_gallery_only(office, compreface):
    api, outsider = compreface(office), compreface(office.server.new_site())
    first, *_, last = api.get("/faces").json()["faces"]
    ids = [first["image_id"], last["image_id"], str(uuid4()), "nonsense"]
    assert failure(outsider.get(f"/faces/{ids[0]}/img")) == failure(outsider.delete(f"/faces/{ids[0]}")) == (404, 11)
    assert outsider.post("/faces/delete", json=ids).json() == []
    assert outsider.delete("/faces").json() == outsider.delete("/subjects").json() == {"deleted": 0}

    assert api.get(f"/faces/{ids[0]}/img").content.startswith(b"\xff\xd8")
    assert api.post("/faces/delete", json=ids).json() == [first, last]
    assert [subject["photos"] for subject in office.items("/v1/subjects")] == [1, 0]


@on_both_databases
@pytest.mark.parametrize(
    ("path", "details"),
    [
        ("/api/v1/recognition/subjects/ann", {"active": False, "name": "Ann", "badge": "7"}),
        ("/api/v1/recognition/subjects", {"groups": ["lab"]}),
        ("deepstack", {"metadata": {"floor": 3}}),
    ],
)
def test_deleting_and_adding_again_keeps_the_record(site, compreface, path, details):
    api = compreface(site)
    site.enrol("ann", face(0))
    site.enrol("bob", face(1))
    site.edit("ann", **details)
    expect(
        site.post("/v1/vision/face/delete", data={"userid": "ann"}) if path == "deepstack" else site.delete(path),
        200,
    )
    assert (site.read("/v1/subjects/ann")["photos"], site.identify(face(0, 5))["decision"]) == (0, "unknown")
    assert "ann" not in api.get("/subjects").json()["subjects"]
    assert failure(api.delete("/subjects/ann")) == (404, 42)
    gallery = site.read(f"/v1/galleries/{site.gallery}")
    assert (gallery["subjects"], gallery["photos"]) == ((1, 0) if path.endswith("subjects") else (2, 1))

    expect(api.post("/subjects", json={"subject": "ann"}), 201)
    expect(api.post("/faces", params={"subject": "ann"} | CROP, files={"file": face(0)}), 201)
    assert site.read("/v1/subjects/ann").items() >= details.items()
    assert site.identify(face(0, 5))["decision"] == ("denied" if "active" in details else "match")


def test_a_first_face_needs_a_key_that_may_give_the_records_groups(site, compreface):
    site.post("/v1/subjects", json={"id": "ann", "groups": ["lab"]})
    sent = {"params": {"subject": "ann"} | CROP, "files": {"file": face(0)}}
    assert failure(compreface(site, "enroll").post("/faces", **sent)) == (403, 0)
    expect(compreface(site, "enroll", groups=["lab"]).post("/faces", **sent), 201)


def test_a_key_that_enforces_liveness_refuses_a_printed_photo_on_both_apis(neural_site, compreface):
    live, printed = ((shared("data/liveness") / f"{name}.jpg").read_bytes() for name in ("live", "attack-1"))
    neural_site.enrol("live", live)
    neural_site.enrol("shown", printed, force=True)

    def names(api, photo):
        [first] = api.post("/recognize", files={"file": photo}, params={"limit": 1}).json()["result"]
        other = api.post(f"{neural_site.server.url}/v1/vision/face/recognize", files={"image": photo}).json()
        return {first["subjects"][0]["subject"], other["predictions"][0]["userid"]}

    checking, for_files = (compreface(neural_site, "identify", liveness=each) for each in ("enforce", "off"))
    assert [names(checking, live), names(checking, printed), names(for_files, printed)] == [
        {"live"},
        {"unknown"},
        {"shown"},
    ]


def test_each_role_does_what_it_may_in_the_native_api(site, compreface):
    site.enrol("ann", face(0))
    door, enroller = compreface(site, "identify"), compreface(site, "enroll")
    image = f"/faces/{enroller.get('/faces').json()['faces'][0]['image_id']}"
    for method, path in [("GET", "/faces"), ("POST", "/faces"), ("GET", "/subjects"), ("POST", "/subjects")]:
        assert failure(door.request(method, path)) == (403, 0)
    deletions = [("DELETE", path) for path in ("/faces", image, "/subjects", "/subjects/ann")]
    for method, path in [*deletions, ("POST", "/faces/delete"), ("PUT", "/subjects/ann"), ("GET", f"{image}/img")]:
        assert failure(enroller.request(method, path)) == (403, 0)
    intruder = enroller.post("/faces", params={"subject": "ann"} | CROP, files={"file": face(7)})
    assert failure(intruder) == (400, 0)


def test_every_failure_has_comprefaces_shape(site, compreface):
    api, photo = compreface(site), {"file": face(0)}
    assert failure(httpx.get(api.base_url.join("faces"), trust_env=False)) == (400, 20)
    assert failure(api.get("/faces", headers={"x-api-key": "guess"})) == (404, 10)
    assert failure(api.post("/faces", files=photo)) == (400, 33)
    assert failure(api.post("/recognize")) == (400, 34)
    assert failure(api.post("/recognize", files=photo, params={"limit": -1})) == (400, 26)
    assert failure(api.post("/subjects", json={"subject": "unknown"})) == (400, 26)
    assert failure(api.post("/subjects", content=b"{")) == (400, 0)
    assert failure(api.post("/recognize", files={"file": b"no image"})) == (400, 0)
    assert failure(api.post("/recognize", content=bytes(33 * 2**20))) == (413, 0)
    assert failure(api.post(f"{site.server.url}/api/v1/detection/detect", files=photo)) == (404, 0)

    limited = compreface(site, rate_limit=1)
    expect(limited.get("/subjects"), 200)
    assert failure(refusal := limited.get("/subjects")) == (429, 0)
    assert int(refusal.headers["retry-after"]) > 1


def test_each_api_tells_of_an_outage_in_its_own_way(neural_site, own_server, compreface, orl):
    neural_site.enrol("bob", orl(13))
    without_weights = own_server(data_dir=neural_site.server.data_dir, run_jobs=False).start()
    api, photo = compreface(neural_site), {"file": orl(13, 2)}
    assert failure(api.post(f"{without_weights.url}/api/v1/recognition/recognize", files=photo)) == (503, 0)
    deepstack = api.post(f"{without_weights.url}/v1/vision/face/recognize", files=photo)
    assert (expect(deepstack, 503)["success"], deepstack.headers["retry-after"]) == (False, "1")
