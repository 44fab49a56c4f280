"""Every route, option, field, flag, setting and Python name of a release is still there."""

import importlib
import json

import pytest
from typer.main import get_command

from app.cli import cli
from app.settings import Settings
from tests.shared_data import shared

RELEASE = "released/43ceca4"
PROSE = {"description", "summary", "title", "examples", "x-role"}  # the least role may become a lesser one

CLIENT_FLAGS = "--json --url --key --gallery"
FLAGS = {
    "serve": "--host --port",
    "worker": "",
    "import": f"--cropped --force --reinstate --date-format --parallel {CLIENT_FLAGS}",
    "identify": f"--cropped {CLIENT_FLAGS}",
    "train": f"--method -m --features --decision --param --activate --no-activate {CLIENT_FLAGS}",
    "status": CLIENT_FLAGS,
    "weights": "",
    "admin-key": "--name",
    "backup": "",
    "restore": "--replace",
    "compact": "",
    "evaluate": "--method -m --pipeline --target-fpir --cropped --html --json",
}
SETTINGS = (
    "data_dir database_url weights_dir admin_key encryption_key concurrency runtime queue_size rate_limit run_jobs "
    "job_lease_seconds event_retention_days compact_hour log_level log_format"
)


def losses(old, new, path=""):
    """The places where the OpenAPI fragment `new` lacks something that `old` has."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, part in old.items():
            if name in PROSE and not path.endswith("/properties"):
                continue
            if name == "default" and "Change/" in path:
                continue  # a PATCH never applied it
            if name == "enum" and name not in new:
                continue  # any value is allowed now
            yield from losses(part, new[name], f"{path}/{name}") if name in new else [f"{path}/{name}"]
    elif isinstance(old, list) and isinstance(new, list):
        yield from (f"{path}: {part}" for part in old if all(list(losses(part, other)) for other in new))
    elif old != new:
        yield f"{path}: {old!r} became {new!r}"


def required_inputs(document):
    required = set()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            required |= {(path, method, each["name"]) for each in operation.get("parameters", []) if each["required"]}
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            schema = document["components"]["schemas"].get(body.get("$ref", "").rpartition("/")[2], body)
            required |= {(path, method, name) for name in schema.get("required", [])}
    return required


@pytest.fixture
def released_api():
    return json.loads(shared(f"{RELEASE}/openapi.json").read_text())


def test_every_route_option_and_field_is_still_there(server, released_api):
    today = server.site().read("/openapi.json")
    for part in ("paths", "components"):
        assert list(losses(released_api[part], today[part], part)) == []
    newly_required = required_inputs(today) - required_inputs(released_api)
    assert [each for each in newly_required if each[1] in released_api["paths"].get(each[0], {})] == []


def test_the_comparison_notices_a_lost_option_and_a_lost_field(released_api):
    changed = json.loads(json.dumps(released_api))
    changed["paths"]["/v1/identify"]["post"]["parameters"].pop()
    del changed["components"]["schemas"]["Problem"]["properties"]["title"]
    assert len(list(losses(released_api, changed))) == 2


def test_every_python_name_is_still_there():
    names = json.loads(shared(f"{RELEASE}/names.json").read_text())
    modules = {module: importlib.import_module(module) for module in names}
    assert [(module, name) for module in names for name in names[module] if not hasattr(modules[module], name)] == []


def test_every_command_flag_and_setting_is_still_there():
    commands = get_command(cli).commands
    for name, flags in FLAGS.items():
        assert set(flags.split()) <= {
            flag for each in commands[name].params for flag in each.opts + each.secondary_opts
        }
    assert set(SETTINGS.split()) <= set(Settings.model_fields)
