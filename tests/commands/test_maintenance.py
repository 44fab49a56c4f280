"""Encryption, backup and restore, as an operator runs them."""

import base64
import signal
from contextlib import closing

import pytest

from app.settings import Settings
from app.storage.backup import back_up, sweep
from app.storage.opening import open_database
from tests.api.test_erasure import stored_bytes, traces_of
from tests.commands.test_serve import one_line
from tests.durability.consistency import stall_in
from tests.generated_faces import face
from tests.receivers import Receiver
from tests.servers import eventually, expect

SECRET = "a passphrase of good length"


def populate(site):
    for person in range(3):
        site.enrol(f"p{person}", face(person, 0), face(person, 1))
    site.edit("p0", name="Zoë", metadata={"floor": 3}, valid_until="2999-01-01T00:00:00Z")
    site.train(method="kplsr", features="pixels")


def everything(site):
    exports = [site.read(f"/v1/subjects/p{person}/export") | {"events": None} for person in range(3)]
    answer = site.identify(face(1, 5), top_k=3) | {"event_id": None}
    return exports, site.items("/v1/models"), site.items("/v1/keys"), answer


def test_turning_encryption_on_seals_what_was_stored(own_server):
    server = own_server().start()
    populate(site := server.site())
    before = everything(site)
    secrets = [trace for trace in traces_of(site, "p1") if not trace.isalnum()] + [b"header.npy"]
    assert sum(each in stored_bytes(server) for each in secrets) > len(secrets) / 2
    server.stop()

    server.settings["encryption_key"] = SECRET
    site = server.start().site()
    assert everything(site) == before
    site.enrol("late", face(9))
    secrets.append(base64.b64decode(site.read("/v1/subjects/late/export")["images"][0]["jpeg"])[-64:])
    eventually(lambda: not any(map(stored_bytes(server).__contains__, secrets)), seconds=30)
    assert site.train(method="plsr")["trained_on"]["subjects"] == 4
    server.stop()

    assert "set FACEGATE_ENCRYPTION_KEY" in one_line(server.command("serve", encryption_key=None))
    assert "not the key" in one_line(server.command("serve", encryption_key=SECRET.upper()))


def test_a_backup_moves_a_live_service_to_postgres_and_back(own_server, postgres, tmp_path):
    first = own_server(encryption_key=SECRET).start()
    second = own_server(encryption_key=SECRET, database_url=postgres.new_database()).start()
    old, new = first.site(), second.site()
    populate(old)
    door = old.with_key("identify")
    with Receiver() as receiver:
        url = receiver.url.replace("//", "//relay:hunter2@")
        expect(old.post("/v1/webhooks", json={"url": url, "types": ["subject.created"]}), 201)
        before = everything(old)
        assert first.command("backup", tmp_path / "one.backup").returncode == 0
        written = (tmp_path / "one.backup").read_bytes() + stored_bytes(first)
        assert [each for each in (b"JFIF", b"hunter2") if each in written] == []
        assert "exists already" in one_line(first.command("backup", tmp_path / "one.backup"))

        assert second.command("restore", tmp_path / "one.backup").returncode == 0
        assert everything(new) == before
        assert second.site(key=door.key).who(face(2, 5)) == "p2"
        expect(new.post("/v1/subjects", json={"id": "after the move"}), 201)
        assert second.command("resume").stdout == "The site is live.\n"
        eventually(lambda: receiver.received)

    old.enrol("only here", face(7))
    new.enrol("after the move", face(8))
    assert second.command("backup", tmp_path / "two.backup").returncode == 0
    assert "--replace" in one_line(first.command("restore", tmp_path / "two.backup"))
    (tmp_path / "cut.backup").write_bytes((tmp_path / "two.backup").read_bytes()[:-20_000])
    assert "not a complete" in one_line(first.command("restore", tmp_path / "cut.backup", "--replace"))
    assert old.who(face(7, 1)) == "only here"

    assert first.command("restore", tmp_path / "two.backup", "--replace").returncode == 0
    assert (old.who(face(7, 1)), old.who(face(8, 1))) == (None, "after the move")
    assert everything(old) == everything(new)
    assert first.command("compact").returncode == 0
    assert b"only here" not in stored_bytes(first)


@pytest.mark.parametrize(("command", "stop"), [("backup", signal.SIGKILL), ("restore", signal.SIGTERM)])
def test_a_stopped_backup_or_restore_leaves_no_copy(own_server, tmp_path, command, stop):
    server, file = own_server(), tmp_path / "site.backup"
    settings = Settings(data_dir=server.data_dir, database_url=None)
    with closing(open_database(settings)) as database:
        if command == "restore":
            back_up(database, file, None)
        stall_in(server, "app.storage.backup.raise_last_id", command, file)
        sweep(database, server.data_dir)
        assert list(tmp_path.rglob(".facegate-*/backup")), "a copy in use is left alone"
    server.process.send_signal(stop)
    server.process.wait()
    if stop == signal.SIGKILL:
        assert server.command("compact").returncode == 0
    assert list(tmp_path.rglob(".facegate-*")) == []
