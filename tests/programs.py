"""Programs that tests start on the loopback interface."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

from tests.postgres import free_port
from tests.servers import eventually
from tests.shared_data import missing, skip_if_quick

TOOLS = Path(os.environ.get("FACEGATE_TEST_TOOLS", Path.home() / ".cache" / "facegate-test-tools"))  # see .ci/tools


def find_program(name):
    skip_if_quick()
    folders = [os.environ["PATH"], "/usr/sbin", str(TOOLS / "bin"), str(TOOLS / "sbin")]
    return shutil.which(name, path=os.pathsep.join(folders)) or missing(f"{name} is not installed (see .ci/tools)")


def find_chromium():
    """The headless shell takes less of the machine than the whole browser does."""
    skip_if_quick()
    return shutil.which("chromium-headless-shell") or find_program("chromium")


class Program:
    """A server with one configuration file. It keeps its port when it is started again."""

    name = file_name = None

    def __init__(self, folder):
        self.path, self.port, self.process = find_program(self.name), free_port(), None
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log_file = self.folder / f"{self.name}.log"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def configuration(self):
        raise NotImplementedError

    def arguments(self):
        return [self.file_name]

    def start(self):
        (self.folder / self.file_name).write_text(self.configuration())
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen([self.path, *self.arguments()], cwd=self.folder, stdout=log, stderr=log)
        eventually(self._is_listening)
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _is_listening(self):
        assert self.process.poll() is None, self.log_file.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
