"""`facegate camera`: what a camera sends, for whoever installs it."""

from dataclasses import asdict, dataclass, field
from time import monotonic, process_time
from typing import Annotated

import typer
from pydantic import ValidationError

from app.addons.doors.cameras.frames import Frame
from app.addons.doors.cameras.health import ADVICE
from app.addons.doors.cameras.reader import Reader
from app.addons.doors.settings import Camera
from app.errors import Invalid
from app.terminal import AsJson, say, say_columns, say_json
from app.vision.liveness import is_grey

LEAST_RATE = 1.0  # frames a second
GOOD_RATE = 4.5
COSTLY_SHARE = 0.5  # of a core


@dataclass
class Report:
    facts: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # what would stop it working, by cause
    warnings: list[str] = field(default_factory=list)


def camera(
    url: Annotated[str, typer.Argument(envvar="FACEGATE_CAMERA_URL", help="The address, as a door's camera has it.")],
    fingerprint: Annotated[str | None, typer.Option(help="The SHA-256 of the certificate to trust.")] = None,
    seconds: Annotated[float, typer.Option(min=1, max=600, help="How long to read.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Say what a camera sends, what it costs to decode, and what would stop it working. Nothing is saved."""
    try:
        settings = Camera(url=url, fingerprint=fingerprint)
    except ValidationError as refusal:  # its own text quotes the address
        error = refusal.errors()[0]
        raise Invalid("invalid_request", f"{error['loc'][0]}: {error['msg'].removeprefix('Value error, ')}.") from None
    settings.check()
    report = _examine(settings, seconds)
    if as_json:
        say_json(asdict(report))
    else:
        say_columns(report.facts.items())
        problems = [f"{cause}: {advice}" for cause, advice in report.problems.items()]
        say(*report.warnings, *(problems or ["A door can use this camera."]))
    raise typer.Exit(1 if report.problems else 0)


def _examine(camera: Camera, seconds: float) -> Report:
    """Read a camera for `seconds`, as a door would. The cost is this whole process's, so run nothing else in it."""
    report, began = Report(), monotonic()
    with Reader(camera) as reader:
        first, source = reader.first_frame(), reader.source
        if isinstance(first, Frame) and source:
            started, used, frames, received = monotonic(), process_time(), reader.frame_count, source.received
            while monotonic() < started + seconds and reader.source is source:
                reader.wait(0.2)
            elapsed = max(monotonic() - started, 1e-3)
            rate, share = (reader.frame_count - frames) / elapsed, (process_time() - used) / elapsed
            report.facts = {
                "Stream": source.format,
                "Picture": f"{first.size[0]}x{first.size[1]}, {rate:.0f} frames a second",
                "Network": f"{(source.received - received) * 8 / elapsed / 1e6:.1f} Mbit/s",
                "First frame": f"after {started - began:.1f} s",
                "Decoding": f"{share:.0%} of a core",
            }
            _judge(report, first, rate, share)
    for health in reader.changes:
        if health.cause:
            report.problems[health.cause] = ADVICE[health.cause]
        if health.fingerprint:
            report.facts["Fingerprint"] = health.fingerprint
    return report


def _judge(report: Report, frame: Frame, rate: float, share: float) -> None:
    if is_grey(frame.rgb()[::4, ::4]):
        report.problems["no_colour"] = ADVICE["no_colour"]
    if rate < LEAST_RATE:
        report.problems["too_few_frames"] = "Below one frame a second, nobody is let in."
    elif rate < GOOD_RATE:
        report.warnings.append("Below five frames a second, the door is slow to open.")
    if share > COSTLY_SHARE:
        report.warnings.append("This stream is costly to decode. The camera's smaller stream is usually enough.")
