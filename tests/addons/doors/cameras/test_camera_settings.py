import re
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

import app
from app.addons.doors.settings import Camera
from app.errors import Invalid

URL = "rtsp://admin:hush@127.0.0.1/live?token=hush2&channel=1"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[
            ("url", url)
            for url in ("file:///a.mkv", "/dev/video0", "0", "rtsp://", "ftp://127.0.0.1", "rtsp://a:99999")
        ],
        *[("url", f"rtsp://admin:{password}@127.0.0.1/") for password in ("hu#sh", "12/34", "12?34")],
        *[("zone", zone) for zone in ([0, 0, 1], [0.5, 0, 0.6, 1], [0, 0, 0, 1], [-0.1, 0, 1, 1], [0, 0, 640, 480])],
        ("rotate", 45),
        ("min_face", 0.1),
        ("zones", []),
    ],
)
def test_a_bad_value_names_its_field(field, value):
    with pytest.raises(ValidationError) as refusal:
        Camera(**{"url": URL, field: value})
    assert [error["loc"][0] for error in refusal.value.errors()] == [field]


def test_a_forbidden_address_names_its_field(monkeypatch):
    Camera(url=URL).check()
    monkeypatch.setattr("app.services.common.outgoing._is_forbidden", lambda _address: True)
    with pytest.raises(Invalid, match=r"^camera\.url: "):
        Camera(url=URL).check()


@pytest.mark.parametrize(
    "url",
    [
        URL,
        "rtsp://admin:hu@sh:hush@127.0.0.1",
        "http://hush@127.0.0.1/",
        "http://127.0.0.1/snapshot.cgi?user=admin&pwd=hush",
        "rtsp://127.0.0.1/user=admin&password=hush&channel=1",
        "rtsp://127.0.0.1/user=admin_password=hush_channel=1",
    ],
)
def test_a_secret_is_hidden_and_comes_back(url):
    stored = Camera(url=url)
    assert "hush" not in stored.masked().model_dump_json()
    assert Camera(**stored.masked().model_dump()).with_secrets_of(stored) == stored


def test_a_mask_holds_for_a_new_path_but_not_for_a_new_device():
    stored = Camera(url=URL)

    def edited(old, new):
        camera = Camera(url=stored.masked().url.replace(old, new)).with_secrets_of(stored)
        camera.check()
        return camera.url

    assert edited("live", "sub") == URL.replace("live", "sub")
    for change in [("127.0.0.1", "127.0.0.2"), ("127.0.0.1", "127.0.0.1:81"), ("rtsp", "http"), ("token", "key")]:
        with pytest.raises(Invalid, match=r"^camera\.url: "):
            edited(*change)
    with pytest.raises(Invalid, match=r"^camera\.url: "):
        stored.masked().with_secrets_of(None).check()


def test_without_pyav_a_camera_is_refused_with_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(Invalid, match=r"pip install '.\[cameras\]'"):
        Camera(url=URL).check()


def test_no_module_needs_pyav_to_be_imported():
    sources = {path.name: path.read_text() for path in Path(app.__file__).parent.rglob("*.py")}
    assert "frames.py" in sources
    assert [name for name, text in sources.items() if re.search(r"^(import|from) av\b", text, re.MULTILINE)] == []


def test_a_fingerprint_on_an_address_without_tls_is_refused():
    Camera(url=URL.replace("rtsp", "rtsps"), fingerprint="ab" * 32).check()
    with pytest.raises(Invalid, match=r"^camera\.fingerprint: "):
        Camera(url=URL, fingerprint="ab" * 32).check()
