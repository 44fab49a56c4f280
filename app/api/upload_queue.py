"""Limits the photo requests that are worked on, that wait, and the bytes that they hold. The rest get 503.

Doors and enrolments have separate places, so an enrolment never takes one that a door could use.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, Request

from app.api.bodies import MAX_UPLOAD_BYTES, read_body
from app.api.upload_budget import UploadBudget, overloaded
from app.api.uploads import Body

MAX_BYTES_HELD = 4 * MAX_UPLOAD_BYTES
TURN_SECONDS = 7  # the longest that a door waits for its turn


class UploadQueue:
    """Used only from the event loop, so it needs no lock. `on_waiting` is told the number that wait for a turn."""

    def __init__(self, concurrency: int, queue_size: int, on_waiting: Callable[[int], object] = lambda _: None) -> None:
        self.waiting = 0
        self.most_at_work = 2 * concurrency + queue_size  # doors and enrolments together: each needs a thread
        self._on_waiting = on_waiting
        self._queue_size = queue_size
        self._turns = asyncio.Semaphore(concurrency)
        self._enrolments_allowed = concurrency + queue_size
        self._budget = UploadBudget(MAX_BYTES_HELD)

    @asynccontextmanager
    async def receive(self, request: Request) -> AsyncIterator[Body]:
        """Read the body. While it arrives it counts against the byte limit, but takes no place in the queue."""
        is_door = _is_door(request)
        self._refuse_if_full(is_door=is_door)
        with self._budget.claim(getattr(request.state, "key_id", None), is_door=is_door) as claim:
            with claim.arriving():
                data = await read_body(request, MAX_UPLOAD_BYTES, claim.add)
            yield Body(request.headers.get("content-type", ""), data, request)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """A door's turn. It waits until fewer than `concurrency` are being worked on."""
        self._refuse_if_full(is_door=True)
        await (self._wait_for_turn() if self._turns.locked() else self._turns.acquire())
        try:
            yield
        finally:
            self._turns.release()

    @asynccontextmanager
    async def enrolment_place(self) -> AsyncIterator[None]:
        """Admit an enrolment. Its photos then take their turns one by one, in `Services.extractors`."""
        self._refuse_if_full(is_door=False)
        self._enrolments_allowed -= 1
        try:
            yield
        finally:
            self._enrolments_allowed += 1

    async def _wait_for_turn(self) -> None:
        self.waiting += 1
        self._on_waiting(self.waiting)
        try:
            async with asyncio.timeout(TURN_SECONDS):
                await self._turns.acquire()
        except TimeoutError:
            raise overloaded() from None
        finally:
            self.waiting -= 1
            self._on_waiting(self.waiting)

    def _refuse_if_full(self, *, is_door: bool) -> None:
        doors_are_full = self._turns.locked() and self.waiting >= self._queue_size
        if doors_are_full if is_door else self._enrolments_allowed == 0:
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
