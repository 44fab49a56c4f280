"""The audit log, and the live feed of it."""

import json
from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from fastapi import Header, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.api.guard import Facegate, Viewer
from app.api.routes.common import Id, guarded_router
from app.errors import FacegateError
from app.services.activity.audit import RECOGNITION_LIFETIME, SHORT_LIVED, WantedType, is_of
from app.services.activity.events import CsvQuery, Event, EventQuery
from app.services.activity.following import Position
from app.services.common.callers import Caller
from app.services.common.fields import DoorName, GalleryName, RowId
from app.services.common.paging import Page
from app.services.container import Services
from app.storage.tables import now

POLL_SECONDS = 0.1
KEEP_ALIVE_SECONDS = 15

router = guarded_router("Events")


@router.get("/events")
def list_events(caller: Viewer, services: Facegate, query: Annotated[EventQuery, Query()]) -> Page[Event]:
    """Each decision and each administrative act, newest first."""
    return services.events.page(caller, query)


@router.get("/events.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
def export_events(caller: Viewer, services: Facegate, query: Annotated[CsvQuery, Query()]) -> StreamingResponse:
    """Every matching event. Text that a spreadsheet would run or round begins with an apostrophe."""
    headers = {"Content-Disposition": 'attachment; filename="facegate-events.csv"'}
    return StreamingResponse(
        services.events.as_csv(caller, query, query.timezone), media_type="text/csv", headers=headers
    )


@router.get("/events/stream", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}})
def stream_events(
    caller: Viewer,
    services: Facegate,
    gallery: GalleryName | None = None,
    type: Annotated[list[WantedType] | None, Query(description="Types or families; by default all.")] = None,
    last_event_id: Annotated[RowId | None, Header(description="Resume after this event.")] = None,
    door: DoorName | None = None,
) -> StreamingResponse:
    """Server-sent events, named by their type. A decision more than five seconds old is named `expired`."""
    start = services.events.start_after(last_event_id)
    feed = _feed(services, caller, caller.scope(gallery), type or [], start, door)
    return StreamingResponse(feed, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.get("/events/{id}")
def read_event(caller: Viewer, services: Facegate, id: Id) -> Event:
    return services.events.get(caller, id)


@router.get("/events/{id}/image", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def read_event_image(caller: Viewer, services: Facegate, id: Id) -> Response:
    """The picture that a door kept of this approach. Viewing it is logged."""
    return Response(services.pictures.view(caller, services.events.get(caller, id)), media_type="image/jpeg")


async def _feed(
    services: Services, caller: Caller, gallery: str | None, types: list[WantedType], last_id: int, door: str | None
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
            if door in (None, event.door):
                yield _message(event, resume_id=min(event.id, position.complete_to))
        if anyio.current_time() - spoke_at > KEEP_ALIVE_SECONDS:
            yield ": keep-alive\n\n"
            spoke_at = anyio.current_time()
        if position.complete_to == last_id:
            await anyio.sleep(POLL_SECONDS)
        last_id = position.complete_to


def _message(event: Event, resume_id: int) -> str:
    expired = is_of(event.type, SHORT_LIVED) and now() - event.time > RECOGNITION_LIFETIME
    data = json.dumps(event.model_dump(mode="json") | {"expired": expired})
    return f"id: {resume_id}\nevent: {'expired' if expired else event.type}\ndata: {data}\n\n"
