"""`facegate camera`. It imports what it needs when it runs, so that other commands start quickly."""

from dataclasses import asdict
from typing import Annotated

import typer

from app.errors import Invalid
from app.terminal import AsJson, say, say_columns, say_json


def camera(
    url: Annotated[str, typer.Argument(envvar="FACEGATE_CAMERA_URL", help="The address, as a door's camera has it.")],
    fingerprint: Annotated[str | None, typer.Option(help="The SHA-256 of the certificate to trust.")] = None,
    seconds: Annotated[float, typer.Option(min=1, max=600, help="How long to read.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Say what a camera sends, what it costs to decode, and what would stop it working. Nothing is saved."""
    from pydantic import ValidationError

    from app.addons.doors.cameras.inspection import examine
    from app.addons.doors.settings import Camera

    try:
        settings = Camera(url=url, fingerprint=fingerprint)
    except ValidationError as refusal:  # its own text quotes the address
        error = refusal.errors()[0]
        raise Invalid("invalid_request", f"{error['loc'][0]}: {error['msg'].removeprefix('Value error, ')}.") from None
    settings.check()
    report = examine(settings, seconds)
    if as_json:
        say_json(asdict(report))
    else:
        say_columns(report.facts.items())
        problems = [f"{cause}: {advice}" for cause, advice in report.problems.items()]
        say(*report.warnings, *(problems or ["A door can use this camera."]))
    raise typer.Exit(1 if report.problems else 0)
