"""A browser tab, driven by the names that an operator sees."""

import re
from base64 import b64encode
from urllib.parse import quote, urlsplit

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.servers import PATIENCE_SECONDS, eventually

PATIENCE_MILLISECONDS = PATIENCE_SECONDS * 1000
WEBCAM_PERSON = 5

IDLE = "/?idle"  # no test goes there, so any other address loads the console afresh
WINDOW = {"width": 1280, "height": 720}

# The console polls and retries every two or three seconds, which no test should wait for. Banners are polled and
# toasts removed after four: that stands still until `pass_time`, so that a slow machine misses no toast.
HURRY = """{
  const real = setTimeout;
  const due = [];
  window.passTime = () => due.splice(0).forEach((task) => task());
  window.setTimeout = (task, ms, ...rest) =>
    ms === 4000 ? void due.push(task) : real(task, ms === 2000 || ms === 3000 ? 400 : ms, ...rest);
}"""
SIGN_OUT = """(idle) => {
  dispatchEvent(new CustomEvent("keyrefused"));
  history.replaceState(null, "", idle);
}"""
SIGN_IN = """([key, address]) => {
  sessionStorage.setItem("facegate.key", key);
  history.replaceState(null, "", address);
  dispatchEvent(new Event("hashchange"));
}"""
RUN_AXE = """async () => {
  const options = { resultTypes: ["violations"], preload: false };
  return (await axe.run(document.querySelector("dialog") ?? document, options)).violations;
}"""
DROP = """(zone, files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, base64] of files) {
    dataTransfer.items.add(new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], name));
  }
  zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


class HeldRequests:
    def __init__(self, page):
        self._page, self._routes, self._is_holding = page, [], True

    def add(self, route):
        if self._is_holding:
            self._routes.append(route)
        else:
            route.continue_()

    def wait(self):
        eventually(lambda: self._page.evaluate("true") and self._routes)  # routes arrive only during a call

    def release(self):
        self.wait()
        self._is_holding = False
        for route in self._routes:
            route.continue_()


class Console:
    """Collects as `faults` every error, policy violation, request to another origin, and key in an address."""

    def __init__(self, page, site):
        self.page, self.site, self.faults = page, site, []
        self.downloaded, self._refusals, self._has_held = [], set(), False
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        self._listeners = {
            "console": self._check_message,  # Chromium reports policy violations here too
            "pageerror": lambda error: self.faults.append(error.stack or error.message),
            "request": self._check_request,
        }
        for event, listener in self._listeners.items():
            page.on(event, listener)

    def leave(self):
        """Sign out, and return whether another test can use the tab. If not, it is closed."""
        page, path = self.page, urlsplit(self.page.url).path
        if path == "/kiosk":
            page.evaluate("localStorage.clear()")  # only a kiosk keeps anything outside its tab
        if path != "/" or not page.url.startswith(self.site.server.url) or self.faults or self._has_held:
            page.close()
            return False
        page.evaluate(SIGN_OUT, IDLE)
        expect(self.title).to_have_text("Sign in")
        page.unroute_all()
        page.set_viewport_size(WINDOW)
        for event, listener in self._listeners.items():
            page.remove_listener(event, listener)
        return True

    def allow_refusal(self, status):
        """Chromium logs an error for every response that is not a success."""
        self._refusals.add(f"Failed to load resource: the server responded with a status of {status}")

    def open(self, *segments, key=None):
        """Sign in, at a view of the test's gallery."""
        route = "/".join(quote(segment, safe="") for segment in (self.site.gallery, *segments))
        if self.page.url.endswith(IDLE):
            self.page.evaluate(SIGN_IN, [key or self.site.key, f"/#/{route}"])
        else:
            self.page.goto(f"{self.site.server.url}/#/{route}")
            self.sign_in(key or self.site.key)
        expect(self.page.get_by_role("navigation")).to_be_visible()

    def sign_in(self, key):
        self.field("API key").fill(key)
        self.page.keyboard.press("Enter")

    def visit(self, title):
        self.page.get_by_role("navigation").get_by_role("link", name=title).click()
        expect(self.title).to_have_text(title)

    @property
    def title(self):
        return self.page.get_by_role("heading", level=1)

    @property
    def dialog(self):
        return self.page.get_by_role("dialog")

    @property
    def toast(self):
        return self.page.locator(".toasts")

    @property
    def banner(self):
        return self.page.locator(".banners .banner")

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    @property
    def rows(self):
        return self.page.locator("main tbody tr")

    def row(self, text):
        return self.rows.filter(has_text=text)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def fill(self, values):
        for label, value in values.items():
            self.field(label).fill(value)

    def press(self, name, within=None):
        """It waits while the button is at work, or its page is about to be replaced."""
        is_idle = self.page.locator("button:not([aria-busy], [aria-busy] *)")
        (within or self.page).get_by_role("button", name=name, exact=True).and_(is_idle).click()

    def confirm(self, name):
        self.press(name, self.dialog)
        expect(self.dialog).to_have_count(0)

    def choose(self, image):
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name=re.compile("Choose (a photo|photos)")).click()
        chooser.value.set_files({"name": "photo", "mimeType": "application/octet-stream", "buffer": image})

    def drop(self, images):
        files = [[name, b64encode(image).decode()] for name, image in images.items()]
        self.page.locator(".dropzone").evaluate(DROP, files)

    def hold(self, method, pattern):
        """Keep matching requests from the server until the test lets them go."""
        held, self._has_held = HeldRequests(self.page), True
        self.page.route(pattern, lambda route: held.add(route) if route.request.method == method else route.fallback())
        return held

    def hold_jobs(self):
        """The next list of jobs shows the newest as unfinished, however quick it is, and its progress is held."""

        def as_unfinished(route):
            newest, *others = route.fetch().json()["items"]
            route.fulfill(json={"items": [newest | {"finished_at": None}, *others]})

        self.page.route("**/v1/jobs?*", as_unfinished, times=1)
        return self.hold("GET", "**/v1/jobs/*")

    def pass_time(self):
        """Remove the toasts, and poll for banners."""
        self.page.evaluate("passTime()")

    def download(self, name, as_text=True):
        with self.page.expect_download() as download:
            self.press(name)
        self.downloaded.append(download.value.suggested_filename)
        file = download.value.path()
        return file.read_text("utf-8-sig") if as_text else file.read_bytes()

    def accessibility_faults(self):
        """What axe-core finds wrong with the open dialog, or else with the page."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(Axe().axe_script)
        violations = self.page.evaluate(RUN_AXE)
        return [f"{each['help']}: {node['html']}" for each in violations for node in each["nodes"]]

    def _check_message(self, message):
        if message.type == "error" and not message.text.startswith(tuple(self._refusals)):
            self.faults.append(message.text)

    def _check_request(self, request):
        if not request.url.removeprefix("blob:").startswith(f"{self.site.server.url}/"):
            self.faults.append(f"A request to another origin: {request.url}")
        if self.site.key in request.url or "fg_" in request.url:
            self.faults.append(f"A key in an address: {request.url}")
