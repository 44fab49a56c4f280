import base64
import io
from contextlib import closing

import pytest
from PIL import Image, ImageFilter

from tests.generated_faces import face
from tests.servers import expect
from tests.shared_data import shared
from tests.vision.photos import encoded, scene


def staffed(site):
    for person in range(4):
        site.enrol(f"p{person}", face(person, 0), face(person, 1))
    site.edit("p1", badge="007", name="Zoë")
    return site


@pytest.fixture
def office(site):
    return staffed(site)


@pytest.fixture(scope="module")
def lobby(sqlite_server):
    """The same people, shared by the tests that change nobody."""
    with closing(sqlite_server.new_site()) as site:
        yield staffed(site)


def test_a_new_photo_of_an_enrolled_person_is_named(lobby):
    answer = lobby.identify(face(2, 5))
    assert (answer["decision"], answer["subject"]) == ("match", "p2")
    assert answer["similarity"] >= answer["threshold"]
    assert answer["model"] == {"id": None, "method": "template"}
    [main] = answer["faces"]
    assert [main[field] for field in ("decision", "subject", "similarity")] == ["match", "p2", answer["similarity"]]
    assert set(main["box"]) == {"x", "y", "width", "height"}


def test_strangers_are_unknown(lobby):
    answers = [lobby.identify(face(person)) for person in range(20, 30)]
    assert {(answer["decision"], answer["subject"]) for answer in answers} == {("unknown", None)}
    assert answers[0]["faces"][0]["reason"]["code"] == "below_threshold"
    assert lobby.with_key("identify", liveness="off").identify(face(20))["faces"][0]["reason"] is None


def test_an_empty_gallery_knows_nobody(site):
    answer = site.identify(face(0))
    assert (answer["decision"], answer["subject"], answer["similarity"]) == ("unknown", None, None)


def test_an_unknown_gallery_is_refused(site):
    expect(site.post("/v1/identify", content=face(0), params={"gallery": "nowhere"}), 404, "gallery_not_found")


def test_enrolment_and_deletion_count_at_once_under_a_trained_model(office):
    model = office.train(method="plsr")
    assert office.identify(face(1, 5))["model"] == {"id": model["id"], "method": "plsr"}
    assert office.who(face(9, 5)) is None

    office.enrol("newcomer", face(9))
    assert (office.who(face(9, 5)), office.who(face(1, 5))) == ("newcomer", "p1")

    expect(office.delete("/v1/subjects/newcomer"), 204)
    assert office.who(face(9, 5)) is None
    assert office.identify(face(1, 5))["model"]["id"] == model["id"], "the model never saw the newcomer"


def test_the_threshold_follows_the_target(site):
    site.enrol("ann", face(0))
    usual = site.identify(face(0, 5))["threshold"]
    expect(site.patch(f"/v1/galleries/{site.gallery}", json={"target_fpir": 1e-6}), 200)
    assert site.identify(face(0, 5))["threshold"] > usual


def test_candidates_come_closest_first(lobby):
    candidates = lobby.identify(face(3, 5), top_k=3)["faces"][0]["candidates"]
    similarities = [candidate["similarity"] for candidate in candidates]
    assert (len(candidates), candidates[0]["subject"]) == (3, "p3")
    assert similarities == sorted(similarities, reverse=True)


def test_verify_checks_one_claim(lobby):
    answer = lobby.verify(face(1, 5), badge="007")
    assert (answer["decision"], answer["subject"], answer["name"], answer["badge"]) == ("match", "p1", "Zoë", "007")
    assert answer["threshold"] < lobby.identify(face(1, 5))["threshold"]

    impostor = lobby.verify(face(2, 5), subject="p1")
    assert (impostor["decision"], impostor["subject"], impostor["badge"]) == ("unknown", None, None)


@pytest.mark.parametrize(
    ("claim", "status", "code"),
    [
        ({"subject": "nobody"}, 404, "subject_not_found"),
        ({"badge": "7"}, 404, "subject_not_found"),
        ({}, 422, "invalid_request"),
        ({"subject": "p1", "badge": "007"}, 422, "invalid_request"),
    ],
)
def test_verify_needs_exactly_one_known_claim(lobby, claim, status, code):
    expect(lobby.post("/v1/verify", content=face(1), params=claim), status, code)


