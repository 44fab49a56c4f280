"""Limits the memory of uploads, in such a way that slow or stalled ones cannot keep the others out."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from anyio import CancelScope

from app.errors import Unavailable

ENROLMENTS_SHARE = 3 / 4  # the rest is always left for doors


def overloaded() -> Unavailable:
    return Unavailable("overloaded", "Too many photos are waiting. Try again in a moment.")


@dataclass(eq=False)
class Claim:
    """The bytes of one request."""

    budget: "UploadBudget"
    key_id: int | None
    is_door: bool
    size: int = 0
    reading: CancelScope = field(default_factory=CancelScope)

    @contextmanager
    def arriving(self) -> Iterator[None]:
        """Read the body in this block. It raises `Unavailable` if the upload is dropped to make room."""
        try:
            with self.reading:
                yield
        finally:
            self.budget.stop_reading(self)
        if self.reading.cancel_called:
            raise overloaded()

    def add(self, size: int) -> None:
        if not self.reading.cancel_called:
            self.budget.add(self, size)


class UploadBudget:
    """When it is full, the key with most bytes still arriving loses the upload that has been silent longest.

    For the event loop only.
    """

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._held = self._held_by_enrolments = 0
        self._arriving: dict[Claim, None] = {}  # the one silent longest comes first

    @contextmanager
    def claim(self, key_id: int | None, *, is_door: bool) -> Iterator[Claim]:
        claim = Claim(self, key_id, is_door)
        try:
            yield claim
        finally:
            self._count(claim, -claim.size)

    def add(self, claim: Claim, size: int) -> None:
        self.stop_reading(claim)
        self._arriving[claim] = None
        self._count(claim, size)
        while self._held_by_enrolments > self._most_bytes * ENROLMENTS_SHARE:
            self._drop_one([each for each in self._arriving if not each.is_door])
        while self._held > self._most_bytes:
            self._drop_one(list(self._arriving))

    def stop_reading(self, claim: Claim) -> None:
        self._arriving.pop(claim, None)

    def _drop_one(self, arriving: list[Claim]) -> None:
        by_key: Counter[int | None] = Counter()
        for each in arriving:
            by_key[each.key_id] += each.size
        [(greediest, _)] = by_key.most_common(1)
        dropped = next(each for each in arriving if each.key_id == greediest)
        self.stop_reading(dropped)
        self._count(dropped, -dropped.size)
        dropped.reading.cancel()

    def _count(self, claim: Claim, size: int) -> None:
        claim.size += size
        self._held += size
        self._held_by_enrolments += 0 if claim.is_door else size
