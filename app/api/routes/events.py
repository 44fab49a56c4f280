"""The audit log, and the live feed of it."""

import json
from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from fastapi import Header, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.api.guard import Admin, Facegate
from app.api.routes.common import guarded_router
from app.errors import FacegateError
from app.services.activity.audit import RECOGNITION_LIFETIME, WantedType
from app.services.activity.events import Event, EventFilter, EventQuery
from app.services.activity.following import Position
from app.services.common.callers import Caller
from app.services.common.fields import GalleryName, RowId
from app.services.common.paging import Page
from app.services.container import Services
from app.storage.tables import now

POLL_SECONDS = 0.1
KEEP_ALIVE_SECONDS = 15

router = guarded_router("Events")


@router.get("/events")
def list_events(caller: Admin, services: Facegate, query: Annotated[EventQuery, Query()]) -> Page[Event]:
    """Each decision and each administrative act, newest first."""
    return services.events.page(caller, query)


@router.get("/events.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
def export_events(caller: Admin, services: Facegate, query: Annotated[EventFilter, Query()]) -> StreamingResponse:
    """Every matching event. Text that a spreadsheet would run or round begins with an apostrophe."""
    headers = {"Content-Disposition": 'attachment; filename="facegate-events.csv"'}
    return StreamingResponse(services.events.as_csv(caller, query), media_type="text/csv", headers=headers)


@router.get("/events/stream", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}})
def stream_events(
    caller: Admin,
    services: Facegate,
    gallery: GalleryName | None = None,
    type: Annotated[list[WantedType] | None, Query(description="Types or families; by default all.")] = None,
    last_event_id: Annotated[RowId | None, Header(description="Resume after this event.")] = None,
) -> StreamingResponse:
    """Server-sent events, named by their type. A recognition more than five seconds old is named `expired`."""
    start = services.events.start_after(last_event_id)
    feed = _feed(services, caller, caller.scope(gallery), type or [], start)
    return StreamingResponse(feed, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


async def _feed(
    services: Services, caller: Caller, gallery: str | None, types: list[WantedType], last_id: int
) -> AsyncIterator[str]:
    position = Position(last_id)

    def poll() -> list[Event] | None:
        try:
            revoked = services.keys.own(caller).revoked_at
            return None if revoked else services.events.follow(caller, position, gallery, types)
        except FacegateError:
            return None  # the client reconnects, and is told why

    yield f"retry: 1000\nid: {last_id}\n\n"  # so that a client which hears nothing can still resume from here
    spoke_at = anyio.current_time()
    while not services.stopping.is_set() and (events := await run_in_threadpool(poll)) is not None:
        for event in events:
            yield _message(event, resume_id=min(event.id, position.complete_to))
        if anyio.current_time() - spoke_at > KEEP_ALIVE_SECONDS:
            yield ": keep-alive\n\n"
            spoke_at = anyio.current_time()
        if position.complete_to == last_id:
            await anyio.sleep(POLL_SECONDS)
        last_id = position.complete_to


def _message(event: Event, resume_id: int) -> str:
    expired = event.decision is not None and now() - event.time > RECOGNITION_LIFETIME
    data = json.dumps(event.model_dump(mode="json") | {"expired": expired})
    return f"id: {resume_id}\nevent: {'expired' if expired else event.type}\ndata: {data}\n\n"
