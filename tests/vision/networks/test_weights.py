import hashlib
import os
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from app.errors import Invalid, Unavailable
from app.vision.networks import weights
from app.vision.networks.pipelines import Pipelines
from tests.shared_data import shared

FILENAMES = sorted(each.filename for each in (*weights.WEIGHTS, weights.LIVENESS))


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self)
        self.server.answering.wait(30)
        self.content = self.server.files.get(self.path, b"")
        self.send_response(200 if self.content else 403)
        self.send_header("Content-Length", str(len(self.content)))
        self.send_header("ETag", f'"{hashlib.sha256(self.content).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.content)

    def log_message(self, *_):
        pass


def address(file):
    return f"/{file.repository}/resolve/{file.revision}/{file.filename}"


@pytest.fixture
def hub(monkeypatch):
    folder = shared("weights")
    # The test data has another export of the liveness network than the published one.
    export = hashlib.sha256(shared(f"weights/{weights.LIVENESS.filename}").read_bytes()).hexdigest()
    monkeypatch.setattr(weights, "LIVENESS", replace(weights.LIVENESS, sha256=export))
    monkeypatch.setattr("app.vision.networks.pipelines.DOWNLOAD_WAIT_SECONDS", 120)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {
            address(each): (folder / each.filename).read_bytes() for each in (*weights.WEIGHTS, weights.LIVENESS)
        }
        server.requests, server.answering = [], threading.Event()
        server.answering.set()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.answering.set()
        server.shutdown()


@pytest.fixture
def downloading(hub, tmp_path):
    """Pipelines that download from `hub`. Their retries end before the hub goes."""
    with closing(Pipelines(None, tmp_path)) as pipelines:
        yield pipelines
    hub.answering.set()
    wait_for_downloads()


def wait_for_downloads():
    for thread in threading.enumerate():
        if thread.name == "weights":
            thread.join(120)


def test_weights_are_fetched_once_and_again_only_if_damaged(hub, tmp_path):
    weights.download(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == FILENAMES

    hub.requests.clear()
    (tmp_path / weights.YUNET.filename).write_bytes(b"damaged")
    weights.download(tmp_path)
    assert weights.lacking(tmp_path) == []
    assert all(request.path.endswith(weights.YUNET.filename) for request in hub.requests)


def test_a_file_that_fails_its_checksum_is_not_kept(hub, tmp_path):
    hub.files = {path: content[:-1] + b"!" for path, content in hub.files.items()}
    with pytest.raises(Unavailable, match="SHA-256"):
        weights.download(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_refusing_hub_leaves_classic_and_says_how_to_upgrade(hub, downloading):
    hub.files = {}
    pipelines = downloading
    pipelines.prepare()
    assert pipelines.preferred == "classic"
    assert "Could not download" in pipelines.neural_problem
    assert "HTTP 403" in pipelines.neural_problem
    with pytest.raises(Unavailable, match="facegate weights") as caught:
        pipelines.get("neural")
    assert caught.value.code == "weights_missing"


def test_a_slow_hub_does_not_hold_start_up_and_the_weights_arrive_later(hub, downloading, monkeypatch):
    monkeypatch.setattr("app.vision.networks.pipelines.DOWNLOAD_WAIT_SECONDS", 0.05)
    hub.answering.clear()
    pipelines = downloading
    pipelines.prepare()
    assert pipelines.preferred == "classic"

    hub.answering.set()
    wait_for_downloads()
    assert (pipelines.preferred, pipelines.neural_problem) == ("neural", None)


def test_a_given_folder_is_never_downloaded_to(hub, tmp_path):
    pipelines = Pipelines(tmp_path, tmp_path)
    pipelines.prepare()
    assert (pipelines.preferred, hub.requests) == ("classic", [])
    assert not pipelines.awaiting_weights


def test_a_first_start_reports_to_nobody(hub, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    script = """
import pathlib, sys
from app.vision.networks.pipelines import Pipelines
sys.modules[Pipelines.__module__].DOWNLOAD_WAIT_SECONDS = 120
pipelines = Pipelines(None, pathlib.Path(sys.argv[1]))
pipelines.prepare()
assert "openvino_telemetry" not in sys.modules
"""
    environment = {"HOME": str(home)} | {name: os.environ[name] for name in ("HF_ENDPOINT", "NO_PROXY", "PATH")}
    subprocess.run([sys.executable, "-c", script, tmp_path / "weights"], env=environment, check=True)

    assert {request.path for request in hub.requests} == set(hub.files)
    assert not any("Authorization" in request.headers for request in hub.requests)
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_a_failed_download_is_retried_until_it_works(hub, downloading, monkeypatch):
    monkeypatch.setattr("app.vision.networks.pipelines.FIRST_RETRY_SECONDS", 0.01)
    files, hub.files = hub.files, {}
    downloading.prepare()
    assert (downloading.preferred, downloading.awaiting_weights) == ("classic", True)

    hub.files = files
    wait_for_downloads()
    assert (downloading.preferred, downloading.awaiting_weights) == ("neural", False)
    assert downloading.liveness_problem is None


def test_a_hub_without_liveness_still_gives_the_neural_pipeline(hub, downloading, tmp_path, caplog):
    del hub.files[address(weights.LIVENESS)]
    downloading.prepare()
    assert (downloading.preferred, downloading.awaiting_weights) == ("neural", False)
    assert "HTTP 403" in downloading.liveness_problem

    assert weights.download(tmp_path) == [tmp_path / each.filename for each in weights.WEIGHTS]
    assert "Liveness checks are unavailable" in caplog.text


def test_a_released_download_folder_gains_liveness(hub, downloading, tmp_path):
    weights.download_recognition(tmp_path)
    hub.answering.clear()
    downloading.prepare()
    assert downloading.preferred == "neural"
    assert downloading.liveness_problem

    hub.answering.set()
    wait_for_downloads()
    assert downloading.liveness_problem is None


def test_a_mirror_may_have_a_trailing_slash_and_a_token(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", os.environ["HF_ENDPOINT"] + "/")
    monkeypatch.setenv("HF_TOKEN", "mirror-token")
    weights.download(tmp_path)
    assert {request.requestline.split()[1] for request in hub.requests} == set(hub.files)
    assert {request.headers["Authorization"] for request in hub.requests} == {"Bearer mirror-token"}


def test_an_optional_network_is_saved_under_its_name_and_replaces_nothing(hub, tmp_path, monkeypatch):
    offered = replace(weights.OPTIONAL_NETWORKS["auraface"], sha256=hashlib.sha256(b"network").hexdigest())
    monkeypatch.setitem(weights.OPTIONAL_NETWORKS, "auraface", offered)
    hub.files[address(offered)] = b"network"
    path = tmp_path / "auraface.onnx"
    assert [weights.download_network("auraface", tmp_path) for _ in range(2)] == [path, path]
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"network")

    path.write_bytes(b"the operator's own")
    with pytest.raises(Unavailable, match="not the published"):
        weights.download_network("auraface", tmp_path)
    with pytest.raises(Invalid, match="auraface"):
        weights.download_network("other", tmp_path)
