"""The ledger, and what a restore does with it."""

import sqlite3
import zlib
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from app.addons import installed
from app.addons.dropins.gallery_photos import GalleryPhotos
from app.errors import Invalid, Unauthenticated
from app.services import maintenance
from app.services.activity.events import EventQuery
from app.services.activity.webhooks import NewWebhook, WebhookChange
from app.services.auth.keys import KeyRotation, NewKey
from app.services.common.callers import SERVICE
from app.services.common.paging import Paging
from app.services.gallery.galleries import GalleryChange, NewGallery
from app.services.job_process import run_job
from app.services.models.registry import ModelQuery, TrainRequest
from app.services.people.listing import SubjectQuery
from app.services.people.subjects import NewSubject
from app.services.state.restrictions import LIMITS, narrowed
from app.services.state.standby import on_standby
from app.services.state.subject import SubjectRow, status_of
from app.services.work.leases import claim
from app.storage import ledger, tables
from tests.generated_faces import face
from tests.in_process import machines

SECRET = "a passphrase of good length"
HOOKS = [addon.hooks for addon in installed()]
START = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def on_each_database(tmp_path, new_database):
    with machines(tmp_path, new_database) as make:
        yield make


@pytest.fixture
def new_machine(tmp_path):
    with machines(tmp_path, lambda: None) as make:
        yield make


def back_up(machine, name="site.backup"):
    maintenance.take_backup(machine.database, machine.settings, file := machine.settings.data_dir / name)
    return file


def restore(machine, file, **options):
    """How many rows of each kind were removed or restricted since the backup."""
    later = maintenance.restore(machine.database, machine.settings, file, HOOKS, replace=True, **options).later
    counts = {
        f"{state} {each.name}": len(getattr(each, state)) for each in later for state in ("removed", "restricted")
    }
    return {kind: count for kind, count in counts.items() if count}


def save_ledger(machine):
    maintenance.save_ledger(machine.database, machine.settings, file := machine.settings.data_dir / "ledger", HOOKS)
    return file


def is_on_standby(machine):
    with machine.database.read() as connection:
        return on_standby(connection)


def new_key(machine, name="key", **fields):
    return machine.keys.issue(SERVICE, NewKey(name=name, role="identify", liveness="off", **fields))


def statuses(machine):
    return {each.id: each.status for each in machine.subjects.page(SERVICE, SubjectQuery()).items}


def erased_ids(machine, *ids, gallery="default"):
    with machine.database.read() as connection:
        return ledger.erased_ids(connection, machine.database.cipher, gallery, ids)


def works(machine, secret):
    try:
        return bool(machine.keys.authenticate(secret))
    except Unauthenticated:
        return False


def test_a_restore_counts_what_it_brings_back_or_keeps_it_away(on_each_database):
    machine = on_each_database()
    for person, subject in enumerate(["erased", "suspended", "left", "withdrew", "reinstated"]):
        machine.enrol(subject, face(person))
    machine.edit("withdrew", consent={})
    mistake = machine.enrol("reinstated", face(4, 1)).photos[0].image_id
    machine.galleries.create(SERVICE, NewGallery(name="annex"))
    machine.enrol("resident", face(7), gallery="annex")
    revoked, rotated = (new_key(machine, name) for name in "ab")
    file = back_up(machine)

    machine.edit("erased", id="renamed first")
    machine.erasure.erase_subject(SERVICE, None, "renamed first")
    machine.edit("suspended", active=False)
    machine.edit("suspended", id="renamed afterwards")
    machine.subjects.end_visit(SERVICE, None, "left")
    machine.edit("withdrew", consent=None)
    machine.edit("reinstated", active=False)
    machine.edit("reinstated", active=True)
    machine.erasure.erase_photo(SERVICE, None, "reinstated", mistake)
    machine.erasure.erase_gallery(SERVICE, "annex")
    machine.keys.revoke(SERVICE, revoked.id)
    successor = machine.keys.rotate(SERVICE, rotated.id, KeyRotation(overlap_seconds=0))
    later = {
        "removed galleries": 1,
        "removed people": 2,
        "removed photos": 1,
        "restricted people": 3,
        "restricted keys": 2,
    }

    assert restore(machine, file, keep_erasures=False) == later
    assert machine.events.page(SERVICE, EventQuery()).items[0].details == {"subjects": 6, "undone": 9}
    assert [machine.who(face(person, 2)) for person in range(3)] == ["erased", "suspended", "left"]
    assert [works(machine, each.key) for each in (revoked, rotated, successor)] == [True, True, False]

    assert restore(machine, file) == later, "the ledger outlives each restore"
    for _ in range(2):
        restore(machine, file)
        assert [machine.who(face(person, 2)) for person in range(5)] == [None, None, None, None, "reinstated"]
        assert [works(machine, each.key) for each in (revoked, rotated, successor)] == [False, False, True]
    assert statuses(machine) == {
        "suspended": "suspended",
        "left": "expired",
        "withdrew": "no_consent",
        "reinstated": "active",
    }
    assert machine.subjects.get(SERVICE, None, "withdrew").consent is None
    [gallery] = machine.galleries.page(SERVICE, Paging()).items
    assert (gallery.name, gallery.subjects, gallery.photos) == ("default", 4, 4)


