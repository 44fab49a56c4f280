import pytest

from app.addons.dropins.gallery_photos import GalleryPhotos
from app.errors import Conflict
from app.services.common.callers import SERVICE
from tests.generated_faces import face
from tests.in_process import machines
from tests.mostly_sqlite import on_both_databases
from tests.servers import expect


@pytest.fixture
def office(site):
    site.enrol("ann", face(0, 1))
    site.enrol("annie", face(0, 2), force=True)
    return site


@pytest.fixture
def merge(site, compreface):
    api = compreface(site)
    return lambda source, target: api.put(f"/subjects/{source}", json={"subject": target})


@on_both_databases
def test_photos_details_and_history_go_to_the_target(office, merge):
    office.enrol("annie", face(0, 1), force=True)
    office.edit("annie", badge="7", name="Annie")
    office.edit("ann", name="Ann")
    expect(merge("annie", "ann"), 200)

    [ann] = office.items("/v1/subjects")
    assert (ann["id"], ann["photos"], ann["name"], ann["badge"]) == ("ann", 2, "Ann", "7")
    gallery = office.read(f"/v1/galleries/{office.gallery}")
    assert (gallery["subjects"], gallery["photos"]) == (1, 2)
    assert office.enrol("ann", face(0, 2))["photos"][0]["status"] == "already_stored"
    history = office.read("/v1/subjects/ann/export")["events"]
    assert [event["type"] for event in history].count("subject.enrolled") == 3
    assert history[-1]["details"]["merged_photos"] == 1


def test_a_model_that_knew_the_source_is_erased(site, merge):
    site.enrol("ann", face(0))
    site.enrol("bob", face(1))
    model = site.train(method="template", activate=False)
    expect(merge("bob", "ann"), 200)
    assert site.read(f"/v1/models/{model['id']}")["erased"]


@pytest.mark.parametrize("bar", [{"active": False}, {"valid_until": "2001-01-01T00:00:00Z"}])
def test_a_merge_lifts_no_restriction(office, merge, bar):
    office.edit("annie", **bar)
    assert next(iter(bar)) in expect(merge("annie", "ann"), 409)["message"]
    assert [subject["photos"] for subject in office.items("/v1/subjects")] == [1, 1]

    expect(merge("ann", "annie"), 200)
    assert office.identify(face(0, 5))["decision"] == "denied"


@pytest.mark.parametrize("keeper", ["roster", "directory"])
def test_a_merge_takes_nobody_out_of_the_reach_of_a_sync(office, merge, keeper):
    def list_person(name):
        if keeper == "roster":
            expect(office.post("/v1/imports", files={"roster": f"id\n{name}".encode()}), 200)
        else:
            user = {"schemas": ["urn:ietf:params:scim:schemas:core:2.0:User"], "userName": name}
            expect(office.post("/scim/v2/Users", json=user), 201)

    list_person("annie")
    list_person("anna")
    for target in ("ann", "anna"):
        assert "could no longer bar them. Merge the other way" in expect(merge("annie", target), 409)["message"]
    expect(merge("ann", "annie"), 200)


def test_a_merge_lifts_no_withdrawal_of_consent(site, merge):
    site.post("/v1/subjects", json={"id": "ann"})
    site.post("/v1/subjects", json={"id": "annie", "consent": {}})
    site.edit("annie", consent=None)
    for pair in (("annie", "ann"), ("ann", "annie")):
        assert "consent" in expect(merge(*pair), 409)["message"]


def test_a_merge_keeps_to_the_photo_limit_and_reaches_another_replica(tmp_path, monkeypatch):
    with machines(tmp_path, lambda: None) as make:
        first = make()
        second = first.replica()
        first.enrol("old", face(0))
        first.enrol("new", face(1))
        with monkeypatch.context() as patch:
            patch.setattr("app.addons.dropins.gallery_photos.MAX_PHOTOS_A_SUBJECT", 1)
            with pytest.raises(Conflict, match="at most 1 photos"):
                GalleryPhotos(first).merge(SERVICE, "old", "new")
        assert [first.subjects.get(SERVICE, None, subject).photos for subject in ("old", "new")] == [1, 1]

        assert second.who(face(0, 5)) == "old"
        GalleryPhotos(first).merge(SERVICE, "old", "new")
        assert second.who(face(0, 5)) == "new"
