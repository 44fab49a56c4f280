"""The programs in examples/, built and run against a real server."""

import os
import shutil
import subprocess
import sys
from contextlib import closing

import httpx
from PIL import Image, ImageOps
from playwright.sync_api import expect as expect_of
from playwright.sync_api import sync_playwright

from tests.generated_faces import face
from tests.programs import Program, find_chromium, find_program
from tests.servers import PATIENCE_SECONDS, eventually, expect
from tests.shared_data import CHECKOUT, missing, shared

EXAMPLES = CHECKOUT / "examples"


class Example(Program):
    """`command` gives the program's arguments for a port."""

    name, file_name = "env", "unused"

    def __init__(self, folder, command):
        super().__init__(folder)
        self.url, self._command = f"http://127.0.0.1:{self.port}", command

    def configuration(self):
        return ""

    def arguments(self):
        return self._command(self.port)


def test_the_webcam_page_compiles_and_greets_a_live_face(neural_site, tmp_path):
    npm, chromium, source = find_program("npm"), find_chromium(), EXAMPLES / "webcam"
    if not (source / "node_modules").exists():
        missing("the example's packages are not installed: run `npm ci --prefix examples/webcam`")
    folder = shutil.copytree(source, tmp_path / "webcam", ignore=shutil.ignore_patterns("node_modules", "dist"))
    (folder / "node_modules").symlink_to(source / "node_modules")
    url = neural_site.server.url
    variables = os.environ | {"FACEGATE_URL": url, "npm_config_update_notifier": "false"}
    built = subprocess.run([npm, "run", "build"], cwd=folder, env=variables, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr

    photo, film = shared("data/liveness/live.jpg"), tmp_path / "webcam.mjpeg"
    ImageOps.exif_transpose(Image.open(photo)).save(film, "JPEG", quality=95)
    key = neural_site.with_key("identify", gallery=neural_site.gallery, liveness="enforce").key
    webcam = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    command = [f"FACEGATE_URL={url}", f"FACEGATE_KEY={key}", "node", "dist/server.js"]
    with Example(folder, lambda port: [f"PORT={port}", *command]) as back_end, sync_playwright() as playwright:
        arguments = [*webcam, f"--use-file-for-fake-video-capture={film}", "--disable-gpu"]
        page = playwright.chromium.launch(executable_path=chromium, args=arguments).new_page()
        page.goto(back_end.url)
        page.get_by_role("button").click()
        expect_of(page.get_by_role("status")).to_have_text("Not recognised: unknown", timeout=PATIENCE_SECONDS * 250)
        neural_site.enrol("ann", photo.read_bytes(), name="<b>Ann")
        page.get_by_role("button").click()
        expect_of(page.get_by_role("status")).to_have_text("Hello, <b>Ann", timeout=PATIENCE_SECONDS * 250)
        assert httpx.post(f"{back_end.url}/identify", files={"frame": b"x"}, trust_env=False).status_code == 403


def test_the_receiver_prints_signed_events_only(sqlite_server, tmp_path):
    receiver = Example(tmp_path, lambda port: [secret, sys.executable, EXAMPLES / "webhook_receiver.py", str(port)])
    with closing(sqlite_server.new_site()) as site:
        new = {"url": receiver.url, "types": ["recognition"], "gallery": site.gallery}
        webhook = expect(site.post("/v1/webhooks", json=new), 201)
        secret = f"WEBHOOK_SECRET={webhook['secret']}"
        with receiver:
            assert httpx.post(receiver.url, json={"data": {}}, trust_env=False).status_code == 401
            site.enrol("ann", face(0))
            site.identify(face(0, 1))
            eventually(lambda: "recognition.match ann" in receiver.log_file.read_text())
        site.delete(f"/v1/webhooks/{webhook['id']}")
