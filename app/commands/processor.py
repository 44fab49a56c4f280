"""Refuses a processor that is too old, before numpy fails on it with a traceback or an illegal instruction."""

import platform
from pathlib import Path

from app.errors import FacegateError

# x86-64-v2, in Linux's names and the usual ones.
_NEEDED = {"pni": "SSE3", "ssse3": "SSSE3", "sse4_1": "SSE4.1", "sse4_2": "SSE4.2", "popcnt": "POPCNT"}
_NEEDED |= {"cx16": "CMPXCHG16B", "lahf_lm": "LAHF"}


def require_modern_processor(cpuinfo: Path = Path("/proc/cpuinfo")) -> None:
    """Raise `FacegateError` on an x86 processor below x86-64-v2."""
    if platform.machine() != "x86_64" or not cpuinfo.exists():
        return
    with cpuinfo.open() as lines:
        flags = next((line.split() for line in lines if line.startswith("flags")), _NEEDED)
    if lacking := [name for flag, name in _NEEDED.items() if flag not in flags]:
        raise FacegateError(
            "processor_too_old",
            f"This processor lacks {', '.join(lacking)}, and Facegate needs x86-64-v2. "
            "In a virtual machine, set the CPU type to `host` or `x86-64-v2`.",
        )
