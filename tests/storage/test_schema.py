import os
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, select, text

from app.addons import installed
from app.errors import FacegateError
from app.settings import Settings
from app.storage import scrubbing
from app.storage.database import Database, parse_url, sqlite_url
from app.storage.migrate import alembic_config
from app.storage.opening import open_database
from app.storage.tables import galleries, keys, metadata, photos, subjects, webhooks
from tests.servers import eventually


@pytest.fixture
def settings(new_database, tmp_path):
    return Settings(data_dir=tmp_path, database_url=new_database(empty=True))


def test_the_migrations_build_what_the_code_expects(settings):
    with closing(open_database(settings)) as database, database.read() as connection:
        installed()  # their tables join the metadata
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


AT_0006 = """
    INSERT INTO galleries (id, name, awaits_weights, revision, epoch, subject_count, photo_count, last_model_version,
        created_at) VALUES (1, 'default', false, 0, 'e', 3, 0, 0, '2025-01-01');
    INSERT INTO doors (id, name, gallery_id, policy, created_at) VALUES (4, 'lobby', 1, '{}', '2025-01-01');
    INSERT INTO keys (id, name, role, digest, from_settings, door_id, created_at) VALUES
        (1, 'kiosk', 'identify', 'a', false, 4, '2025-01-01'), (7, 'gone', 'identify', 'b', false, NULL, '2025-01-01');
    DELETE FROM keys WHERE id = 7;
    INSERT INTO webhooks (address, types, enabled, secret, door_id, created_at)
        VALUES ('', '[]', true, '', 4, '2025-01-01');
    INSERT INTO subjects (id, gallery_id, external_id, folded_id, metadata, active, created_at) VALUES
        (1, 1, 'withdrew', '', '{}', true, '2025-01-01'), (2, 1, 'edited', '', '{}', true, '2025-01-01'),
        (3, 1, 'suspended', '', '{}', false, '2025-01-01');
    INSERT INTO events (time, type, subject_id, details) VALUES
        ('2025-02-01 00:00:00', 'subject.updated', 1, '{"fields": ["consent"]}'),
        ('2025-02-01 00:00:00', 'subject.updated', 2, '{"fields": ["badge", "consent", "metadata", "name"]}')
"""


def test_an_upgrade_keeps_doors_keys_and_finds_withdrawals(settings):
    url = parse_url(settings.database_url.get_secret_value()) if settings.database_url else None
    with closing(Database(url or sqlite_url(settings.sqlite_file))) as released, released.write() as connection:
        command.upgrade(alembic_config(connection), "0006")
        for statement in AT_0006.split(";"):
            connection.exec_driver_sql(statement)
    with closing(open_database(settings)) as database, database.write() as connection:
        assert [connection.scalar(select(table.c.door)) for table in (keys, webhooks)] == ["lobby", "lobby"]
        people = connection.execute(select(subjects).order_by(subjects.c.id))
        marked = [(bool(each.consent_withdrawn_at), bool(each.suspended_at)) for each in people]
        assert marked == [(True, False), (False, False), (False, True)]
        if database.sqlite_file:  # it rebuilds the table
            key = insert(keys).values(name="new", role="identify", digest="c")
            assert connection.scalar(key.returning(keys.c.id)) == 8, "a deleted key's id is not given out again"


def test_a_database_from_a_newer_release_is_left_alone(settings):
    with closing(open_database(settings)) as database, database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(FacegateError, match="newer Facegate"):
        open_database(settings)


def test_a_failed_transaction_leaves_nothing(settings):
    with closing(open_database(settings)) as database:

        def orphan():
            with database.write() as connection:
                connection.execute(insert(galleries).values(name="half", epoch="e"))
                connection.execute(insert(subjects).values(gallery_id=999, external_id="orphan"))

        with pytest.raises(Exception, match=r"(?i)foreign key"):
            orphan()
        with database.read() as connection:
            assert connection.scalars(select(galleries.c.name)).all() == []


def test_scrubbing_removes_the_copies_that_secure_delete_misses(tmp_path):
    settings = Settings(data_dir=tmp_path, database_url=None)
    names = [f"<{number * 7919 % 10007:05}>" + "x" * (number * 31 % 150) for number in range(10_000)]
    erased = [name for number, name in enumerate(names) if number % 5]

    def traces():
        content = b"".join(file.read_bytes() for file in tmp_path.iterdir())
        return {name[:7].encode() for name in erased} & {b"<" + piece[:6] for piece in content.split(b"<")}

    with closing(open_database(settings)) as database:
        with database.write() as connection:
            connection.execute(insert(galleries).values(id=1, name="g", epoch="e"))
            connection.execute(insert(subjects), [{"gallery_id": 1, "external_id": name} for name in names])
            connection.execute(
                text("DELETE FROM subjects WHERE external_id = :name AND gallery_id = 1"),
                [{"name": name} for name in erased],
            )
            scrubbing.note_erasure(connection)
        assert scrubbing.empty_log(database)
        assert traces(), "without a leftover, this test shows nothing"
        assert scrubbing.scrub(database, even_if_large=False)
        assert not traces()


def test_postgres_files_are_rewritten_at_the_set_hour_once_nobody_can_see_the_rows(postgres, tmp_path):
    face, name = os.urandom(20_000), "An Erased Name"

    def traces():
        with database.read() as connection:
            connection.exec_driver_sql("CHECKPOINT")
            folder = connection.scalar(text("SELECT oid FROM pg_database WHERE datname = current_database()"))
        content = b"".join(file.read_bytes() for file in (postgres.folder / "base" / str(folder)).iterdir())
        return face[:64] in content, name.encode() in content

    settings = Settings(data_dir=tmp_path, database_url=postgres.new_database(empty=True))
    with closing(open_database(settings)) as database:
        with database.write() as connection:
            connection.execute(insert(galleries).values(id=1, name="g", epoch="e"))
            connection.execute(insert(subjects).values(id=1, gallery_id=1, external_id="e-1", name=name))
            connection.execute(insert(photos).values(subject_id=1, digest="", revision=1, framing={}, jpeg=face))
        with database.snapshot() as reader:
            reader.execute(select(1))
            with database.write() as connection:
                connection.execute(subjects.delete())
                scrubbing.note_erasure(connection)
            assert not scrubbing.scrub(database, even_if_large=True)
        assert not scrubbing.scrub(database, even_if_large=False)
        assert traces() == (True, True)
        eventually(lambda: scrubbing.scrub(database, even_if_large=True))  # other tests' transactions count too
        assert traces() == (False, False)
