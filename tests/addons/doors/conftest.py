from contextlib import closing

import pytest

from tests.addons.doors.cameras.watched import BRISK
from tests.generated_faces import face
from tests.mostly_sqlite import site
from tests.servers import Server
from tests.shared_data import shared

__all__ = ["site"]


@pytest.fixture
def office(site):
    for person, subject in enumerate(["ann", "bob"]):
        site.enrol(subject, face(person), cropped=False)
    site.edit("ann", name="Ann", badge="007", groups=["staff"])
    site.edit("bob", badge="008")
    return site


@pytest.fixture(scope="session")
def brisk_server(tmp_path_factory):
    """With the real weights, and with the shorter waits of `BRISK`."""
    with Server(tmp_path_factory.mktemp("brisk"), constants=BRISK, weights_dir=shared("weights")) as running:
        yield running


@pytest.fixture
def brisk_site(brisk_server):
    with closing(brisk_server.new_site(cropped=False)) as client:
        yield client
