import gc
import os
from collections import Counter
from contextlib import ExitStack, closing
from functools import cache
from itertools import count

from app.settings import ONE_THREAD_EACH

os.environ.update(ONE_THREAD_EACH)  # before numpy is imported

import pytest
from hypothesis import settings
from xdist.scheduler import LoadFileScheduling

from tests.postgres import Cluster
from tests.servers import Server
from tests.shared_data import shared, skip_if_quick
from tests.shortcuts import remembering_results

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


CONSOLE, API = "tests/console/", "tests/api/"
SHARED_SERVERS = {"site", "shared_server", "neural_server"}
# These start no `Server`, but take too long for `make quick`.
NOT_QUICK = (
    "tests/addons/doors/cameras/test_reader.py",
    "tests/api/",
    "tests/commands/test_evaluate.py",
    "tests/durability/",
    "tests/evaluation/test_same_rule_as_doors.py",
    "tests/evaluation/test_training.py",
    "tests/services/models/",
    "tests/services/people/test_restoring.py",
    "tests/services/search/",
    "tests/test_core_alone.py",
    "tests/vision/test_extraction.py",
)


def pytest_runtest_setup(item):
    if item.nodeid.startswith(NOT_QUICK):
        skip_if_quick()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Importing makes little garbage, so the collector is kept away from all that it builds."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Each file's tests stay together, so that its fixtures are made once. The console takes longest, and so is first.

    Files that share a server come late, since a server takes some of a core even while it is idle. The API's are the
    last of these, because they are short, and so no worker is left alone with a long one.
    """
    sharing = {item.path for item in items if SHARED_SERVERS & set(item.fixturenames)}

    def place(item):
        return not item.nodeid.startswith(CONSOLE), item.path in sharing, item.nodeid.startswith(API), item.path

    items.sort(key=place)


class Scheduling(LoadFileScheduling):
    """One worker gets all of the console, so that one browser is started."""

    def _split_scope(self, nodeid):
        return CONSOLE if nodeid.startswith(CONSOLE) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return Scheduling(config, log)


def pytest_terminal_summary(terminalreporter):
    """Give each reason for skipping once, with a count."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, tests in reasons.most_common():
        terminalreporter.write_line(f"{tests} skipped: {reason.removeprefix('Skipped: ')}")


@pytest.fixture(scope="session", autouse=True)
def remembered_results(tmp_path_factory):
    with remembering_results(tmp_path_factory.mktemp("results")):
        yield


@pytest.fixture(scope="session")
def postgres():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_database(request):
    """Makes the `database_url` setting for a new database of each kind. See `Cluster.new_database`."""
    skip_if_quick()
    return request.getfixturevalue("postgres").new_database if request.param == "postgres" else _no_url


def _no_url(empty=False):
    return None


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """Keeps one server for each kind of database. Pytest would start one anew whenever the kind changes."""
    with ExitStack() as stack:
        yield cache(lambda url: stack.enter_context(Server(tmp_path_factory.mktemp("server"), database_url=url())))


@pytest.fixture(scope="session")
def server(new_database, shared_server):
    """Classic only, once on each database. It is shared, so keep to a gallery of your own."""
    return shared_server(new_database)


@pytest.fixture(scope="session")
def sqlite_server(shared_server):
    """The same, for tests that the kind of database cannot affect."""
    return shared_server(_no_url)


@pytest.fixture
def site(server):
    with closing(server.new_site()) as client:
        yield client


@pytest.fixture(scope="session")
def neural_server(tmp_path_factory):
    """On SQLite, with the real weights. It is shared too."""
    with Server(tmp_path_factory.mktemp("neural"), weights_dir=shared("weights")) as running:
        yield running


@pytest.fixture
def neural_site(neural_server):
    with closing(neural_server.new_site(cropped=False)) as client:
        yield client


@pytest.fixture
def own_server(tmp_path):
    """Makes servers that a test may kill or configure. It starts them itself."""
    numbers = count()
    with ExitStack() as stack:

        def make(**settings):
            server = Server(tmp_path / f"server-{next(numbers)}", **settings)
            stack.callback(server.discard)
            return server

        yield make


@pytest.fixture(scope="session")
def orl():
    """The bytes of a real photo: people count from 1 to 40, photos from 1 to 10."""
    folder = shared("data/orl")
    return lambda person, photo=1: (folder / f"s{person}" / f"{photo}.pgm").read_bytes()
