"""Import `facegate` from here to run commands, in the test's own process, against `site`."""

import json

import pytest
from typer.testing import CliRunner

from app.cli import cli


@pytest.fixture
def facegate(site):
    def run(*arguments, key=site.key, status=0):
        variables = {"FACEGATE_URL": site.server.url, "FACEGATE_KEY": key}
        words = [*map(str, arguments), "--gallery", site.gallery]
        result = CliRunner().invoke(cli, words, env=variables, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return run
