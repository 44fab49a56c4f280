"""A token bucket for each key, holding one minute's allowance. A server's workers share the buckets."""

import math
import struct
from collections.abc import Callable
from time import monotonic

from app.errors import RateLimited
from app.services.common.callers import Caller
from app.services.common.workers import ONLY_WORKER, Worker

_BUCKET = struct.Struct("qdd")  # the key's id, its tokens, and when they were counted
_SLOTS = 2**14
_CHOICES = 8  # the slots in which one key's bucket may be


class RateLimits:
    def __init__(self, clock: Callable[[], float] = monotonic, worker: Worker = ONLY_WORKER) -> None:
        self._clock = clock
        self._table = worker.shared_memory("rate-limits", _SLOTS * _BUCKET.size)

    def spend(self, caller: Caller) -> None:
        """Count one request, or raise `RateLimited`."""
        if not (limit := caller.rate_limit):
            return
        key_id = caller.key_id or -1
        with self._table.locked():
            moment, offset = self._clock(), self._place_for(key_id)
            owner, tokens, counted = _BUCKET.unpack_from(self._table.bytes, offset)
            tokens = min(limit, tokens + (moment - counted) * limit / 60) if owner == key_id else limit
            if tokens < 1:
                wait = math.ceil((1 - tokens) * 60 / limit)
                raise RateLimited("rate_limited", f"This key may make {limit} requests a minute.", retry_after=wait)
            _BUCKET.pack_into(self._table.bytes, offset, key_id, tokens - 1, moment)

    def _place_for(self, key_id: int) -> int:
        """The offset of the key's bucket, or else of an empty one, or else of the one used longest ago."""
        others = []
        for slot in range(key_id, key_id + _CHOICES):
            offset = slot % _SLOTS * _BUCKET.size
            owner, _, counted = _BUCKET.unpack_from(self._table.bytes, offset)
            if owner in (key_id, 0):
                return offset
            others.append((counted, offset))
        return min(others)[1]
