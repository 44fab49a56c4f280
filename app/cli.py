"""The `facegate` command. Each subcommand imports what it needs when it runs, so that the others start quickly."""

import io
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer
from pydantic import ValidationError

from app.addons import installed
from app.commands import asking, evaluate, maintenance, serve
from app.errors import FacegateError
from app.services.common.advice import advice
from app.settings import ONE_THREAD_EACH
from app.terminal import legible

cli = typer.Typer(
    help="Face identification for access control. Settings come from FACEGATE_* environment variables.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@cli.callback(invoke_without_command=True)
def _options(show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if show_version:
        print(f"facegate {version('facegate')}")
        raise typer.Exit


for command in (serve.serve, serve.worker):
    cli.command(rich_help_panel="Run the service")(command)
for request in (asking.identify, asking.train, asking.status):
    cli.command(rich_help_panel="Use a running server")(request)
for chore in maintenance.COMMANDS:
    cli.command(rich_help_panel="Look after its data")(chore)
for measurement in (evaluate.evaluate, evaluate.calibrate):
    cli.command(rich_help_panel="Measure")(measurement)


def add_addon_commands() -> None:
    for addon in installed():
        for name, function in addon.commands.items():
            cli.command(name, rich_help_panel="Add-ons")(function)


def main() -> None:
    os.environ.update(ONE_THREAD_EACH)
    if not set(sys.argv[1:2]) & {"--version", *typer.main.get_group(cli).commands}:  # add-ons are slow to import
        add_addon_commands()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal can spell every name
    try:
        cli()
    except FacegateError as error:
        sys.exit(f"facegate: {legible(error.detail)}")
    except ValidationError as error:
        if error.title != "Settings":
            raise
        fault = error.errors()[0]
        sys.exit(f"facegate: FACEGATE_{str(fault['loc'][0]).upper()}: {advice(fault)}.")
    except OSError as error:
        sys.exit(f"facegate: {error}")


if __name__ == "__main__":
    main()
