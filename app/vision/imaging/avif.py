"""AVIF, decoded in a process with a memory cap: the frame inside may be far larger than the header declares."""

import io
import subprocess
import sys
from contextlib import suppress

from PIL import AvifImagePlugin, Image, ImageOps

MAX_BYTES = 400_000_000
MAX_SECONDS = 20


def as_tiff(data: bytes) -> bytes:
    """The first frame, upright and uncompressed. It travels through pipes, never the disk."""
    command = [sys.executable, "-P", __file__]
    return subprocess.run(command, input=data, capture_output=True, timeout=MAX_SECONDS, check=True).stdout


def _convert_standard_input() -> None:
    with suppress(ImportError, ValueError):  # no such caps on this system, or a lower one is in force
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold the photo
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    image = Image.open(sys.stdin.buffer, formats=["AVIF"])
    ImageOps.exif_transpose(image, in_place=True)
    tiff = io.BytesIO()
    image.save(tiff, "TIFF")
    sys.stdout.buffer.write(tiff.getbuffer())


if __name__ == "__main__":
    _convert_standard_input()
