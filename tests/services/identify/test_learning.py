"""Which visits are learnt, on vectors whose similarities are chosen."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import select, update

from app.clock import now
from app.recognition.decision import unit
from app.services import maintenance
from app.services.common.callers import SERVICE
from app.services.container import Services
from app.services.gallery.galleries import GalleryChange
from app.services.identify import presence
from app.services.identify.answers import IdentifyOptions, VerifyOptions
from app.services.people.enrolment_records import EnrolOptions
from app.services.people.subjects import SubjectChange
from app.settings import Settings
from app.storage.tables import learned_faces
from app.vision.face import Box, Face
from app.vision.imaging.picture import Portrait
from app.vision.liveness import Liveness
from app.vision.networks.registry import population

ANN, BOB, ELSE = 0, 1, 2


def photo(**along):
    """A face with these similarities to the axes `ann`, `bob` and `drift`. The rest lies along the axis `way`."""
    direction = np.zeros(128, np.float32)
    direction[[ANN, BOB, ELSE]] = [along.get(name, 0) for name in ("ann", "bob", "drift")]
    direction[3 + along.get("way", 0)] = np.sqrt(max(1 - direction @ direction, 0))
    return direction.tobytes()


class Chosen:
    """A pipeline whose photos are centred vectors."""

    name, sha256 = "classic", None

    def probe(self, image, **_):
        direction, centre = np.frombuffer(image, np.float32), population("classic").centre
        along = direction @ centre
        vector = centre + (np.sqrt(along**2 + 1 - centre @ centre) - along) * direction
        return [Face(Box(0, 0, 1, 1), 1.0, unit(vector), np.zeros((64, 64), np.uint8))]

    def add_mirror(self, face):
        return face

    def to_keep(self, face):
        return face, Portrait(b"jpeg", {})

    def enrol(self, image, **_):
        return self.to_keep(*self.probe(image))


class Office(Services):
    def set(self, **settings):
        self.galleries.update(SERVICE, "default", GalleryChange(**settings))

    def enrol(self, subject, image):
        return self.enrolment.enrol(SERVICE, [image], EnrolOptions(subject=subject, force=True)).photos[0].image_id

    def visit(self, image, claim=None, caller=SERVICE, **options):
        """The decision, and how many faces were learnt from it."""
        before = set(self.kept())
        decider = replace(self.identification, after_match=self.learning.learn)
        if claim:
            answer = decider.verify(caller, image, VerifyOptions(subject=claim, **options))
        else:
            answer = decider.identify(caller, image, IdentifyOptions(**options))
        return answer.decision, len(set(self.kept()) - before)

    def kept(self):
        with self.database.read() as connection:
            return connection.scalars(select(learned_faces.c.id).order_by(learned_faces.c.id)).all()


@pytest.fixture(scope="module")
def services(tmp_path_factory, new_database):
    folder = tmp_path_factory.mktemp("learning")
    office = Office(
        Settings(data_dir=folder, weights_dir=folder, database_url=new_database(), encryption_key="a long enough key")
    )
    office.pipelines.get = lambda _name: Chosen()
    with closing(office.database):
        yield office


@pytest.fixture
def office(services):
    """Ann and Bob. `verify`, `identify` and `clear` are similarities that pass that threshold and not the next."""
    services.erasure.erase_gallery(SERVICE, "default")
    services.set(learning="confident")
    services.enrol("ann", photo(ann=1))
    services.enrol("bob", photo(bob=1))
    gallery = services.galleries.get(SERVICE, "default")
    services.verify, services.identify, services.clear = gallery.verify_threshold + 0.01, gallery.threshold + 0.01, 0.7
    assert services.verify < gallery.threshold < services.clear - 0.15
    return services


@pytest.mark.parametrize(("mode", "by_face", "by_badge"), [("off", 0, 0), ("badge", 0, 1), ("confident", 1, 1)])
def test_the_mode_says_which_visits_count(office, mode, by_face, by_badge):
    office.set(learning=mode)
    assert office.visit(photo(ann=office.clear), dry_run=True) == ("match", 0)
    assert office.visit(photo(ann=office.clear)) == ("match", by_face)
    assert office.visit(photo(bob=office.clear, way=1), claim="bob") == ("match", by_badge)


def test_a_narrow_match_is_learnt_only_with_a_badge(office):
    assert office.visit(photo(ann=office.identify)) == ("match", 0)
    assert office.visit(photo(ann=office.verify), claim="ann") == ("match", 1)


def test_a_template_cannot_be_walked_away(office):
    steps = [photo(ann=np.cos(angle), drift=np.sin(angle)) for angle in (0.5, 1.0, 1.35)]
    assert [office.visit(step, claim="ann") for step in steps] == [("match", 1), ("match", 1), ("match", 0)]


def test_a_face_near_a_second_person_and_a_near_copy_are_not_learnt(office):
    assert office.visit(photo(ann=0.75, bob=0.6)) == ("match", 0)
    assert office.visit(photo(ann=0.95)) == ("match", 0)
    assert [office.visit(photo(ann=office.clear)) for _ in range(2)] == [("match", 1), ("match", 0)]


def test_a_badge_that_was_often_refused_no_longer_vouches(office):
    for way in range(3):
        assert office.visit(photo(way=way), claim="ann", dry_run=bool(way)) == ("unknown", 0)
    assert office.visit(photo(ann=office.verify), claim="ann") == ("match", 0)
    assert office.visit(photo(ann=office.clear), claim="ann") == ("match", 1)


@pytest.mark.parametrize(("result", "learnt"), [("live", 1), ("spoof", 0), ("not_checkable", 0)])
def test_an_observed_face_must_be_live(office, monkeypatch, result, learnt):
    monkeypatch.setattr(presence, "check_liveness", lambda *_: [Liveness(result)])
    assert office.visit(photo(ann=office.clear), caller=replace(SERVICE, liveness="observe")) == ("match", learnt)


def test_five_are_kept_and_the_most_redundant_gives_way_the_next_day(office):
    visits = [photo(ann=0.7, way=0), photo(ann=0.85, way=1), photo(ann=0.85, way=2), photo(ann=0.7, way=3)]
    visits += [photo(ann=0.7, way=way) for way in (4, 5)]
    assert [office.visit(each)[1] for each in visits] == [1, 1, 1, 1, 1, 0]
    with office.database.write() as connection:
        connection.execute(update(learned_faces).values(created_at=now() - timedelta(days=1)))
    first, _second, *others = office.kept()
    assert office.visit(visits[-1]) == ("match", 1)
    assert office.kept()[:-1] == [first, *others]


def similarity(office, image):
    return office.identification.verify(SERVICE, image, VerifyOptions(subject="ann", dry_run=True)).similarity


@pytest.mark.parametrize("cause", ["expiry", "withdrawal", "photo", "erasure"])
def test_learnt_faces_go(office, cause):
    second = office.enrol("ann", photo(ann=0.99, way=9))
    office.subjects.update(SERVICE, None, "ann", SubjectChange(consent={"basis": "contract"}))
    assert office.visit(visit := photo(ann=office.clear)) == ("match", 1)
    office.erasure.purge(now() + timedelta(days=179))
    assert similarity(office, visit) > 0.8

    if cause == "withdrawal":
        office.subjects.update(SERVICE, None, "ann", SubjectChange(consent=None))
    elif cause == "photo":
        office.erasure.erase_photo(SERVICE, None, "ann", second)
    elif cause == "erasure":
        office.erasure.erase_subject(SERVICE, None, "ann")
    office.erasure.purge(now() + timedelta(days=181 if cause == "expiry" else 0))
    assert office.kept() == []
    assert cause == "erasure" or similarity(office, visit) == pytest.approx(office.clear, abs=0.02)


def test_a_restore_keeps_learnt_faces_but_not_those_that_were_removed(office, tmp_path):
    office.visit(visit := photo(ann=office.clear))
    office.visit(photo(bob=office.clear, way=1))
    _anns, bobs = office.kept()
    maintenance.take_backup(office.database, office.settings, backup := tmp_path / "site.backup")
    office.erasure.forget_learned(SERVICE, None, "ann")
    maintenance.restore(office.database, office.settings, backup, [], replace=True)
    assert office.kept() == [bobs]
    assert similarity(office, visit) == pytest.approx(office.clear, abs=0.02)
    assert office.photos.jpeg(SERVICE, None, "bob", bobs, learned=True) == b"jpeg"
    with office.database.read() as connection:
        assert connection.scalar(select(learned_faces.c.jpeg)) != b"jpeg", "it is encrypted"
