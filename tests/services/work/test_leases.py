from contextlib import closing

import pytest
from sqlalchemy import select

from app.services.common.callers import SERVICE
from app.services.job_process import run_job
from app.services.state.gallery import ensure_default_gallery, lock_gallery
from app.services.work.jobs import submit
from app.services.work.leases import LeaseLost, claim
from app.settings import Settings
from app.storage.opening import open_database
from app.storage.tables import jobs


@pytest.fixture
def database(tmp_path):
    """With one job waiting."""
    with closing(open_database(Settings(data_dir=tmp_path, database_url=None))) as opened:
        with opened.write() as connection:
            ensure_default_gallery(connection)
            submit(connection, SERVICE, lock_gallery(connection, "default"), "examine", {})
        yield opened


def test_a_lease_is_renewed_until_another_runner_takes_the_job(database):
    first = claim(database, 0)
    first.renew(600)
    assert claim(database, 600) is None
    first.renew(0)
    assert claim(database, 600).job().attempts == 2
    with pytest.raises(LeaseLost):
        first.renew(600)


def test_a_job_of_a_newer_release_fails_and_says_so(database):
    with database.write() as connection:
        connection.execute(jobs.update().values(kind="levitate"))
    run_job(claim(database, 600), Settings())
    with database.read() as connection:
        assert connection.scalar(select(jobs.c.error))["code"] == "job_too_new"
