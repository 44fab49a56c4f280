import io
import shutil
from contextlib import closing

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.console.browsing import PATIENCE_MILLISECONDS, WEBCAM_PERSON, Console
from tests.servers import Server
from tests.shared_data import missing, shared
from tests.wide_network import write_wide_network

WEBCAM_SIZE = (640, 480)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Not the one that other tests share, since the console lists every key, webhook and gallery."""
    networks = tmp_path_factory.mktemp("networks")
    write_wide_network(networks / "wide.onnx")
    with Server(tmp_path_factory.mktemp("console"), weights_dir=shared("weights"), networks_dir=networks) as running:
        yield running


@pytest.fixture
def site(server):
    with closing(server.new_site(cropped=False)) as client:
        yield client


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
def window(webcam_film):
    """One for all tests, since a window costs far more than a tab, and the console keeps nothing outside its tab."""
    executable = shutil.which("chromium") or missing("chromium is not on the PATH")
    fake_webcam = [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={webcam_film}",
    ]
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu", *fake_webcam])
        context = chromium.new_context(locale="en-GB", timezone_id="Asia/Kolkata")
        context.new_page()  # the window would close with its last tab
        yield context
        chromium.close()


@pytest.fixture
def console(window, site):
    """A tab that has loaded nothing yet. The test fails if anything goes wrong in it."""
    with window.new_page() as page:
        tab = Console(page, site)
        yield tab
    assert tab.faults == []
