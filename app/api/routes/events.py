"""The audit log, and the live feed of it."""

from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from app.api.event_feed import Stream
from app.api.guard import Facegate, LogReader
from app.api.routes.common import JPEG, Id, guarded_router
from app.services.activity.event_types import WantedType
from app.services.activity.events import Event, EventFilter, EventQuery
from app.services.activity.following import Position
from app.services.activity.pictures import view_picture
from app.services.common.fields import DoorName, GalleryName, RowId
from app.services.common.paging import Page

router = guarded_router("Events")


@router.get("/events")
def list_events(caller: LogReader, services: Facegate, query: Annotated[EventQuery, Query()]) -> Page[Event]:
    """Each decision and each administrative act, newest first."""
    return services.events.page(caller, query)


@router.get("/events.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
def export_events(caller: LogReader, services: Facegate, query: Annotated[EventFilter, Query()]) -> StreamingResponse:
    """Every matching event. Text that a spreadsheet would run or round begins with an apostrophe."""
    headers = {"Content-Disposition": 'attachment; filename="facegate-events.csv"'}
    return StreamingResponse(services.events.as_csv(caller, query), media_type="text/csv", headers=headers)


@router.get("/events/stream", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}})
def stream_events(
    caller: LogReader,
    services: Facegate,
    request: Request,
    gallery: GalleryName | None = None,
    type: Annotated[list[WantedType] | None, Query(description="Types or families; by default all.")] = None,
    last_event_id: Annotated[RowId | None, Header(description="Resume after this event.")] = None,
    door: DoorName | None = None,
) -> StreamingResponse:
    """Server-sent events, named by their type. A decision more than five seconds old is named `expired`."""
    position = Position(services.events.start_after(last_event_id))
    stream = Stream(caller, request.state.api_key, position, caller.scope(gallery), type or [], door)
    feed = request.app.state.event_feed.messages(stream)
    return StreamingResponse(feed, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.get("/events/{id}")
def read_event(caller: LogReader, services: Facegate, id: Id) -> Event:
    return services.events.get(caller, id)


@router.get("/events/{id}/image", response_class=Response, responses=JPEG)
def read_event_image(caller: LogReader, services: Facegate, id: Id) -> Response:
    """The picture that a door kept of this approach. Viewing it is logged."""
    jpeg = view_picture(services.database, caller, services.events.get(caller, id))
    return Response(jpeg, media_type="image/jpeg")
