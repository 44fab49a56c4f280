"""A throwaway Postgres cluster, from the binaries that Debian's package installs."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import psutil
import psycopg

from app.storage.database import Database, parse_url
from app.storage.migrate import migrate
from tests.shared_data import missing, skip_if_quick


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Cluster:
    def __init__(self):
        skip_if_quick()
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not found:
            missing("Postgres is not installed")
        self._binaries = Path(found).resolve().parent
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.folder = Path(tempfile.mkdtemp(prefix="facegate-postgres-"))
        self.port = free_port()
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--username=facegate", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -k '' -h 127.0.0.1 -c max_connections=200 -c fsync=off"  # the system survives
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "server.log", "--options", options)

    def stop(self):
        """As in a crash."""
        if (self.folder / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    @contextmanager
    def frozen(self):
        """Every process of the cluster is stopped, with its connections left open."""
        postmaster = psutil.Process(int((self.folder / "postmaster.pid").read_text().split()[0]))
        postmaster.suspend()
        processes = [postmaster, *postmaster.children()]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def new_database(self, options="", empty=False):
        """The URL of a copy of a migrated database. One that is `empty`, or has `options`, has no tables."""
        if not (options or empty):
            options = f"TEMPLATE {self._migrated}"
        name, server = f"test_{secrets.token_hex(6)}", f"postgresql://facegate@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return f"{server}/{name}"

    @cached_property
    def _migrated(self):
        url = parse_url(self.new_database(empty=True))
        with closing(Database(url)) as database:
            migrate(database)
        return url.database

    def _run(self, program, *arguments):
        command = [self._binaries / program, "--pgdata", self.folder, *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)
