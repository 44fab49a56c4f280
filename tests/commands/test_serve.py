import platform
import socket
import sqlite3
import stat

import httpx
import pytest

from app.commands.serve import require_modern_processor
from app.errors import FacegateError
from app.settings import Settings
from app.storage.opening import open_database
from tests.generated_faces import face
from tests.servers import eventually, expect
from tests.shared_data import shared


def one_line(result):
    assert result.returncode == 1
    [line] = [line for line in result.stderr.splitlines() if not line.startswith("{")]
    return line


def test_the_first_key_is_generated_kept_private_and_recoverable(own_server):
    server = own_server(admin_key=None, empty=True).start()
    key_file = server.data_dir / "admin.key"
    key = key_file.read_text().strip()
    assert str(key_file) in server.log
    assert key not in server.log
    for file in server.data_dir.iterdir():
        assert stat.S_IMODE(file.stat().st_mode) == 0o600, file
        assert file == key_file or key.encode() not in file.read_bytes()
    server.site(key=key).enrol("ann", face(0))

    recovered = server.command("admin-key").stdout.strip()
    assert server.site(key=recovered).who(face(0, 1)) == "ann"

    server.stop()
    assert server.start().site(key=key).who(face(0, 1)) == "ann"
    assert key_file.read_text().strip() == key


def test_changing_the_admin_key_setting_retires_the_old_key(own_server):
    server = own_server(admin_key="the-first-admin-key").start()
    server.stop()
    server.settings["admin_key"] = "the-second-admin-key"
    server.start()
    expect(server.site(key="the-first-admin-key").get("/v1/whoami"), 401, "invalid_key")
    expect(server.site(key="the-second-admin-key").get("/v1/whoami"), 200)


def test_start_up_failures_are_one_line(own_server):
    server = own_server()
    assert "FACEGATE_QUEUE_SIZE" in one_line(server.command("serve", queue_size="many"))
    assert "postgresql://" in one_line(server.command("serve", database_url="mysql://127.0.0.1/db"))
    assert "no database" in one_line(server.command("backup", server.folder / "out.backup"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in one_line(server.command("serve", "--port", taken.getsockname()[1]))
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"postgresql://user:hunter2@127.0.0.1:{unanswered.getsockname()[1]}/db"
        line = one_line(server.command("serve", database_url=url))
    assert "Cannot open" in line
    assert "hunter2" not in line


def test_a_neural_gallery_without_its_weights_never_falls_back(own_server, orl):
    server = own_server(weights_dir=shared("weights")).start()
    server.site(cropped=False).enrol("ann", orl(1))
    server.stop()
    server.settings["weights_dir"] = server.folder
    site = server.start().site(cropped=False)
    expect(site.post("/v1/identify", content=orl(1, 2)), 503, "weights_missing")
    expect(site.try_enrol("bob", orl(2)), 503, "weights_missing")
    expect(site.delete("/v1/subjects/ann"), 204)


def test_old_events_are_forgotten(own_server):
    sooner = {"app.services.container.HOUSEKEEPING_SECONDS": 0.05}
    site = own_server(constants=sooner, event_retention_days=1e-9).start().site()
    site.enrol("ann", face(0))
    eventually(lambda: site.items("/v1/events") == [])
    assert site.who(face(0, 1)) == "ann"


def test_stopping_ends_an_open_stream(own_server):
    server = own_server().start()
    with server.site().stream("GET", "/v1/events/stream") as live:
        server.stop()
        assert live.read().startswith(b"retry")
    with pytest.raises(httpx.ConnectError):
        server.site().get("/healthz")
    assert '"error"' not in server.log


def test_a_database_without_an_encoding_is_refused_in_one_line(own_server, postgres):
    url = postgres.new_database("ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
    assert "SQL_ASCII" in one_line(own_server().command("serve", database_url=url))


def test_an_old_sqlite_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(FacegateError, match=r"3\.35 or later"):
        open_database(Settings(data_dir=tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_an_old_processor_is_told_what_it_lacks(tmp_path, monkeypatch):
    require_modern_processor()
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    (kvm64 := tmp_path / "cpuinfo").write_text("processor\t: 0\nflags\t\t: fpu sse sse2 pni cx16 lahf_lm hypervisor\n")
    with pytest.raises(FacegateError, match=r"lacks SSSE3, SSE4\.1, SSE4\.2, POPCNT, and .* x86-64-v2"):
        require_modern_processor(kvm64)
