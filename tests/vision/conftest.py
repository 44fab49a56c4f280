import pytest

from app.vision.networks.pipelines import Pipelines
from tests.shared_data import shared


@pytest.fixture(scope="session")
def pipelines():
    pipelines = Pipelines(shared("weights"), shared("weights"))
    pipelines.prepare()
    return pipelines


@pytest.fixture(scope="session")
def neural(pipelines):
    return pipelines.get("neural")


@pytest.fixture(scope="session")
def classic(tmp_path_factory):
    empty = tmp_path_factory.mktemp("no-weights")
    return Pipelines(empty, empty).get("classic")


@pytest.fixture(params=["neural", "classic"])
def pipeline(request):
    return request.getfixturevalue(request.param)
