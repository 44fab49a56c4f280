"""Telling a JPEG that lacks only its end marker, as some cameras send, from one that was cut short.

Given an end marker, libjpeg decodes both without an error. So the file is decoded twice, once with filler before the
marker. A complete image ignores the filler. An incomplete one reads it as pixels, and the two results differ.
"""

import re

_START, _END = b"\xff\xd8\xff", b"\xff\xd9"
_NOISE = bytes(range(251, 0, -4))  # begins with set bits, since libjpeg reads missing bits as zeros
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_SCAN_HEADER = re.compile(rb"\xff\xda\x00(?:\x08\x01(.{5})|\x0a\x02(.{7})|\x0c\x03(.{9})|\x0e\x04(.{11}))", re.DOTALL)
_COEFFICIENTS = 64


def endings(data: bytes) -> tuple[bytes, bytes] | None:
    """The file with an end marker, and with filler and an end marker. None if a marker cannot complete it."""
    if not data.startswith(_START) or data.endswith(_END):
        return None
    body = data.removesuffix(b"\xff")
    return (body + _END, body + _filler(body) + _END) if _has_every_scan(body) else None


def _filler(data: bytes) -> bytes:
    """Noise, the restart marker that would come next, and more noise: a file may be cut just before such a marker."""
    restarts = len(_RESTART.findall(data, data.rfind(b"\xff\xda")))
    return _NOISE + bytes([0xFF, 0xD0 + restarts % 8]) + _NOISE


def _has_every_scan(data: bytes) -> bool:
    """Whether the scans reach the last bit of every coefficient. A progressive file may be cut between two scans."""
    finished: dict[int, set[int]] = {}
    for match in _SCAN_HEADER.finditer(data, max(0, data.rfind(_START))):  # skips the thumbnail in the metadata
        *components, first, last, bits = match[match.lastindex or 0]
        for component in components[::2]:
            finished.setdefault(component, set()).update(range(first, last + 1) if bits & 0x0F == 0 else ())
    return bool(finished) and all(len(coefficients) == _COEFFICIENTS for coefficients in finished.values())
