"""Keeping the resident size down after large allocations, and saying so when one fails."""

import ctypes
import logging
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager

from app.errors import FacegateError, Unavailable

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MEGABYTE = 2**20
# How Pillow and its codecs, OpenCV, the two runtimes and Python's threads report it, if not as a MemoryError.
_NO_MEMORY = re.compile(
    r"out of memory|insufficient memory|bad_alloc|(failed to|cannot) allocate|decoder error -9|can't start new thread",
    re.IGNORECASE,
)

log = logging.getLogger(__name__)


@contextmanager
def refusing_without_memory() -> Iterator[None]:
    """Turn a failure to allocate memory into `Unavailable`."""
    try:
        yield
    except Exception as error:
        if isinstance(error, FacegateError) or not (isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))):
            raise
        log.error("The server is short of memory")
        raise Unavailable(
            "out_of_memory", "The server is short of memory. Try again, or send a smaller photo."
        ) from None


def stop_heap_hoarding() -> None:
    """Limit glibc's heaps. By default each thread has one, which stays as large as its largest photo."""
    if libc := _glibc():
        libc.mallopt(_M_ARENA_MAX, 2)
        libc.mallopt(_M_MMAP_THRESHOLD, 10 * _MEGABYTE)  # a 1080p frame still reuses the heap, which is faster
        libc.mallopt(_M_TRIM_THRESHOLD, 32 * _MEGABYTE)


def release_freed_memory() -> None:
    """Return unused heap memory to the operating system."""
    if libc := _glibc():
        libc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
