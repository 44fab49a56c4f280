"""A token bucket for each key, holding one minute's allowance."""

import math
import threading
from collections.abc import Callable
from time import monotonic

from app.errors import RateLimited
from app.services.common.callers import Caller


class RateLimits:
    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._buckets: dict[int | None, tuple[float, float]] = {}  # tokens, and when they were counted

    def spend(self, caller: Caller) -> None:
        """Count one request, or raise `RateLimited`."""
        if not (limit := caller.rate_limit):
            return
        with self._lock:
            moment = self._clock()
            tokens, counted = self._buckets.get(caller.key_id, (limit, moment))
            tokens = min(limit, tokens + (moment - counted) * limit / 60)
            if tokens < 1:
                wait = math.ceil((1 - tokens) * 60 / limit)
                raise RateLimited("rate_limited", f"This key may make {limit} requests a minute.", retry_after=wait)
            self._buckets[caller.key_id] = (tokens - 1, moment)
