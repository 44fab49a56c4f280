"""Doors, and attempts to pass them."""

import asyncio
from typing import Annotated, Literal

from fastapi import Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.addons.doors.access import Access, DoorStatus, Passer
from app.addons.doors.cameras.badges import show_badge
from app.addons.doors.container import DoorServices
from app.addons.doors.doors import DoorRecord, Lockdown
from app.addons.doors.locks import Opened
from app.addons.doors.outcome import Attempt, DoorAnswer
from app.addons.doors.panels.health import start_install
from app.addons.doors.panels.settings import Side
from app.addons.doors.settings import Door, DoorChange, NewDoor
from app.api.guard import Admin, AnyKey, Facegate, Operator, Terminal, Viewer, part
from app.api.openapi import PHOTO_BODY
from app.api.routes.common import JPEG, InGallery, guarded_router
from app.api.upload_queue import ArrivedBody, PhotoBody, UploadQueue
from app.api.uploads import unpack, unpack_with_options
from app.errors import Forbidden
from app.services.common.callers import Caller
from app.services.common.fields import DoorName, GalleryName, Input, Line, Moment, Options, Rotation, SubjectId
from app.services.common.paging import Page, Paging

router = guarded_router("Doors")

Name = Annotated[DoorName, Path(examples=["lobby"])]
Parts = Annotated[DoorServices, part(DoorServices)]
At = Annotated[Moment | None, Query(description="By default, now.")]
AnyGallery = Annotated[GalleryName | None, Query(description="By default, every gallery that the key may see.")]
OneDoor = Annotated[DoorName | None, Query(description="By default, every door.")]
OPTIONAL_PHOTOS = {"requestBody": PHOTO_BODY["requestBody"] | {"required": False}}


class AttemptOptions(Options):
    badge: Line | None = None
    """The number that a reader saw. With no photo, the door's own camera supplies the face if one is needed."""
    rotate: Rotation = 0
    """Turn the photos clockwise by 90, 180 or 270 degrees first."""
    skip_empty: bool = False
    """For a kiosk that sends on any movement: with no face and no badge, answer `no_face` and log nothing."""
    dry_run: bool = False
    """Admins only: log it as `photo.tried`, and leave the door shut."""


class DoorQuery(Paging):
    gallery: GalleryName | None = None
    """By default, every gallery that the key may see."""


class Presence(DoorStatus):
    face: Literal["none", "poor", "usable"]
    """A `poor` face would be refused as `low_quality`."""


class Install(Input):
    device: Side


@router.get("/doors")
def list_doors(caller: Viewer, services: Parts, query: Annotated[DoorQuery, Query()]) -> Page[DoorRecord]:
    return services.doors.page(caller, query, query.gallery)


@router.post("/doors", status_code=201)
def create_door(caller: Admin, services: Parts, new: NewDoor, gallery: InGallery = None) -> DoorRecord:
    """Only an admin key that is not bound to a gallery can give a door a camera, a relay or a reader."""
    return services.doors.create(caller, new.model_copy(update={"gallery": new.gallery or gallery}))


@router.get("/doors/{name}")
def read_door(caller: Viewer, services: Parts, name: Name) -> DoorRecord:
    return services.doors.get(caller, name)


@router.patch("/doors/{name}")
def update_door(caller: Operator, services: Parts, name: Name, change: DoorChange) -> DoorRecord:
    """It counts from the next decision. A guard may change only `locked_down`."""
    return services.doors.update(caller, name, change)


@router.delete("/doors/{name}", status_code=204, response_class=Response)
def delete_door(caller: Admin, services: Parts, name: Name) -> None:
    """The keys and webhooks that are bound to it go too."""
    services.doors.delete(caller, name)


@router.post("/doors/{name}/attempts", openapi_extra=OPTIONAL_PHOTOS)
async def attempt_door(
    caller: Terminal,
    core: Facegate,
    services: Parts,
    request: Request,
    name: Name,
    query: Annotated[AttemptOptions, Query()],
    body: ArrivedBody,
) -> DoorAnswer:
    """One approach: up to ten photos of one person, and their `badge` if there is one. A grant fires the relay.

    It needs the door's own key, or an admin's. The answer waits for the relay, for at most five seconds.
    """
    door = await run_in_threadpool(own_door, caller, services, name)
    core.rate_limits.check_refusals(caller)
    upload, options = await run_in_threadpool(unpack_with_options, body, query, request.query_params)
    attempt = Attempt(caller, door, options.badge, options.dry_run)
    if options.badge and not upload.images:
        answer = await run_in_threadpool(show_badge, services.entry, attempt)
    else:
        images = upload.all_images()
        queue: UploadQueue = request.app.state.upload_queue
        async with queue.turn(is_attempt=True):
            answered = await run_in_threadpool(services.entry.push, attempt, images, options.rotate, options.skip_empty)
        answer = await asyncio.wrap_future(answered)
    if _was_a_guess(door, answer) and not options.dry_run:
        core.rate_limits.count_refusal(caller)
    if answer.reason == "no_face" and not (door.camera or door.policy.admits_badge_alone):
        upload.all_images()  # the badge is logged, but at this door the caller must always send a photo
    return answer