def test_someone_barred_is_denied_and_not_named_even_under_a_second_id(office):
    past, future = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00+02:00"
    for bar in ({"active": False}, {"valid_until": past}, {"valid_from": future}):
        office.edit("p0", badge="1", **bar)
        for answer in (office.identify(face(0, 5)), office.verify(face(0, 5), badge="1")):
            assert (answer["decision"], answer["subject"], answer["badge"]) == ("denied", None, None), bar
        assert office.who(face(1, 5)) == "p1"

        office.edit("p0", active=True, valid_from="2000-01-01T00:00:00Z", valid_until="3000-01-01T00:00:00Z")
        assert office.who(face(0, 5)) == "p0"

    office.enrol("alias", face(0, 0), face(0, 1), force=True)
    office.edit("alias", active=False)
    assert office.identify(face(0, 5))["decision"] == "denied"
    assert office.verify(face(0, 5), subject="p0")["decision"] == "denied"


def several(site, route, *photos, **params):
    files = [("image", photo) for photo in photos]
    return site.post(f"/v1/{route}", files=files, params={"cropped": True} | params)


def test_several_photos_get_one_decision_and_one_event(lobby):
    before = lobby.items("/v1/events", type="recognition")
    answer = expect(several(lobby, "identify", face(1, 5), face(1, 6), face(21)), 200)
    assert (answer["decision"], answer["subject"], len(answer["faces"])) == ("match", "p1", 1)
    event, *older = lobby.items("/v1/events", type="recognition")
    assert (event["id"], older) == (answer["event_id"], before)
    assert expect(several(lobby, "verify", face(1, 5), face(1, 6), subject="p1"), 200)["decision"] == "match"


def test_one_good_photo_among_a_strangers_is_no_match(lobby):
    for photos in ([face(21), face(21, 1), face(1, 5)], [face(1, 5), face(22)], [face(1, 5), face(2, 5)]):
        assert expect(several(lobby, "identify", *photos), 200)["decision"] == "unknown"
        assert expect(several(lobby, "verify", *photos, subject="p1"), 200)["decision"] == "unknown"


def test_several_photos_are_limited(lobby):
    expect(several(lobby, "identify", *[face(1)] * 11), 413, "too_many_photos")
    expect(several(lobby, "identify", face(1), face(1, 1), max_faces=2), 422, "invalid_request")


def test_a_poster_gives_way_to_a_live_face_and_a_poor_face_does_not(neural_site):
    poster = shared("data/faults/poster.jpg").read_bytes()
    main, live = (each["box"] for each in neural_site.identify(poster, max_faces=2)["faces"])
    camera = neural_site.with_key("identify", liveness="enforce")
    answer = expect(several(camera, "identify", poster, poster, cropped=False), 200)
    assert (answer["liveness"]["result"], answer["faces"][0]["box"]) == ("live", live)

    photo = Image.open(io.BytesIO(poster))
    box = (main["x"], main["y"], main["x"] + main["width"], main["y"] + main["height"])
    photo.paste(photo.crop(box).filter(ImageFilter.GaussianBlur(main["width"] / 22)), box)
    assert expect(several(camera, "identify", *[encoded(photo)] * 2, cropped=False), 200)["decision"] == "low_quality"


def test_base64_is_taken_as_the_bare_body(lobby):
    text = base64.b64encode(face(1, 5))
    for body in (text, b"data:image/png;base64," + text, base64.encodebytes(face(1, 5)), b'"' + text + b'"\n'):
        assert lobby.who(body) == "p1"


def test_a_sideways_camera_says_how_to_rotate(neural_site, orl):
    neural_site.enrol("ann", orl(1))
    sideways = encoded(Image.open(io.BytesIO(orl(1, 3))).rotate(90, expand=True))
    assert neural_site.identify(sideways, rotate=90)["subject"] == "ann"
    expect(neural_site.post("/v1/identify", content=sideways, params={"rotate": 45}), 422, "invalid_request")


def test_the_top_level_answer_is_the_same_for_any_max_faces(neural_site, orl):
    neural_site.enrol("ann", orl(1))
    other_photo, enrolled_photo = (Image.open(io.BytesIO(orl(1, number))) for number in (3, 1))
    twice = encoded(scene((640, 480), (other_photo, 220, 120, 200), (enrolled_photo, 20, 20, 110)))
    groups = [path.read_bytes() for path in sorted(shared("data/faults").glob("two-faces-*.jpg"))]
    for photo in (twice, *groups):
        one, *more = (neural_site.identify(photo, max_faces=most) for most in (1, 2, 20))
        assert [each | {"faces": each["faces"][:1], "event_id": one["event_id"]} for each in more] == [one, one]
    assert [each["decision"] for each in neural_site.identify(twice, max_faces=2)["faces"]] == ["match", "unknown"]
