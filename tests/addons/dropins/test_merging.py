from contextlib import closing

import pytest

from app.addons.dropins import gallery_photos
from app.errors import Conflict
from app.services.common.callers import SERVICE
from app.services.container import Services
from app.services.identify.answers import IdentifyOptions
from app.services.people.enrolment import EnrolOptions
from app.settings import Settings
from tests.generated_faces import face
from tests.mostly_sqlite import on_both_databases
from tests.servers import expect


@pytest.fixture
def office(site):
    site.enrol("ann", face(0, 0), face(0, 1))
    site.enrol("annie", face(0, 1), face(0, 2), force=True)
    return site


@pytest.fixture
def merge(office, compreface):
    api = compreface(office)
    return lambda source, target: api.put(f"/subjects/{source}", json={"subject": target})


@pytest.fixture
def services(tmp_path):
    """Makes replicas of one service, which keep their caches as servers do."""
    settings = Settings(data_dir=tmp_path, weights_dir=tmp_path, database_url=None)
    first, second = Services(settings), Services(settings)
    with closing(first.database), closing(second.database):
        for person, subject in enumerate(("old", "new")):
            first.enrolment.enrol(SERVICE, [face(person)], EnrolOptions(subject=subject, cropped=True))
        yield first, second


@on_both_databases
def test_photos_details_and_history_go_to_the_target(office, merge):
    office.edit("annie", badge="7", name="Annie")
    office.edit("ann", name="Ann")
    expect(merge("annie", "ann"), 200)

    [ann] = office.items("/v1/subjects")
    assert (ann["id"], ann["photos"], ann["name"], ann["badge"]) == ("ann", 3, "Ann", "7")
    gallery = office.read(f"/v1/galleries/{office.gallery}")
    assert (gallery["subjects"], gallery["photos"]) == (1, 3)
    assert office.enrol("ann", face(0, 2))["photos"][0]["status"] == "already_stored"
    history = office.read("/v1/subjects/ann/export")["events"]
    assert [event["type"] for event in history].count("subject.enrolled") == 2
    assert history[-1]["details"]["merged_photos"] == 1


def test_a_model_that_knew_the_source_is_erased(office, merge):
    office.enrol("bob", face(1))
    model = office.train(method="template", activate=False)
    expect(merge("bob", "ann"), 200)
    assert office.read(f"/v1/models/{model['id']}")["erased"]


@pytest.mark.parametrize("bar", [{"active": False}, {"valid_until": "2001-01-01T00:00:00Z"}])
def test_a_merge_lifts_no_restriction(office, merge, bar):
    office.edit("annie", **bar)
    assert next(iter(bar)) in expect(merge("annie", "ann"), 409)["message"]
    assert [subject["photos"] for subject in office.items("/v1/subjects")] == [2, 2]

    expect(merge("ann", "annie"), 200)
    assert office.identify(face(0, 5))["decision"] == "denied"


def test_a_merge_lifts_no_withdrawal_of_consent(office, merge):
    office.edit("annie", consent={})
    office.edit("annie", consent=None)
    for pair in (("annie", "ann"), ("ann", "annie")):
        assert "consent" in expect(merge(*pair), 409)["message"]


def test_another_replica_catches_up(services):
    def who(replica):
        return replica.identification.identify(SERVICE, face(0, 5), IdentifyOptions(cropped=True)).subject

    first, second = services
    assert who(second) == "old"
    gallery_photos.Merging(first.database, first.erasure).merge(SERVICE, "old", "new")
    assert who(second) == "new"


def test_a_merge_past_the_photo_limit_changes_nothing(services, monkeypatch):
    first, _ = services
    monkeypatch.setattr(gallery_photos, "MAX_PHOTOS_A_SUBJECT", 1)
    with pytest.raises(Conflict, match="at most 1 photos"):
        gallery_photos.Merging(first.database, first.erasure).merge(SERVICE, "old", "new")
    assert [first.subjects.get(SERVICE, None, subject).photos for subject in ("old", "new")] == [1, 1]
