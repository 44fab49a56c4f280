"""Feeds every event stream of this process from one reader of the audit log, so that an idle stream costs nothing."""

import asyncio
import contextvars
import json
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from fastapi.concurrency import run_in_threadpool

from app.clock import now
from app.errors import FacegateError
from app.services.activity.audit import expires_at, hears, is_of
from app.services.activity.event_types import SHORT_LIVED
from app.services.activity.events import Event, seen_by
from app.services.activity.following import BATCH, Position
from app.services.common.background import logging_failures
from app.services.common.callers import SERVICE, Caller
from app.services.container import Services
from app.storage.patience import PROMPT, waiting

POLL_SECONDS = 0.1
KEEP_ALIVE_SECONDS = 15
MAX_BATCHES_BEHIND = 16  # a slower client reads from the database until it has caught up


@dataclass
class _Batch:
    """Events that committed between two polls. Each is turned into JSON once, for all streams that may see the same."""

    events: list[Event]
    complete_to: int
    _texts: dict[tuple[int, str, str | None, bool], str] = field(default_factory=dict)

    def message(self, event: Event, caller: Caller, complete_to: int) -> str:
        expired = is_of(event.type, SHORT_LIVED) and now() > expires_at(event.type, event.time)
        if (kind := (event.id, caller.role, caller.gallery, expired)) not in self._texts:
            data = json.dumps(seen_by(caller, event).model_dump(mode="json") | {"expired": expired})
            self._texts[kind] = f"event: {'expired' if expired else event.type}\ndata: {data}\n\n"
        return f"id: {min(event.id, complete_to)}\n{self._texts[kind]}"


@dataclass(eq=False)
class Stream:
    """What one client wants to hear, and its place in the log."""

    caller: Caller
    secret: str = field(repr=False)
    position: Position
    gallery: str | None = None
    types: Sequence[str] = ()
    door: str | None = None
    has_ended: bool = False

    def wants(self, event: Event) -> bool:
        in_scope = self.gallery in (None, event.gallery) and self.door in (None, event.door)
        return in_scope and hears(self.types, event.type)


_Inbox = asyncio.Queue[_Batch | None]  # None when the reader has dropped the stream


class EventFeed:
    """For the event loop only. The reader runs while there are streams."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._inboxes: dict[Stream, _Inbox] = {}
        self._reader: asyncio.Task[None] | None = None
        self._read_to = 0  # the highest id that the reader has passed on

    async def messages(self, stream: Stream) -> AsyncIterator[str]:
        """Server-sent events. They end if the key stops working, the database fails or the server stops."""
        yield f"retry: 1000\nid: {stream.position.complete_to}\n\n"  # a client that hears nothing can resume from here
        with suppress(FacegateError):  # the client reconnects, and is told why
            while not stream.has_ended:
                with waiting(PROMPT):
                    latest = await run_in_threadpool(self._services.events.start_after, None)
                with self._subscribed(stream, latest) as inbox:
                    async for message in self._catch_up(stream, self._read_to):
                        yield message
                    async for message in self._relay(stream, inbox):
                        yield message

    async def _catch_up(self, stream: Stream, last_id: int) -> AsyncIterator[str]:
        """The stream's own reading of the events up to `last_id`. Every later one reaches its inbox."""
        position = stream.position
        while (before := position.complete_to) < last_id and not stream.has_ended:
            events, keys = await run_in_threadpool(self._read, stream.caller, position, stream.gallery, [stream])
            stream.has_ended |= stream.secret not in keys or self._services.stopping.is_set()
            batch = _Batch(events, position.complete_to)
            for event in filter(stream.wants, [] if stream.has_ended else events):
                yield batch.message(event, stream.caller, position.complete_to)
            if position.complete_to == before:
                await asyncio.sleep(POLL_SECONDS)

    async def _relay(self, stream: Stream, inbox: _Inbox) -> AsyncIterator[str]:
        while not stream.has_ended:
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    batch = await inbox.get()
            except TimeoutError:
                yield ": keep-alive\n\n"
                continue
            if batch is None:
                return
            wanted = {event.id: event for event in batch.events if stream.wants(event)}
            for event_id in stream.position.take(wanted, batch.complete_to):
                yield batch.message(wanted[event_id], stream.caller, stream.position.complete_to)

    @contextmanager
    def _subscribed(self, stream: Stream, latest: int) -> Iterator[_Inbox]:
        inbox = self._inboxes[stream] = _Inbox()
        if self._reader is None or self._reader.done():
            self._read_to = latest
            self._reader = asyncio.create_task(self._keep_reading(Position(latest)), context=contextvars.Context())
        try:
            yield inbox
        finally:
            self._inboxes.pop(stream, None)

    async def _keep_reading(self, position: Position) -> None:
        with logging_failures("The event stream"):
            while self._inboxes and not self._services.stopping.is_set():
                before, asked_for = position.complete_to, list(self._inboxes)
                events, keys = await run_in_threadpool(self._read, SERVICE, position, None, asked_for)
                for stream in asked_for:
                    if stream.secret not in keys:
                        self._drop(stream, for_good=True)
                self._pass_on(_Batch(events, position.complete_to))
                await asyncio.sleep(0 if position.complete_to - before >= BATCH else POLL_SECONDS)
        for stream in list(self._inboxes):
            self._drop(stream, for_good=True)

    def _pass_on(self, batch: _Batch) -> None:
        self._read_to = max([self._read_to, batch.complete_to, *(event.id for event in batch.events)])
        for stream, inbox in list(self._inboxes.items()):
            if inbox.qsize() >= MAX_BATCHES_BEHIND:
                self._drop(stream, for_good=False)
            elif any(map(stream.wants, batch.events)):
                inbox.put_nowait(batch)

    def _drop(self, stream: Stream, *, for_good: bool) -> None:
        stream.has_ended |= for_good
        if inbox := self._inboxes.pop(stream, None):
            while not inbox.empty():
                inbox.get_nowait()
            inbox.put_nowait(None)

    def _read(
        self, caller: Caller, position: Position, gallery: str | None, streams: list[Stream]
    ) -> tuple[list[Event], set[str]]:
        """The new events, and which of the streams' keys were still valid after them."""
        with waiting(PROMPT):
            events = self._services.events.follow(caller, position, gallery, ())
            return events, self._services.keys.working({stream.secret for stream in streams})
