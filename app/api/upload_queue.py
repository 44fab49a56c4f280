"""Limits how many photo requests are worked on at once. A few more may wait, and the rest get 503."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, Request

from app.api.bodies import MAX_UPLOAD_BYTES, read_body
from app.api.uploads import Body
from app.errors import Unavailable

MAX_BYTES_HELD = 4 * MAX_UPLOAD_BYTES


class UploadQueue:
    """Used only from the event loop, so it needs no lock."""

    def __init__(self, concurrency: int, queue_size: int) -> None:
        self.waiting = 0
        self._queue_size = queue_size
        self._turns = asyncio.Semaphore(concurrency)
        self._bytes_held = 0

    @asynccontextmanager
    async def receive(self, request: Request) -> AsyncIterator[Body]:
        """Read the body. While it arrives it counts against the byte limit, but takes no place in the queue."""
        self._refuse_if_full()
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if self._bytes_held + size > MAX_BYTES_HELD:
                raise _overloaded()
            held += size
            self._bytes_held += size

        try:
            data = await read_body(request, MAX_UPLOAD_BYTES, hold)
            yield Body(request.headers.get("content-type", ""), data, request)
        finally:
            self._bytes_held -= held

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait until fewer than `concurrency` requests are being worked on."""
        self._refuse_if_full()
        self.waiting += 1
        try:
            await self._turns.acquire()
        finally:
            self.waiting -= 1
        try:
            yield
        finally:
            self._turns.release()

    def _refuse_if_full(self) -> None:
        if self._turns.locked() and self.waiting >= self._queue_size:
            raise _overloaded()


def _overloaded() -> Unavailable:
    return Unavailable("overloaded", "Too many photos are waiting. Try again in a moment.")


async def arrived_body(request: Request) -> AsyncIterator[Body]:
    """A route's dependency: the body, once it has arrived. The route must take a `turn` before it works on photos."""
    upload_queue: UploadQueue = request.app.state.upload_queue
    async with upload_queue.receive(request) as body:
        yield body


async def body_in_turn(request: Request) -> AsyncIterator[Body]:
    """A route's dependency: the body, once it has arrived and the request may be worked on."""
    upload_queue: UploadQueue = request.app.state.upload_queue
    async with upload_queue.receive(request) as body, upload_queue.turn():
        yield body


PhotoBody = Annotated[Body, Depends(body_in_turn, scope="function")]
ArrivedBody = Annotated[Body, Depends(arrived_body, scope="function")]
