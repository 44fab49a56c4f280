"""The answers that are remembered for an Idempotency-Key do not outlive the people in them."""

from datetime import timedelta

import pytest
from sqlalchemy import insert, select

from app.addons.dropins.gallery_photos import Merging
from app.clock import now
from app.services import maintenance
from app.services.common.callers import SERVICE
from app.storage.tables import replies
from tests.generated_faces import face
from tests.in_process import machines

ACTS = {
    "person": lambda machine: machine.erasure.erase_subject(SERVICE, None, "ann"),
    "photo": lambda machine: machine.erasure.erase_photo(SERVICE, None, "ann", 1),
    "merge": lambda machine: Merging(machine.database, machine.erasure).merge(SERVICE, "ann", "bob"),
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
