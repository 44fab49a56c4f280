"""Running a job: its lease, which ends unless it is renewed, and its own low-priority process."""

import logging
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, exists, select, update

from app.clock import now
from app.errors import FacegateError, NotFound
from app.services.activity import audit
from app.services.activity.event_types import JobDetails
from app.services.common.background import Loop, is_free, lease
from app.services.common.callers import SERVICE
from app.services.state.gallery import Gallery, lock_gallery
from app.services.work.jobs import ALL_JOBS, UNFINISHED, Job
from app.settings import ONE_THREAD_EACH, Settings
from app.storage.database import Database
from app.storage.tables import jobs

MAX_ATTEMPTS = 3

_HANDED_BACK = {"status": "queued", "lease": None, "lease_until": None}
_UNFINISHED = jobs.c.status.in_(UNFINISHED)
_FREE = _UNFINISHED & is_free(jobs.c.lease_until, bindparam("now"))
_EARLIER = jobs.alias()
_BEHIND = exists().where(
    _EARLIER.c.gallery_id == jobs.c.gallery_id, _EARLIER.c.id < jobs.c.id, _EARLIER.c.status.in_(UNFINISHED)
)
# Built once, since it is asked ten times a second.
_NEXT = select(jobs.c.id).where(_FREE, ~_BEHIND).order_by(jobs.c.restarts, jobs.c.id).limit(1)

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """The job was cancelled, taken over, or deleted with its gallery."""


@dataclass(frozen=True)
class Lease:
    """The right to run one job. Every method raises `LeaseLost` once it is gone."""

    database: Database
    job_id: int
    token: str

    def job(self) -> Job:
        with self.database.read() as connection:
            row = connection.execute(ALL_JOBS.where(self._is_mine)).first()
        if row is None:
            raise LeaseLost
        return Job.model_construct(**row._asdict())  # not validated, since a newer release may have queued it

    def renew(self, seconds: float) -> None:
        with self.database.write(durable=False) as connection:
            self._set(connection, lease_until=now() + timedelta(seconds=seconds))

    def report(self, progress: float, message: str) -> None:
        with self.database.write(durable=False) as connection:
            self._set(connection, progress=round(progress, 4), message=message)

    def release(self) -> None:
        """Hand the job back, without counting this as an attempt."""
        with self.database.write() as connection:
            self._set(connection, **_HANDED_BACK, attempts=jobs.c.attempts - 1)

    def restart(self, message: str) -> None:
        """Hand the job back to begin again. Other galleries' jobs then go first."""
        counts = {"attempts": jobs.c.attempts - 1, "restarts": jobs.c.restarts + 1}
        with self.database.write() as connection:
            self._set(connection, **_HANDED_BACK, progress=0, message=message, **counts)

    @contextmanager
    def write(self) -> Iterator[tuple[Connection, Gallery]]:
        """A transaction that locks the gallery, and begins only if the lease is still held."""
        name = self.job().gallery
        with self.database.write() as connection:
            try:
                gallery = lock_gallery(connection, name)
            except NotFound:
                raise LeaseLost from None
            self._set(connection, lease=self.token)
            yield connection, gallery

    def succeed(self, connection: Connection, result: dict[str, Any]) -> None:
        """Mark the job done. Call it in the transaction that stores the result, so that a job counts once."""
        self._set(connection, status="succeeded", result=result, progress=1, message="", lease=None, finished_at=now())

    def fail(self, error: FacegateError) -> None:
        problem = {"status": error.status, "code": error.code, "detail": error.detail}
        with self.write() as (connection, gallery):
            self._set(connection, status="failed", error=problem, lease=None, finished_at=now())
            audit.record(
                connection, SERVICE, "job.failed", gallery, details=JobDetails(job_id=self.job_id, code=error.code)
            )

    @property
    def _is_mine(self) -> ColumnElement[bool]:
        return (jobs.c.id == self.job_id) & (jobs.c.lease == self.token)

    def _set(self, connection: Connection, /, **values: object) -> None:
        if not connection.execute(update(jobs).where(self._is_mine).values(values)).rowcount:
            raise LeaseLost


def claim(database: Database, seconds: float) -> Lease | None:
    """Lease the oldest job that nobody is running. A gallery's jobs run one at a time, in order."""
    with database.read() as connection:
        job_id = connection.scalar(_NEXT, {"now": now()})
    if job_id is None:
        return None
    token = secrets.token_hex(16)
    taken = lease(jobs.c.lease_until, seconds).where(jobs.c.id == job_id, _UNFINISHED)
    taken = taken.values(status="running", lease=token, attempts=jobs.c.attempts + 1)
    with database.write() as connection:
        return Lease(database, job_id, token) if connection.execute(taken).rowcount else None


@dataclass(frozen=True)
class JobRunner:
    """Runs the waiting jobs one after another, each in a process of its own."""

    database: Database
    settings: Settings
    stopping: threading.Event

    def loop(self) -> Loop:
        return Loop("Job runner", self._run_waiting, 0.1, self.stopping)

    def _run_waiting(self) -> None:
        while not self.stopping.is_set() and (lease := claim(self.database, self.settings.job_lease_seconds)):
            with suppress(LeaseLost):
                if lease.job().attempts > MAX_ATTEMPTS:
                    detail = f"The job's process died {MAX_ATTEMPTS} times, perhaps for lack of memory."
                    lease.fail(FacegateError("job_crashed", detail))
                else:
                    self._run(lease)

    def _run(self, lease: Lease) -> None:
        log.info("Job started", extra={"fields": {"job_id": lease.job_id}})
        command = [sys.executable, "-P", "-m", "app.services.job_process", str(lease.job_id), lease.token]
        environment = os.environ | self.settings.as_environment() | ONE_THREAD_EACH
        # The child exits when this pipe closes, so it cannot outlive a killed server. Ctrl-C is for us alone.
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, process_group=0) as process:
            try:
                if hasattr(os, "setpriority"):
                    os.setpriority(os.PRIO_PROCESS, process.pid, 10)  # doors come first
                self._keep_alive(lease, process)
            finally:
                process.kill()
        log.info("Job ended", extra={"fields": {"job_id": lease.job_id, "exit_code": process.returncode}})
        if self.stopping.is_set():
            lease.release()
        else:
            lease.renew(0)  # if the job is still ours, its process died: let the next attempt start

    def _keep_alive(self, lease: Lease, process: subprocess.Popen[bytes]) -> None:
        seconds, renewed = self.settings.job_lease_seconds, monotonic()
        while process.poll() is None and not self.stopping.wait(0.05):
            if monotonic() - renewed > seconds / 3:
                lease.renew(seconds)
                renewed = monotonic()
