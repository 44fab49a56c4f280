"""Invitations for admins and kiosks, and the routes that a link's token opens."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import HTMLResponse

from app.addons.doors.routes import Name, Parts, own_door
from app.addons.invitations import issuing
from app.addons.invitations.answering import Answering, Check, Welcome
from app.addons.invitations.approving import Approving, Invitation, InvitationQuery, Review
from app.addons.invitations.issuing import CSV_COLUMNS, Badge, KioskInvitation, Link, NewInvitation, NewInvitations
from app.api.guard import Admin, Facegate, Privacy, Terminal
from app.api.openapi import PHOTO_BODY
from app.api.routes.common import JPEG, Id, InGallery, guarded_router
from app.api.upload_queue import PhotoBody
from app.api.uploads import unpack
from app.csv_text import BOM, csv_text
from app.errors import Conflict
from app.services.common.paging import Page
from app.services.people.enrolment_records import Enrolled

CONSOLE = Path(__file__).parent / "console"

router = guarded_router("Invitations")
for_invitees = APIRouter(tags=["Invitations"])


@router.post("/invitations", status_code=201)
def invite(caller: Admin, services: Facegate, request: Request, new: NewInvitation, gallery: InGallery = None) -> Link:
    """A link with which one person sends their own photo. It works once."""
    return issuing.invite(services.database, caller, gallery, [new.subject], new, _own_url(request))[0]


@router.post("/invitations.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def invite_many(
    caller: Admin, services: Facegate, request: Request, new: NewInvitations, gallery: InGallery = None
) -> Response:
    """A link for each of many people, for a mail merge."""
    links = issuing.invite(services.database, caller, gallery, new.subjects, new, _own_url(request))
    rows = [[getattr(link, column) for column in CSV_COLUMNS] for link in links]
    return Response(BOM + csv_text([CSV_COLUMNS, *rows]), media_type="text/csv")


@router.post("/doors/{name}/invitations", status_code=201)
def invite_at_kiosk(caller: Terminal, services: Facegate, doors: Parts, name: Name, shown: Badge) -> KioskInvitation:
    """For a kiosk: a short invitation for the holder of a badge, if they have no face yet."""
    door = own_door(caller, doors, name)
    services.rate_limits.check_refusals(caller)
    if invitation := issuing.invite_at_kiosk(services.database, caller, door, shown.badge):
        return invitation
    services.rate_limits.count_refusal(caller)
    raise Conflict("not_invited", "This badge cannot be used to enrol. Please ask for help.")


@router.get("/invitations")
def list_invitations(caller: Admin, services: Facegate, query: Annotated[InvitationQuery, Query()]) -> Page[Invitation]:
    """Newest first. With `status=waiting`, the photos to approve."""
    return Approving(services).page(caller, query)


@router.get("/invitations/{id}")
def review_invitation(caller: Admin, services: Facegate, id: Id) -> Review:
    """With the person's record, and what the checks find in a photo that waits."""
    return Approving(services).review(caller, id)


@router.get("/invitations/{id}/image", response_class=Response, responses=JPEG)
def read_invitation_image(caller: Privacy, services: Facegate, id: Id) -> Response:
    """The photo that waits. The viewing is logged."""
    return Response(Approving(services).jpeg(caller, id), media_type="image/jpeg")


@router.post("/invitations/{id}/approve", status_code=201)
def approve_invitation(
    caller: Admin,
    services: Facegate,
    id: Id,
    force: Annotated[bool, Query(description="Enrol it although it is like someone else, or unlike them.")] = False,
) -> Enrolled:
    """Enrol the photo, and record the consent."""
    return Approving(services).approve(caller, id, force=force)


@router.delete("/invitations/{id}", status_code=204, response_class=Response)
def refuse_invitation(caller: Admin, services: Facegate, id: Id) -> None:
    """Revoke the link, or reject and erase the photo that waits."""
    Approving(services).refuse(caller, id)


def _own_url(request: Request) -> str:
    url = request.base_url.replace(scheme=request.headers.get("x-forwarded-proto", request.url.scheme))
    return str(url).rstrip("/") + request.headers.get("x-forwarded-prefix", "")


def _token(
    services: Facegate,
    request: Request,
    x_invitation: Annotated[str, Header(description="The part of the link after `#`.")],
) -> str:
    """Checked before the body is read. The photos wait with enrolments, behind doors."""
    Answering(services).admit(x_invitation)
    request.state.is_door = False
    return x_invitation


Token = Annotated[str, Depends(_token)]


@for_invitees.get("/invitation", include_in_schema=False)
def invitation_page() -> HTMLResponse:
    return HTMLResponse((CONSOLE / "invitation.html").read_bytes())


@for_invitees.get("/v1/invitation")
def read_own_invitation(token: Token, services: Facegate) -> Welcome:
    return Answering(services).welcome(token)


@for_invitees.post("/v1/invitation/check", openapi_extra=PHOTO_BODY)
def check_own_photo(token: Token, services: Facegate, body: PhotoBody) -> Check:
    """Would this photo do? Nothing is stored."""
    return Answering(services).check(token, unpack(body).only_image())


@for_invitees.post("/v1/invitation/photo", status_code=204, response_class=Response, openapi_extra=PHOTO_BODY)
def send_own_photo(
    token: Token,
    services: Facegate,
    consent: Annotated[str, Query(description="As `GET /v1/invitation` gave it.")],
    body: PhotoBody,
) -> None:
    """The photo waits for an admin, and the link stops working."""
    Answering(services).send(token, unpack(body).only_image(), consent)


@for_invitees.post("/v1/invitation/decline", status_code=204, response_class=Response)
def decline_own_invitation(token: Token, services: Facegate) -> None:
    Answering(services).decline(token)
