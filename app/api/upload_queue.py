"""Limits the photo requests that are worked on, that wait, and the bytes that they hold. The rest get 503.

A door's attempts go first, then identify and verify. Enrolments have places of their own, and they and reads give way
while attempts wait.
"""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated, NoReturn

from anyio import CancelScope
from fastapi import Depends, Request

from app.api.bodies import MAX_UPLOAD_BYTES, read_body
from app.api.uploads import Body
from app.errors import Unavailable

MAX_BYTES_HELD = 4 * MAX_UPLOAD_BYTES
ENROLMENTS_SHARE = 3 / 4  # of those bytes; the rest is always left for doors
TURN_SECONDS = 7  # the longest that identify waits for its turn, and that an enrolment gives way
ATTEMPT_SECONDS = 3  # the longest that an attempt waits: its relay must fire within five
READ_SECONDS = 2  # the longest that a read gives way
ATTEMPTS_IN_A_ROW = 7  # then identify has one turn, since it may be opening a door too
_PROBES = ("/metrics", "/v1/lockdown")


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


class UploadQueue:
    """Used only from the event loop, so it needs no lock. `on_waiting` is told the number that wait for a turn."""

    def __init__(self, concurrency: int, queue_size: int, on_waiting: Callable[[int], object] = lambda _: None) -> None:
        self.most_at_work = 2 * concurrency + queue_size  # doors and enrolments together: each needs a thread
        self._on_waiting = on_waiting
        self._queue_size = queue_size
        self._free_turns = concurrency
        self._attempts: deque[asyncio.Event] = deque()  # each is set when it is given a turn
        self._others: deque[asyncio.Event] = deque()
        self._attempts_in_a_row = 0
        self._no_attempt_waits = asyncio.Event()
        self._no_attempt_waits.set()
        self._enrolments_allowed = concurrency + queue_size
        self._budget = UploadBudget(MAX_BYTES_HELD)

    @property
    def waiting(self) -> int:
        return len(self._attempts) + len(self._others)

    async def give_way(self, request: Request) -> None:
        """Hold a read back while attempts wait. A change is never held, since it may be a lockdown or a suspension."""
        if request.method == "GET" and request.url.path not in _PROBES:
            await self._after_attempts(READ_SECONDS)

    @asynccontextmanager
    async def receive(self, request: Request) -> AsyncIterator[Body]:
        """Read the body. While it arrives it counts against the byte limit, but takes no place in the queue."""
        with self._budget.claim(getattr(request.state, "key_id", None), is_door=_is_door(request)) as claim:
            with claim.arriving():
                data = await read_body(request, MAX_UPLOAD_BYTES, claim.add)
            yield Body(data, request)

    @asynccontextmanager
    async def turn(self, *, is_attempt: bool = False) -> AsyncIterator[None]:
        """Wait until fewer than `concurrency` are being worked on. Attempts have a queue of their own."""
        if self._free_turns:
            self._free_turns -= 1
        elif is_attempt:
            await self._wait_in(self._attempts, ATTEMPT_SECONDS)
        else:
            await self._wait_in(self._others, TURN_SECONDS)
        try:
            yield
        finally:
            self._pass_turn_on()

    @asynccontextmanager
    async def enrolment_place(self) -> AsyncIterator[None]:
        """Admit an enrolment. Its photos then take their turns one by one, in `Services.extractors`."""
        if self._enrolments_allowed == 0:
            await self._refuse()
        self._enrolments_allowed -= 1
        try:
            await self._after_attempts(TURN_SECONDS)
            yield
        finally:
            self._enrolments_allowed += 1

    async def _wait_in(self, queue: deque[asyncio.Event], seconds: float) -> None:
        if len(queue) >= self._queue_size:
            await self._refuse(at_once=queue is self._attempts)
        queue.append(given := asyncio.Event())
        self._note_waiting()
        try:
            async with asyncio.timeout(seconds):
                await given.wait()
        except BaseException as error:
            if given.is_set():
                self._pass_turn_on()
            else:
                queue.remove(given)
                self._note_waiting()
            if isinstance(error, TimeoutError):
                raise overloaded() from None
            raise

    def _pass_turn_on(self) -> None:
        if self._attempts and not (self._others and self._attempts_in_a_row >= ATTEMPTS_IN_A_ROW):
            self._attempts_in_a_row += 1
            self._attempts.popleft().set()
        elif self._others:
            self._attempts_in_a_row = 0
            self._others.popleft().set()
        else:
            self._free_turns += 1
        self._note_waiting()

    def _note_waiting(self) -> None:
        self._on_waiting(self.waiting)
        if self._attempts:
            self._no_attempt_waits.clear()
        else:
            self._no_attempt_waits.set()

    async def _after_attempts(self, most_seconds: float) -> None:
        if self._attempts:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._no_attempt_waits.wait(), most_seconds)

    async def _refuse(self, *, at_once: bool = False) -> NoReturn:
        if not at_once:  # a client that tries again at once would take the attempts' time with its refusals
            await self._after_attempts(READ_SECONDS)
        raise overloaded()


def _is_door(request: Request) -> bool:
    """Whether the route is one that an `identify` key may use."""
    return bool(getattr(request.state, "is_door", True))


async def arrived_body(request: Request) -> AsyncIterator[Body]:
    """A route's dependency: the body, once it has arrived. The route must take a `turn` before it works on photos."""
    upload_queue: UploadQueue = request.app.state.upload_queue
    async with upload_queue.receive(request) as body:
        yield body


async def body_in_turn(request: Request) -> AsyncIterator[Body]:
    """A route's dependency: the body, once it has arrived and the request may be worked on."""
    upload_queue: UploadQueue = request.app.state.upload_queue
    place = upload_queue.turn if _is_door(request) else upload_queue.enrolment_place
    async with upload_queue.receive(request) as body, place():
        yield body


PhotoBody = Annotated[Body, Depends(body_in_turn, scope="function")]
ArrivedBody = Annotated[Body, Depends(arrived_body, scope="function")]
