"""Token buckets for each key: one for its requests, and one for its refused attempts. Workers share them."""

import math
import struct
from time import monotonic

from app.errors import RateLimited
from app.services.common.callers import Caller
from app.services.common.workers import Worker

_BUCKET = struct.Struct("qdd")  # the key's id, its tokens, and when they were counted
_SLOTS = 2**14
_CHOICES = 8  # the slots in which one key's bucket may be
REFUSAL_SECONDS = 600


class RateLimits:
    def __init__(self, worker: Worker) -> None:
        self._requests = _Buckets("rate-limits", 60, worker)
        self._refusals = _Buckets("refusal-limits", REFUSAL_SECONDS, worker)

    def spend(self, caller: Caller) -> None:
        """Count one request, or raise `RateLimited`."""
        if wait := self._requests.take(caller, caller.rate_limit, 1):
            detail = f"This key may make {caller.rate_limit} requests a minute."
            raise RateLimited("rate_limited", detail, retry_after=wait)

    def check_refusals(self, caller: Caller) -> None:
        """Raise `RateLimited` if the key has had too many attempts refused."""
        if wait := self._refusals.take(caller, caller.refusal_limit, 0):
            detail = f"This key may have {caller.refusal_limit} attempts refused in ten minutes. Try again shortly."
            raise RateLimited("too_many_refusals", detail, retry_after=wait)

    def count_refusal(self, caller: Caller) -> None:
        """Attempts that were judged side by side all count, so the bucket can go into debt."""
        self._refusals.take(caller, caller.refusal_limit, 1, on_credit=True)


class _Buckets:
    """Each holds a key's limit, and refills evenly over `seconds`."""

    def __init__(self, name: str, seconds: float, worker: Worker) -> None:
        self._seconds = seconds
        self._table = worker.shared_memory(name, _SLOTS * _BUCKET.size)

    def take(self, caller: Caller, limit: int, count: int, *, on_credit: bool = False) -> int:
        """Take `count` tokens and return 0. If none is left, return the seconds until there is one."""
        if not limit:
            return 0
        key_id, rate = caller.key_id or -1, limit / self._seconds
        with self._table.locked():
            moment, offset = monotonic(), self._place_for(key_id)
            owner, tokens, counted = _BUCKET.unpack_from(self._table.bytes, offset)
            tokens = min(limit, tokens + (moment - counted) * rate) if owner == key_id else limit
            if tokens < 1 and not on_credit:
                return math.ceil((1 - tokens) / rate)
            _BUCKET.pack_into(self._table.bytes, offset, key_id, tokens - count, moment)
        return 0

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
