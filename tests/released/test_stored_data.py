"""What a release stored opens whole, and answers as it did."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from alembic import command
from pydantic import SecretStr
from sqlalchemy import MetaData, func, insert, select, text

from app.storage.bulk import resealed, sealed_columns
from app.storage.cipher import Cipher
from app.storage.database import Database, parse_url, sqlite_url
from app.storage.migrate import alembic_config, stored_tables
from app.storage.opening import open_url
from tests.servers import expect
from tests.shared_data import ROOT, shared

RELEASES = sorted(folder.name for folder in ROOT.glob("released/*")) or ["none"]


@pytest.fixture(params=RELEASES)
def release(request):
    return shared(f"released/{request.param}")


@pytest.fixture
def recorded(release):
    return json.loads((release / "expected.json").read_text())


@pytest.fixture
def released_file(release, tmp_path):
    return shutil.copyfile(release / "facegate.db", tmp_path / "released.db")


@pytest.fixture
def new_server(own_server, recorded):
    settings = {"weights_dir": shared("weights"), "encryption_key": recorded["encryption_key"]}
    return lambda **more: own_server(**settings, event_retention_days=0, **more)


def assert_whole(server, recorded, released_file):
    with closing(sqlite3.connect(released_file)) as original:
        people = original.execute(
            "SELECT galleries.name, external_id, subjects.name, badge, active,"
            " (SELECT count(*) FROM photos WHERE subject_id = subjects.id)"
            " FROM subjects JOIN galleries ON galleries.id = gallery_id"
        ).fetchall()
        models = original.execute("SELECT name, models.id FROM models JOIN galleries ON galleries.id = gallery_id")
        models = models.fetchall()
        events = original.execute("SELECT id, type FROM events WHERE gallery = 'default'").fetchall()
        has_doors = original.execute("SELECT 1 FROM sqlite_master WHERE name = 'doors'").fetchone()
        doors = original.execute("SELECT name, policy FROM doors").fetchall() if has_doors else []
    assert min(len(people), len(models), len(events)) > 0

    for gallery, subject, name, badge, active, photos in people:
        export = server.site(gallery).read(f"/v1/subjects/{subject}/export")
        assert [export["subject"][field] for field in ("name", "badge", "active")] == [name, badge, bool(active)]
        assert (len(export["images"]), len(export["templates"])) == (photos, 1)

    def answer(case, **options):
        site = server.site(case["gallery"], cropped=False)
        answer = site.identify(shared(f"data/{case['photo']}").read_bytes(), **options)
        return case | {"decision": answer["decision"], "subject": answer["subject"]}

    assert [answer(case) for case in recorded["answers"]] == recorded["answers"]
    for gallery, model_id in models:
        case = next(case for case in recorded["answers"] if case["gallery"] == gallery)
        assert answer(case, model=model_id)["decision"] in ("match", "unknown")
        assert server.site(gallery).read(f"/v1/models/{model_id}")["report"]["people"]

    site = server.site()
    assert set(events) <= {(event["id"], event["type"]) for event in site.items("/v1/events")}
    assert "north door" in [key["name"] for key in site.items("/v1/keys")]
    [webhook] = site.items("/v1/webhooks")
    assert (webhook["url"].rpartition("/")[0], webhook["types"]) == ("http://relay:***@127.0.0.1:9", ["model.deleted"])
    for role, key in recorded.get("api_keys", {}).items():
        assert server.site(key=key).read("/v1/whoami")["role"] == role.replace("door", "identify")
    for name, policy in doors:
        door, stored = site.read(f"/v1/doors/{name}"), json.loads(policy)
        assert all(old.items() <= new.items() for old, new in zip(stored.pop("rules"), door["rules"], strict=True))
        assert stored.items() <= door.items()
        assert door["relay"]["password"] == "***"
    expect(site.post("/v1/subjects", json={"id": "after the upgrade"}), 201)


def test_the_released_sqlite_file_opens_and_its_backup_gives_nothing_back(new_server, release, recorded, released_file):
    server = new_server()
    server.data_dir.mkdir()
    shutil.copyfile(released_file, server.data_dir / "facegate.db")
    assert_whole(server.start(), recorded, released_file)
    if recorded["encryption_key"]:
        assert server.command("compact").returncode == 0
        assert not any(b"relay:secret" in file.read_bytes() for file in server.data_dir.glob("facegate.db*"))

    site = server.site()
    for door in site.items("/v1/doors"):
        expect(site.delete(f"/v1/doors/{door['name']}"), 204)
    expect(site.delete(f"/v1/webhooks/{site.items('/v1/webhooks')[0]['id']}"), 204)
    assert "removed webhooks: 1" in server.command("restore", release / "site.backup", "--replace").stdout
    assert (site.items("/v1/doors"), site.items("/v1/webhooks"), site.read("/v1/standby")["standby"]) == ([], [], False)


def plain_rows(url, key):
    """Every table's rows, decrypted, without the values that opening or restoring sets."""
    with closing(open_url(url, key and SecretStr(key))) as database, database.read() as connection:
        return {
            name: [
                {**row, **resealed(row, sealed_columns(table), database.cipher, Cipher(None))}
                | {"epoch": None, "suspended_at": bool(row.get("suspended_at"))}
                for row in connection.execute(select(table)).mappings()
            ]
            for name, table in stored_tables().items()
            if name not in ("facts", "replies")
        }


def test_the_released_backup_and_ledger_restore_on_postgres(new_server, postgres, release, recorded, released_file):
    """Each row equals that of the released file, whose answers the test above checks."""
    server = new_server(database_url=(url := postgres.new_database()), admin_key=None)
    ledger = ["--ledger", release / "site.ledger"] if (release / "site.ledger").exists() else []
    restored = server.command("restore", release / "site.backup", *ledger)
    assert restored.returncode == 0, restored.stderr
    wanted, found = (
        plain_rows(each, recorded["encryption_key"]) for each in (sqlite_url(released_file), parse_url(url))
    )
    assert wanted["photos"]
    lost = [(name, row.get("type")) for name, rows in wanted.items() for row in rows if row not in found[name]]
    assert lost == [("events", "backup.taken")], "a backup is logged once it is written"


def test_postgres_at_the_released_schema_migrates(new_server, postgres, recorded, released_file):
    url = postgres.new_database(empty=True)
    with (
        closing(Database(sqlite_url(released_file))) as released,
        closing(Database(parse_url(url))) as database,
        released.read() as source,
        database.write() as target,
    ):
        command.upgrade(alembic_config(target), source.scalar(text("SELECT version_num FROM alembic_version")))
        target.exec_driver_sql("DELETE FROM facts")  # or the addresses that are copied in sealed would be sealed again
        target.exec_driver_sql("SET LOCAL timezone = 'UTC'")
        (old := MetaData()).reflect(source)
        (new := MetaData()).reflect(target)
        for table in new.sorted_tables:
            rows = [dict(row) for row in source.execute(select(old.tables[table.name])).mappings()]
            if rows and table.name != "alembic_version":
                target.execute(insert(table), rows)
                if "id" in table.c:
                    target.execute(select(func.setval(f"{table.name}_id_seq", max(row["id"] for row in rows))))
    assert_whole(new_server(database_url=url).start(), recorded, released_file)
