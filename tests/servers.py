"""Real `facegate serve` processes on the loopback interface, and a client for one gallery of one."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests import processes
from tests.processes import Fork, fork_server
from tests.shared_data import skip_if_quick

ADMIN_KEY = "tests-7Qm2vXk9RzL4bTn8WcY3hJd6FpA5sGe1"
FACEGATE = [sys.executable, "-m", "app.cli"]
PATIENCE_SECONDS = 120
_NOT_INHERITED = ("FACEGATE_", "PYTHONDONTWRITEBYTECODE")


def forked_facegate():
    """Like `FACEGATE`, but it starts at once. A signal reaches only the stand-in, whose end kills the fork."""
    return [sys.executable, "-I", "-S", processes.__file__, fork_server()]


def eventually(probe, seconds=PATIENCE_SECONDS, pause=0.03):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return value


def expect(response, status, code=None):
    """The body of a response that must have this status and, if it is a problem, this code."""
    assert response.status_code == status, response.text
    if code:
        assert response.headers["content-type"] == "application/problem+json"
        assert response.json()["code"] == code, response.text
    return response.json() if "json" in response.headers.get("content-type", "") else response.content


class Server:
    """Keywords are settings, such as `database_url`; None unsets one. With no `weights_dir` it is classic only.

    Under pytest its processes are forks, which start sooner, unless `fresh` is set. In a fork, `constants` such as
    {"app.api.idempotency.WAIT_SECONDS": 0.2} are replaced, to shorten a wait. A fork's new SQLite database is a copy
    of a migrated one, unless `empty` is set.
    """

    def __init__(self, folder, fresh=False, constants=None, empty=False, **settings):
        skip_if_quick()
        self.folder = Path(folder)
        (self.folder / "no-weights").mkdir(parents=True, exist_ok=True)
        self.data_dir, self._log_file = self.folder / "data", self.folder / "server.log"
        self.settings = {"data_dir": self.data_dir, "weights_dir": self.folder / "no-weights", "admin_key": ADMIN_KEY}
        self.settings |= settings
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self.fresh = fresh or "PYTEST_VERSION" not in os.environ
        self.constants, self.empty = constants or {}, empty
        self.process = self.url = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return self._log_file.read_text()

    def launch(self, *arguments, **popen):
        """Without waiting for it to be ready."""
        with self._log_file.open("w") as log:
            self.process = self._spawn(arguments or ["serve", "--port", "0"], self.variables(), log, log, **popen)
        return self

    def await_ready(self):
        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"Serving on (https?://[\d.:]+)", self.log)

        self.url = eventually(address)[1]
        httpx.get(f"{self.url}/readyz", trust_env=False, verify=False, timeout=PATIENCE_SECONDS).raise_for_status()
        return self

    def start(self, **popen):
        return self.launch(**popen).await_ready()

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def discard(self):
        """End a server that nobody will look at again. An orderly stop takes longer, so only a parent gets one."""
        with suppress(psutil.NoSuchProcess):
            if self.process and not psutil.Process(self.process.pid).children():
                self.kill()
        self.stop()

    def command(self, *arguments, **settings):
        """Run `facegate` to its end, with this server's settings."""
        with tempfile.NamedTemporaryFile("w") as stdout, tempfile.NamedTemporaryFile("w") as stderr:
            process = self._spawn(list(map(str, arguments)), self.variables(**settings), stdout, stderr)
            try:
                code = process.wait(PATIENCE_SECONDS * 3)
            finally:
                process.kill()
            return subprocess.CompletedProcess(arguments, code, *(Path(f.name).read_text() for f in (stdout, stderr)))

    def site(self, gallery="default", key=ADMIN_KEY, cropped=True):
        return Site(self, gallery, key, cropped)

    def new_site(self, cropped=True, **fields):
        site = self.site(f"site-{secrets.token_hex(4)}", cropped=cropped)
        expect(site.post("/v1/galleries", json={"name": site.gallery} | fields), 201)
        return site

    def _spawn(self, arguments, variables, stdout, stderr, **popen):
        if self.fresh or popen:
            assert not self.constants
            return subprocess.Popen([*FACEGATE, *arguments], env=variables, stdout=stdout, stderr=stderr, **popen)
        forks_jobs = "job_lease_seconds" not in self.settings  # such a test looks at the job's own process
        with Path(os.devnull).open() as stdin:
            streams = [each.fileno() for each in (stdin, stdout, stderr)]
            return Fork(fork_server(), "app.cli", arguments, variables, streams, self.constants, forks_jobs, self.empty)

    def variables(self, **more):
        settings = (self.settings | more).items()
        return self.environment | {
            f"FACEGATE_{name.upper()}": str(value) for name, value in settings if value is not None
        }


class Site(httpx.Client):
    """Every request names its gallery. `cropped` suits the generated faces."""

    def __init__(self, server, gallery, key, cropped):
        self.server, self.gallery, self.key, self.cropped = server, gallery, key, cropped
        super().__init__(
            base_url=server.url,
            headers={"Authorization": f"Bearer {key}"},
            params={"gallery": gallery, "cropped": cropped},
            timeout=PATIENCE_SECONDS,
            trust_env=False,
            verify=False,  # loading the authorities is slow
        )

    def try_enrol(self, subject, *images, **options):
        files = [("photo", (f"{number}.img", image)) for number, image in enumerate(images)]
        return self.post("/v1/enroll", files=files, params={"subject": subject} | options)

    def enrol(self, subject, *images, **options):
        return expect(self.try_enrol(subject, *images, **options), 201)

    def identify(self, image, **options):
        return expect(self.post("/v1/identify", content=image, params=options), 200)

    def verify(self, image, **options):
        return expect(self.post("/v1/verify", content=image, params=options), 200)

    def who(self, image):
        return self.identify(image)["subject"]

    def train(self, **request):
        return expect(self.post("/v1/train", json=request, params={"wait": True}), 201)

    def read(self, path, **query):
        return expect(self.get(path, params=query), 200)

    def items(self, path, **query):
        return self.read(path, limit=1000, **query)["items"]

    def edit(self, subject, **fields):
        return expect(self.patch(f"/v1/subjects/{subject}", json=fields), 200)

    def with_key(self, role, **fields):
        """The same gallery, through a new key."""
        new = {"name": f"{role} key", "role": role, "gallery": None, "liveness": "off"} | fields
        issued = expect(self.post("/v1/keys", json=new), 201)
        return Site(self.server, self.gallery, issued["key"], self.cropped)

    def await_jobs(self):
        """This gallery's jobs, newest first, once all have ended."""
        eventually(lambda: all(job["finished_at"] for job in self.items("/v1/jobs")))
        return self.items("/v1/jobs")