@router.get("/doors/{name}/status")
def read_door_status(caller: Terminal, services: Parts, name: Name) -> DoorStatus:
    """For a kiosk: what the door asks for now."""
    return services.access.status(own_door(caller, services, name))


@router.post("/doors/{name}/presence", openapi_extra=PHOTO_BODY)
def sense_presence(caller: Terminal, services: Parts, name: Name, body: PhotoBody) -> Presence:
    """For a kiosk: is a usable face in this photo? It identifies nobody and logs nothing."""
    door = own_door(caller, services, name)
    faces = services.entry.pipeline_of(door).probe(unpack(body).only_image())
    return Presence(
        **dict(services.access.status(door)), face=("poor" if faces[0].flaw else "usable") if faces else "none"
    )


@router.post("/doors/{name}/open")
def open_door(
    caller: Operator,
    services: Parts,
    name: Name,
    seconds: Annotated[float | None, Query(ge=0.1, le=60, description="For a `shelly` or `axis` relay.")] = None,
) -> Opened:
    """Fire the relay by hand, also in a lockdown. It is logged as `door.opened`."""
    return services.locks.open_by_hand(caller, services.doors.find(caller, name), seconds)


@router.post("/doors/{name}/install")
def start_install_mode(caller: Admin, services: Parts, name: Name, install: Install) -> DoorRecord:
    """For two minutes, or until the device has its own key, this OSDP line also accepts the default key."""
    caller.require_every_gallery()
    start_install(services.database, caller, services.doors.find(caller, name), install.device)
    return services.doors.get(caller, name)


@router.get("/lockdown")
def read_lockdown(caller: AnyKey, services: Parts, gallery: AnyGallery = None) -> Lockdown:
    return services.doors.lockdown(caller, gallery)


@router.post("/lockdown")
def lock_down(caller: Operator, services: Parts, gallery: AnyGallery = None, door: OneDoor = None) -> Lockdown:
    """Set `locked_down` on every door. It counts from the next decision."""
    return services.doors.lock_down(caller, gallery, door, locked_down=True)


@router.delete("/lockdown")
def lift_lockdown(caller: Operator, services: Parts, gallery: AnyGallery = None, door: OneDoor = None) -> Lockdown:
    return services.doors.lock_down(caller, gallery, door, locked_down=False)


@router.get("/doors/{name}/access")
def check_access(
    caller: Viewer,
    services: Parts,
    name: Name,
    subject: Annotated[SubjectId, Query(examples=["e-1042"])],
    at: At = None,
) -> Access:
    """Would this person be let in here, and if not, why? It needs no photo and logs nothing."""
    door = services.doors.find(caller, name)
    return services.access.check(door.gallery, subject, at, door)[0]


@router.get("/subjects/{id}/doors")
def check_each_door(
    caller: Viewer,
    services: Parts,
    subject: Annotated[SubjectId, Path(alias="id", examples=["e-1042"])],
    gallery: InGallery = None,
    at: At = None,
) -> Page[Access]:
    """The answer of each door of this person's gallery, in one page."""
    return Page(items=services.access.check(caller.gallery_for(gallery), subject, at), next_cursor=None)


@router.get("/doors/{name}/people")
def list_door_people(caller: Viewer, services: Parts, name: Name, paging: Annotated[Paging, Query()]) -> Page[Passer]:
    """Who may pass, and by which rules. People who are suspended, or lack what the rules require, are left out."""
    return services.access.people(caller, services.doors.find(caller, name), paging)


@router.get("/doors/{name}/people.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def export_door_people(caller: Viewer, services: Parts, name: Name) -> Response:
    rows = services.access.people_as_csv(caller, services.doors.find(caller, name))
    headers = {"Content-Disposition": f'attachment; filename="{name}-people.csv"'}
    return StreamingResponse(rows, media_type="text/csv", headers=headers)


@router.get("/doors/{name}/preview", response_class=Response, responses=JPEG)
def preview_door(caller: Admin, services: Parts, name: Name) -> Response:
    """The camera's latest frame, upright, with its faces marked. It is never stored."""
    return Response(services.watches.preview(services.doors.find(caller, name)), media_type="image/jpeg")


def own_door(caller: Caller, services: DoorServices, name: str) -> Door:
    """The door, for its own key or an admin's."""
    if not (caller.door or caller.is_admin):
        detail = f'This needs the door\'s own key. Make one with POST /v1/keys and "door": "{name}".'
        raise Forbidden("door_key_required", detail)
    return services.doors.find(caller, name)


def _was_a_guess(door: Door, answer: DoorAnswer) -> bool:
    """Whether a face or a badge was tried and refused, where another could have opened the door."""
    if answer.reason == "locked_down":
        return any(rule.in_lockdown for rule in door.policy.rules)
    return answer.event_id is not None and answer.reason not in (None, "low_quality", "badge_required", "standby")