def test_the_ledger_forgets_the_restrictions_of_someone_who_is_erased(new_machine):
    machine = new_machine()
    for person, subject in enumerate(["ann", "bob"]):
        machine.enrol(subject, face(person))
        machine.edit(subject, active=False)
    machine.erasure.erase_subject(SERVICE, None, "ann")
    with machine.database.read() as connection:
        entries = connection.execute(select(tables.ledger.c.row_id, tables.ledger.c.kind)).all()
    assert sorted(map(tuple, entries)) == [(1, "subject.erased"), (2, "subject.changed")]


def test_someone_enrolled_again_under_an_erased_id_is_another_person(new_machine):
    machine = new_machine()
    machine.enrol("e-1", face(0))
    before = back_up(machine, "before")
    machine.erasure.erase_subject(SERVICE, None, "e-1")
    machine.enrol("e-1", face(1))
    after = back_up(machine, "after")

    assert restore(machine, after) == {}
    assert (machine.who(face(0, 1)), machine.who(face(1, 1))) == (None, "e-1")
    assert restore(machine, before) == {"removed people": 1}
    assert statuses(machine) == {}


def test_an_erasure_that_was_undone_on_purpose_stays_undone(new_machine):
    machine = new_machine()
    machine.enrol("ann", face(0))
    file = back_up(machine)
    machine.erasure.erase_gallery(SERVICE, "default")
    assert restore(machine, file, keep_erasures=False) == {"removed galleries": 1, "removed people": 1}
    assert restore(machine, back_up(machine, "next day")) == {}
    assert machine.who(face(0, 1)) == "ann"


def test_the_ledger_is_carried_to_a_new_machine_and_names_nobody(on_each_database):
    old = on_each_database()
    person = {"name": "Private Name", "consent": {"note": "private note"}}
    for subject in ("private-gone", "private-barred", "private-twice"):
        old.subjects.create(SERVICE, None, NewSubject(id=subject, badge=str(len(subject) + ord(subject[-2])), **person))
    old.subjects.create(SERVICE, None, NewSubject(id="whole"))
    file = back_up(old)
    old.erasure.erase_subject(SERVICE, None, "private-gone")
    old.edit("private-barred", active=False)
    GalleryPhotos(old).merge(SERVICE, "private-twice", "whole")
    carried = save_ledger(old)
    with closing(sqlite3.connect(carried)) as opened:
        standing = b"".join(zlib.decompress(data) for (data,) in opened.execute("SELECT data FROM standings"))
    assert b"rivate" not in carried.read_bytes() + standing

    new = on_each_database(encryption_key=SECRET)
    with pytest.raises(Invalid, match="not a complete Facegate backup"):
        restore(new, carried)
    assert restore(new, file) == {}
    assert restore(new, file, ledger_file=carried)["removed people"] == 2
    assert statuses(new) == {"private-barred": "suspended", "whole": "active"}

    assert erased_ids(new, "private-gone", "PRIVATE-GONE", "private-twice", "whole") == {"private-gone", "PRIVATE-GONE"}
    assert erased_ids(new, "private-gone", gallery="annex") == set()
    with new.database.read() as connection:
        assert [len(each) for each in connection.scalars(select(tables.ledger_secrets.c.secret))] == [12 + 32 + 16]


def test_an_erased_person_is_known_by_their_former_ids_too(on_each_database):
    machine = on_each_database()
    for subject in ("ann", "bob"):
        machine.subjects.create(SERVICE, None, NewSubject(id=subject))
        machine.edit(subject, id=f"{subject}-2")
    machine.erasure.erase_subject(SERVICE, None, "ann-2")
    assert erased_ids(machine, "ann", "ann-2", "bob") == {"ann", "ann-2"}
    with machine.database.read() as connection:
        assert ledger.former_ids(connection, machine.database.cipher, "default", ["ann", "BOB"]) == {"BOB"}


def test_a_model_with_the_response_rule_does_not_serve_again(new_machine):
    machine = new_machine()
    for person in range(10):
        machine.enrol(f"p{person}", face(person), face(person, 1))
    machine.registry.request_training(SERVICE, None, TrainRequest(method="plsr", decision="response", activate=True))
    run_job(claim(machine.database, 600), machine.settings)
    [model], backup = machine.registry.page(SERVICE, ModelQuery()).items, back_up(machine)
    assert restore(machine, backup) == {}
    assert machine.registry.get(SERVICE, None, model.id).active

    machine.registry.delete(SERVICE, None, model.id)
    assert restore(machine, backup) == {"restricted models": 1}
    assert not machine.registry.get(SERVICE, None, model.id).active


def test_another_sites_ledger_erases_nobody(new_machine):
    here, elsewhere = new_machine(), new_machine()
    for machine in (here, elsewhere):
        machine.subjects.create(SERVICE, None, NewSubject(id="e-1"))
    elsewhere.erasure.erase_subject(SERVICE, None, "e-1")
    assert restore(here, back_up(here), ledger_file=back_up(elsewhere)) == {}
    assert statuses(here) == {"e-1": "active"}


