"""The entry point of a job's process."""

import logging
import os
import sys
import threading
from contextlib import closing, suppress

from app import logs
from app.errors import Conflict, FacegateError
from app.services.gallery.examinations import examine
from app.services.gallery.reextraction import reextract
from app.services.models.training import train_and_register
from app.services.search.cache import Cache
from app.services.state.networks import pipelines_for
from app.services.work.leases import Lease, LeaseLost
from app.settings import Settings
from app.storage.opening import open_database

log = logging.getLogger("app.services.job_process")


def run_job(lease: Lease, settings: Settings) -> None:
    """Run the leased job. An error fails the job, unless the database caused it: then it is tried again."""
    try:
        match lease.job().kind:
            case "train":
                train_and_register(lease)
            case "reextract":
                reextract(lease, pipelines_for(settings))
            case "examine":
                examine(lease, Cache(lease.database, pipelines_for(settings)))
            case _:
                raise Conflict("job_too_new", "A newer Facegate queued this job. Upgrade, and ask for it again.")
    except LeaseLost:
        raise
    except FacegateError as error:
        if error.code.startswith("database_"):
            raise  # not this job's fault, so it gets another attempt
        lease.fail(error)
    except Exception:
        log.exception("Job failed", extra={"fields": {"job_id": lease.job_id}})
        lease.fail(FacegateError("job_failed", "The job failed unexpectedly. The service's log has the traceback."))


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def main(job_id: str, token: str) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    settings = Settings()
    logs.configure(settings.log_level, settings.log_format)
    try:
        with closing(open_database(settings)) as database, suppress(LeaseLost):
            run_job(Lease(database, int(job_id), token), settings)
    except FacegateError as error:
        log.warning("Job interrupted", extra={"fields": {"job_id": int(job_id), "code": error.code}})
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
