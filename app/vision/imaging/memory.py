"""Keeping the resident size down after a burst of large allocations."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MEGABYTE = 2**20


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
