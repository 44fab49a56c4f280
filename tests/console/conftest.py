import io
from contextlib import closing

import onnx.parser
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.cameras import jpeg
from tests.console.browsing import HURRY, PATIENCE_MILLISECONDS, WEBCAM_PERSON, Console
from tests.programs import find_chromium
from tests.servers import Server
from tests.servers import expect as answer
from tests.shared_data import shared

WEBCAM_SIZE = (640, 480)
ALWAYS_OVERLOADED = {"app.addons.doors.cameras.watch.OVERLOAD_SECONDS": 0}
# The console only offers it, so it need not know faces.
ADDED_NETWORK = """
    <ir_version: 8, opset_import: ["" : 17]>
    added (float[1, 3, 112, 112] face) => (float[1, 112] vector) {
        vector = ReduceMean <axes = [1, 2], keepdims = 0> (face)
    }
"""
UNPLUG = "document.querySelector('video')?.srcObject.getTracks().forEach((track) => track.stop())"


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Not the one that other tests share, since the console lists every key, webhook and gallery."""
    networks = tmp_path_factory.mktemp("networks")
    onnx.save(onnx.parser.parse_model(ADDED_NETWORK), networks / "added.onnx")
    settings = {"weights_dir": shared("weights"), "networks_dir": networks}
    with Server(tmp_path_factory.mktemp("console"), constants=ALWAYS_OVERLOADED, **settings) as running:
        yield running


@pytest.fixture
def site(server):
    """It is erased afterwards, or every later page would list it, with its keys and webhooks."""
    with closing(server.new_site(cropped=False)) as client:
        yield client
        client.delete(f"/v1/galleries/{client.gallery}")


@pytest.fixture(scope="package")
def photo(orl):
    """An ORL photo as a PNG, which browsers can display."""

    def as_png(person, number=1):
        file = io.BytesIO()
        Image.open(io.BytesIO(orl(person, number))).save(file, "PNG")
        return file.getvalue()

    return as_png


@pytest.fixture(scope="package")
def webcam_film(photo, tmp_path_factory):
    """One frame, which Chromium plays in a loop."""
    frame = Image.new("RGB", WEBCAM_SIZE, "grey")
    frame.paste(Image.open(io.BytesIO(photo(WEBCAM_PERSON, 3))).resize((230, 280)), (120, 100))
    film = tmp_path_factory.mktemp("webcam") / "face.mjpeg"
    frame.save(film, "JPEG", quality=95)
    return film


@pytest.fixture(scope="package")
def chromium(webcam_film):
    """Not for the whole session, because Playwright occupies the thread's event loop."""
    executable = find_chromium()
    fake_webcam = [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={webcam_film}",
    ]
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu", *fake_webcam])
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def window(chromium):
    """One for all tests, since a window costs far more than a tab."""
    context = chromium.new_context(locale="en-GB", timezone_id="Asia/Kolkata", service_workers="block")
    context.add_init_script(HURRY)
    context.new_page()  # the window would close with its last tab
    return context


@pytest.fixture
def new_door(site):
    """Makes a door that is named after the test's gallery, and returns its route."""

    def make(**fields):
        door = {"name": site.gallery, "rules": [{"group": "everyone"}], "liveness": "off"} | fields
        answer(site.post("/v1/doors", json=door), 201)
        return f"/v1/doors/{site.gallery}"

    yield make
    site.delete(f"/v1/doors/{site.gallery}")


@pytest.fixture(scope="package")
def idle_tabs():
    """A tab that holds the console, signed out. Loading the console's scripts costs more than most tests do."""
    return []


@pytest.fixture
def console(window, idle_tabs, site, new_door):
    """The test fails if anything goes wrong in its tab. It is left before the door of `new_door` is deleted."""
    tab = Console(idle_tabs.pop() if idle_tabs else window.new_page(), site)
    yield tab
    if tab.leave():
        idle_tabs.append(tab.page)
    assert tab.faults == []


@pytest.fixture
def film(console, webcam_film):
    """Shows other frames to the webcam. Chromium reads its file when the camera starts, so the camera is restarted."""
    usual = webcam_film.read_bytes()

    def show(frames):
        replace(b"".join(map(jpeg, frames)))
        console.page.evaluate(UNPLUG)

    def replace(content):
        webcam_film.unlink()  # a camera that is running keeps the old file
        webcam_film.write_bytes(content)

    yield show
    replace(usual)
