"""What an erasure reaches besides the person's own rows, and erasure that comes unasked."""

from datetime import timedelta

import pytest
from sqlalchemy import insert, select

from app.addons.dropins.gallery_photos import GalleryPhotos
from app.clock import now
from app.errors import Invalid
from app.services import maintenance
from app.services.common.callers import SERVICE
from app.services.gallery.galleries import GalleryChange
from app.services.people.listing import SubjectQuery
from app.services.people.subjects import NewSubject
from app.storage import facts
from app.storage.tables import pictures, replies
from tests.generated_faces import face
from tests.in_process import machines

ACTS = {
    "person": lambda machine: machine.erasure.erase_subject(SERVICE, None, "ann"),
    "photo": lambda machine: machine.erasure.erase_photo(SERVICE, None, "ann", 1),
    "merge": lambda machine: GalleryPhotos(machine).merge(SERVICE, "ann", "bob"),
}


@pytest.fixture
def machine(tmp_path, new_database):
    """Each reply's token says whom it names."""
    with machines(tmp_path, new_database) as make:
        machine = make()
        machine.enrol("ann", face(0))
        machine.enrol("bob", face(1))
        with machine.database.write() as connection:
            for token, subject_id in {"ann": 1, "bob": 2, "several": None, "nobody": None, "expired": None}.items():
                row = {"key_id": 1, "token": token, "request_digest": "", "body": b"answer", "subject_id": subject_id}
                row["names_people"] = token not in ("nobody", "expired")
                row["expires_at"] = now() + timedelta(days=-1 if token == "expired" else 1)
                connection.execute(insert(replies), row)
        machine.housekeeping.run()
        yield machine


def remembered(machine):
    with machine.database.read() as connection:
        return set(connection.scalars(select(replies.c.token).where(replies.c.body.is_not(None))))


@pytest.mark.parametrize("act", ACTS)
def test_an_erasure_clears_the_answers_that_may_name_the_person(machine, act):
    assert remembered(machine) == {"ann", "bob", "several", "nobody"}
    ACTS[act](machine)
    assert remembered(machine) == {"bob", "nobody"}


def test_a_gallery_s_erasure_clears_every_name_and_a_restore_every_answer(machine, tmp_path):
    maintenance.take_backup(machine.database, machine.settings, tmp_path / "site.backup")
    machine.erasure.erase_gallery(SERVICE, "default")
    assert remembered(machine) == {"nobody"}
    maintenance.restore(machine.database, machine.settings, tmp_path / "site.backup", (), replace=True)
    assert remembered(machine) == set()


def test_faces_are_erased_some_days_after_their_owners_have_left(new_database, tmp_path):
    def with_faces(days_ahead):
        machine.erasure.purge(now() + timedelta(days=days_ahead))
        return {each.id: each.has_face for each in machine.subjects.page(SERVICE, SubjectQuery()).items}

    with machines(tmp_path, new_database) as make:
        machine = make()
        for person, subject in enumerate(["suspended", "ended", "reinstated"]):
            machine.enrol(subject, face(person))
            machine.edit(subject, active=subject == "ended")
        machine.edit("ended", valid_until=now() + timedelta(days=5))
        machine.edit("reinstated", active=True)
        assert all(with_faces(1000).values()), "by default they stay"
        machine.galleries.update(SERVICE, "default", GalleryChange(erase_faces_after_days=30))
        assert all(with_faces(29).values())
        assert with_faces(31) == {"suspended": False, "ended": True, "reinstated": True}
        assert with_faces(36) == {"suspended": False, "ended": False, "reinstated": True}
        machine.edit("ended", valid_until=now() - timedelta(days=31))
        with pytest.raises(Invalid, match="new visit first"):
            machine.enrol("ended", face(1))

        machine.subjects.create(SERVICE, None, NewSubject(id="badge only", active=False))
        with machine.database.write() as connection:
            picture = {"event_id": 1, "gallery_id": 1, "subject_id": 4, "expires_at": now(), "jpeg": b"a face"}
            connection.execute(insert(pictures), picture)
            facts.put(connection, "unscrubbed", None)
        with_faces(31)
        with machine.database.read() as connection:
            assert connection.execute(select(pictures)).all() == []
            assert facts.get(connection, "unscrubbed"), "the files are rewritten for a picture as for a photo"
