"""`facegate identify`, `train` and `status`, against a real server."""

import json
import socket
import subprocess
import sys

import pytest

from app.errors import FacegateError
from app.terminal import connect
from tests.client.command_line import facegate
from tests.generated_faces import face

__all__ = ["facegate"]


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


def test_identify_succeeds_only_if_every_photo_matches(facegate, tmp_path, site):
    site.enrol("[b]ann", face(0))
    for name, content in {"ann.png": face(0, 1), "stranger.png": face(9), "notes.png": b"text"}.items():
        (tmp_path / name).write_bytes(content)
    assert "match  [b]ann  similarity" in facegate("identify", tmp_path / "ann.png", "--cropped")
    assert "unknown" in facegate("identify", tmp_path / "stranger.png", "--cropped", status=3)

    files = [tmp_path / name for name in ("ann.png", "lost.png", "notes.png", "stranger.png")]
    answers = facegate("identify", *files, "--cropped", "--json", key=site.with_key("identify").key, status=3)
    assert [answer["file"] for answer in answers] == list(map(str, files))
    assert [answer.get("decision") for answer in answers] == ["match", None, None, "unknown"]
    assert answers[1]["error"]["code"] == "unreadable_file"
    assert (site.items("/v1/events", type="recognition"), len(site.items("/v1/events", type="photo.tried"))) == ([], 4)


def test_train_reports_and_status_shows_the_model(facegate, site):
    for person in range(3):
        site.enrol(f"p{person}", face(person, 0), face(person, 1))
    assert "none trained" in facegate("status")
    assert "Strangers accepted" in facegate("train", "--method", "plsr")
    state = facegate("status", "--json")
    assert (state["gallery"]["photos"], state["model"]["method"], state["jobs"]) == (6, "plsr", [])
    assert "3 people, 6 photos" in facegate("status", key=site.with_key("enroll").key)
    assert facegate("status", "--json", key=site.with_key("identify").key)["gallery"] is None
    with pytest.raises(FacegateError, match="misspelt"):
        facegate("train", "--method", "plsr", "--param", "misspelt=3")


def test_the_installed_command_finds_the_admin_key_and_passes_a_proxy_by(server, monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        nobody = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        for name, value in {"http_proxy": nobody, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setitem(server.environment, name, value)
        assert json.loads(server.command("status", "--json", url=server.url).stdout)["key"]["role"] == "admin"
        failed = server.command("status", url=nobody)
    assert (failed.returncode, failed.stdout, failed.stderr.count("\n")) == (1, "", 1)
    assert failed.stderr.startswith(f"facegate: No answer from {nobody}")


def test_the_command_line_loads_nothing_heavy_to_start():
    check = "import sys, app.cli; print(*{'numpy', 'sqlalchemy', 'fastapi', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == ""


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_admin_key_is_found_for_this_machine(server, tmp_path, monkeypatch, host):
    monkeypatch.setenv("FACEGATE_DATA_DIR", str(tmp_path))
    monkeypatch.delenv("FACEGATE_ADMIN_KEY", raising=False)
    (tmp_path / "admin.key").write_text(f"{server.settings['admin_key']}\n")
    with connect(server.url.replace("127.0.0.1", host), None, None) as client:
        assert client.request("GET", "/v1/whoami")["role"] == "admin"


@pytest.mark.parametrize("host", ["doors.invalid", "localhost.invalid", "127.0.0.1.invalid", "localhost@doors.invalid"])
def test_the_admin_key_goes_to_no_other_machine(monkeypatch, host):
    monkeypatch.setenv("FACEGATE_ADMIN_KEY", "the-key-of-this-machine")
    with pytest.raises(FacegateError, match="Give an API key"), connect(f"https://{host}", None, None):
        pass
