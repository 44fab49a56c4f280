"""Timing the stages of a request."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from app.vision.face import Timings


@contextmanager
def timed(stage: str, timings: Timings) -> Iterator[None]:
    """Add the block's duration, in seconds, to `timings[stage]`."""
    started = perf_counter()
    yield
    timings[stage] = timings.get(stage, 0.0) + perf_counter() - started
