"""A look at a camera for whoever installs it: the preview, and the report of `facegate camera`. Nothing is stored."""

import io
from dataclasses import dataclass, field
from time import monotonic, process_time

import numpy as np
from PIL import Image, ImageDraw

from app.addons.doors.cameras.frames import Frame
from app.addons.doors.cameras.health import ADVICE
from app.addons.doors.cameras.reader import Health, Reader
from app.addons.doors.cameras.tracking import MAX_FACES, counts
from app.addons.doors.settings import Camera
from app.vision.face import Pipeline
from app.vision.liveness import is_grey

COUNTED, IGNORED = "#00e060", "#ff9000"
LEAST_RATE = 1.0  # frames a second
GOOD_RATE = 4.5
COSTLY_SHARE = 0.5  # of a core


@dataclass
class Report:
    facts: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # what would stop it working, by cause
    warnings: list[str] = field(default_factory=list)


def marked_jpeg(frame: Frame, camera: Camera, pipeline: Pipeline) -> bytes:
    """The upright frame. A face's box is green if it counts, and orange if it is outside the zone or too small."""
    picture = frame.picture(camera.rotate)
    image = Image.fromarray(picture.view(np.eye(3), picture.width, picture.height))
    for face in pipeline.detect(picture, max_faces=MAX_FACES):
        corners = [*(face.centre - face.extent / 2).tolist(), *(face.centre + face.extent / 2).tolist()]
        colour = COUNTED if counts(face, picture, camera) else IGNORED
        ImageDraw.Draw(image).rectangle(corners, outline=colour, width=max(2, picture.side // 200))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def first_frame(reader: Reader) -> Frame | Health:
    """Wait for a new reader's first frame, or else its failure."""
    while not (frame := reader.latest):
        if (health := reader.health) and health.cause:
            return health
        reader.wait(0.2)
    return frame


def examine(camera: Camera, seconds: float) -> Report:
    """Read a camera for `seconds`, as a door would. The cost is this whole process's, so run nothing else in it."""
    report, began = Report(), monotonic()
    with Reader(camera) as reader:
        first, source = first_frame(reader), reader.source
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
