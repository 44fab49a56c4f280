"""Changing the encryption key."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from pydantic import SecretStr
from sqlalchemy import JSON, Boolean, Text, insert, select, text, update

from app.clock import now
from app.errors import FacegateError, Unavailable
from app.services import maintenance
from app.services.common.callers import SERVICE
from app.services.people.subjects import NewSubject
from app.storage import tables
from app.storage.bulk import sealed_columns
from app.storage.migrate import stored_tables
from app.storage.tables import Moment
from tests.durability.consistency import stall_in
from tests.generated_faces import face
from tests.in_process import machines
from tests.servers import eventually, expect

OLD, NEW = "the passphrase of last year", "the passphrase of this year"


@pytest.fixture
def new_machine(tmp_path, new_database):
    with machines(tmp_path, new_database) as make:
        yield make


def fill_every_sealed_column(machine):
    machine.enrol("ann", face(0), face(0, 1))
    machine.subjects.create(SERVICE, None, NewSubject(id="gone"))
    machine.erasure.erase_subject(SERVICE, None, "gone")
    sealed, tomorrow = machine.database.cipher.seal(b"a secret value"), now() + timedelta(days=1)
    placeholders = {Moment: tomorrow, JSON: {}, Boolean: False, Text: "x", object: 1}
    with machine.database.write() as connection:
        for name, table in stored_tables().items():
            if (sealed_columns(table) or name == "models") and not connection.execute(select(table)).first():
                needed = [each for each in table.c if not each.nullable and each.name != "id"]
                row = {
                    each.name: next(v for kind, v in placeholders.items() if isinstance(each.type, kind))
                    for each in needed
                }
                row |= dict.fromkeys(sealed_columns(table), sealed)
                connection.execute(insert(table).values(row))


def stored(machine):
    """Every sealed value as it is stored, by column."""
    with machine.database.read() as connection:
        return {
            f"{table.name}.{name}": connection.scalars(select(table.c[name]).order_by(*table.primary_key)).all()
            for table in stored_tables().values()
            for name in sealed_columns(table)
        }


def plain(machine):
    return {column: list(map(machine.database.cipher.open, values)) for column, values in stored(machine).items()}


def test_a_killed_rotation_changes_nothing_and_a_whole_one_everything(new_machine, own_server):
    machine = new_machine(encryption_key=OLD)
    fill_every_sealed_column(machine)
    before, old_bytes = plain(machine), stored(machine)
    assert all(before.values()), "the test must fill every sealed column"

    url = machine.settings.database_url and machine.settings.database_url.get_secret_value()
    command = own_server(data_dir=machine.settings.data_dir, database_url=url, encryption_key=OLD)
    stall_in(command, "app.services.activity.audit.record", "rotate-encryption-key", "--new-key", NEW)
    command.kill()
    assert stored(machine.replica()) == old_bytes

    assert maintenance.rotate_encryption_key(machine.settings, SecretStr(NEW))
    assert not maintenance.rotate_encryption_key(machine.settings, SecretStr(NEW)), "repeating it is harmless"
    restarted = machine.replica(encryption_key=NEW)
    assert plain(restarted) == before
    assert restarted.who(face(0, 2)) == "ann"
    with pytest.raises(FacegateError, match="not the key"):
        machine.replica()
    files = b"".join(file.read_bytes() for file in machine.settings.data_dir.glob("facegate.db*"))
    assert not any(value[:28] in files for values in old_bytes.values() for value in values)


@pytest.mark.parametrize("old_key", [OLD, None])
def test_a_server_with_the_old_key_writes_nothing_more(new_machine, old_key):
    stale = new_machine(encryption_key=old_key)
    maintenance.rotate_encryption_key(stale.settings, SecretStr(NEW))
    with pytest.raises(Unavailable, match="Restart with the new"):
        stale.enrol("ann", face(0))
    assert not stored(stale)["photos.jpeg"]


def test_a_rotation_waits_for_a_write_that_is_under_way(postgres, tmp_path):
    """On SQLite there is only ever one writer."""
    with machines(tmp_path, postgres.new_database) as make, ThreadPoolExecutor() as pool:
        machine = make(encryption_key=OLD)
        machine.enrol("ann", face(0))
        with machine.database.write() as connection, machine.database.read() as watcher:
            rotation = pool.submit(maintenance.rotate_encryption_key, machine.settings, SecretStr(NEW))
            eventually(lambda: rotation.done() or watcher.scalar(text("SELECT pid FROM pg_locks WHERE NOT granted")))
            connection.execute(update(tables.photos).values(jpeg=machine.database.cipher.seal(b"written late")))
        assert rotation.result()
        assert plain(machine.replica(encryption_key=NEW))["photos.jpeg"] == [b"written late"]


def test_the_commands_restore_a_backup_from_before_a_rotation_and_keep_erasures(own_server, tmp_path):
    old, new = own_server(encryption_key=OLD).start(), own_server(encryption_key=NEW)
    file, ledger = tmp_path / "site.backup", tmp_path / "site.ledger"
    old.site().enrol("ann", face(0))
    old.site().enrol("bob", face(1))
    assert old.command("backup", file).returncode == 0
    expect(old.site().delete("/v1/subjects/bob"), 204)
    said = old.command("restore", file, "--replace", "--no-keep-erasures").stdout
    assert "gave access back to:\n  removed people: 1 (bob)" in said
    assert old.command("rotate-encryption-key", new_encryption_key=NEW).returncode == 0
    assert "Wrote 1 entries" in old.command("ledger", ledger, encryption_key=NEW).stdout

    assert "FACEGATE_OLD_ENCRYPTION_KEY" in new.command("restore", file).stderr
    said = new.command("restore", file, "--ledger", ledger, old_encryption_key=OLD).stdout
    assert "just before the restore:\n  removed people: 1\n" in said
    site = new.start().site()
    assert (site.who(face(0, 1)), site.who(face(1, 1))) == ("ann", None)