def test_a_former_admin_key_from_the_settings_does_not_come_back(new_machine):
    first = new_machine(admin_key="the first admin key, of good length")
    file = back_up(first)
    first.replica(admin_key="the second admin key, of good length")
    assert restore(first.replica(admin_key=None), file) == {"removed keys": 1}
    assert not works(first, "the first admin key, of good length")


def test_a_revoked_admin_key_from_the_settings_is_not_made_anew(new_machine):
    machine = new_machine()
    file = back_up(machine)
    later = machine.replica(admin_key=(secret := "an admin key that has leaked since"))
    later.keys.revoke(SERVICE, later.keys.authenticate(secret).key_id)
    restore(later, file)
    assert not works(later, secret)


@pytest.mark.parametrize("carried_by", [None, save_ledger, lambda machine: back_up(machine, "later")])
def test_every_kind_of_restriction_is_kept_here_and_on_a_new_machine(new_machine, carried_by):
    old = new_machine(encryption_key=SECRET)
    old.subjects.create(SERVICE, None, NewSubject(id="ann", badge="0042", groups=["staff", "Vault"]))
    url = "http://127.0.0.1:9/open"
    deleted, disabled, moved = (old.webhooks.create(SERVICE, NewWebhook(url=url, types=["model"])).id for _ in range(3))
    file = back_up(old)
    old.edit("ann", badge=None, groups=["STAFF", "granted since"])
    old.galleries.update(SERVICE, "default", GalleryChange(require_consent=True, target_fpir=0.0005))
    with old.database.write() as connection:
        connection.execute(tables.galleries.update().values(liveness="enforce"))  # the route needs the weights
    old.webhooks.delete(SERVICE, deleted)
    old.webhooks.update(SERVICE, disabled, WebhookChange(enabled=False))
    old.webhooks.update(SERVICE, moved, WebhookChange(url=f"{url}-elsewhere"))

    site = new_machine(encryption_key=SECRET) if carried_by else old
    assert restore(site, file, ledger_file=carried_by and carried_by(old)) == {
        "removed webhooks": 1,
        "restricted webhooks": 2,
        "restricted people": 1,
        "restricted galleries": 1,
    }
    ann, gallery = site.subjects.get(SERVICE, None, "ann"), site.galleries.get(SERVICE, "default")
    assert (ann.badge, ann.groups, site.subjects.page(SERVICE, SubjectQuery(q="0042")).items) == (None, ["staff"], [])
    assert (gallery.liveness, gallery.require_consent, gallery.target_fpir) == ("enforce", True, 0.0005)
    webhooks = site.webhooks.page(SERVICE, Paging()).items
    assert [(each.enabled, each.url) for each in webhooks] == [(False, url), (True, f"{url}-elsewhere")]
    assert is_on_standby(site) == bool(carried_by)


def test_a_copy_on_standby_follows_newer_backups_and_ignores_an_older_ledger(new_machine):
    real, copy = new_machine(), new_machine()
    real.subjects.create(SERVICE, None, NewSubject(id="ann", groups=["old"]))
    restore(copy, back_up(real, "monday"))
    outdated = save_ledger(real)
    real.edit("ann", groups=["new"])
    real.subjects.create(SERVICE, None, NewSubject(id="bob"))
    assert restore(copy, back_up(real, "tuesday"), ledger_file=outdated) == {}
    assert [each.groups for each in copy.subjects.page(SERVICE, SubjectQuery()).items] == [["new"], []]
    assert is_on_standby(copy)


def test_someone_who_was_barred_and_is_lost_in_a_restore_counts_as_erased(new_machine):
    machine = new_machine()
    file = back_up(machine)
    for subject, active in (("barred", False), ("welcome", True)):
        machine.subjects.create(SERVICE, None, NewSubject(id=subject, active=active))
    restore(machine, file)
    assert erased_ids(machine, "barred", "welcome") == {"barred"}


days = st.integers(0, 9).map(lambda day: START + timedelta(days=day))


@st.composite
def people(draw):
    valid_from, valid_until, erase_after, given_at = (draw(st.none() | days) for _ in range(4))
    if valid_from and valid_until and valid_from >= valid_until:
        valid_from = None
    consent = given_at and {"given_at": given_at.isoformat()}
    active = draw(st.booleans())
    row = SubjectRow(1, 1, "id", None, None, {}, active, valid_from, valid_until, consent, erase_after, START)
    return row._replace(require_consent=True)


@given(people(), people())
def test_kept_limits_admit_only_when_both_records_do(restored, latest):
    kept = restored._replace(**narrowed(LIMITS, restored._asdict(), latest._asdict()))
    for moment in (START + timedelta(hours=12 * step) for step in range(-1, 21)):
        both = status_of(restored, moment) == status_of(latest, moment) == "active"
        assert (status_of(kept, moment) == "active") == both
