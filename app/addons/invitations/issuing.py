"""Making invitations: for one person, for many, and for a badge that is shown at a kiosk."""

import re
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

import segno
from pydantic import Field, HttpUrl
from sqlalchemy import Connection, exists, insert

from app.addons.doors.settings import Door
from app.addons.invitations.records import digest_of, invitations, log, status_now
from app.clock import now
from app.errors import Conflict, Forbidden, TooLarge
from app.services.common.callers import Caller
from app.services.common.fields import Input, Line, Record, SubjectId
from app.services.state.gallery import Gallery, lock_gallery
from app.services.state.subject import ALL_SUBJECTS, SubjectRow, badge_holder, find_subject, status_of
from app.services.state.templates import has_face
from app.storage.database import Database
from app.storage.tables import subjects

MAX_PEOPLE = 2000
KIOSK_LIFETIME = timedelta(minutes=5)
CSV_COLUMNS = ("subject", "name", "email", "url", "qr_code", "expires_at")

_OWN_EMAIL = re.compile("(work|business|personal|private|primary|employee|visitor)?e?mail(address)?")


class Terms(Input):
    days: int = Field(14, ge=1, le=90)
    """For how long the link works."""
    base_url: HttpUrl | None = Field(None, examples=[None])
    """Where people reach this service. By default, the address of this request."""


class NewInvitation(Terms):
    subject: SubjectId = Field(examples=["e-1042"])


class NewInvitations(Terms):
    subjects: list[SubjectId] | None = Field(None, max_length=MAX_PEOPLE, examples=[None])
    """By default, everyone who has no face, no photo that waits, and has not declined or withdrawn consent."""


class Badge(Input):
    badge: Line = Field(examples=["004217"])


class Link(Record):
    id: int
    subject: str
    name: str | None
    email: str | None
    """From the person's `metadata`."""
    url: str
    """It is shown only this once."""
    qr_code: str
    """The link, as a PNG in a `data:` address."""
    expires_at: datetime


class KioskInvitation(Record):
    token: str


def invite(
    database: Database, caller: Caller, gallery_name: str | None, named: Sequence[str] | None, terms: Terms, own: str
) -> list[Link]:
    """A link for each of the people `named`, or else for everyone who needs one. `own` is the request's address."""
    expires_at = now() + timedelta(days=terms.days)
    with database.write() as connection:
        gallery = lock_gallery(connection, caller.gallery_for(gallery_name))
        people = _without_face(connection, gallery) if named is None else _named(connection, gallery, named)
        issued = [(person, *_issue(connection, caller, gallery, person, expires_at)) for person in people]
    page = f"{str(terms.base_url or own).rstrip('/')}/invitation"
    # A browser sends the part after # to nobody, so the token is in no proxy's log.
    return [_link(number, person, f"{page}#{token}", expires_at) for person, number, token in issued]


def invite_at_kiosk(database: Database, caller: Caller, door: Door, badge: str) -> KioskInvitation | None:
    """None unless the badge has a holder who may be asked for a photo."""
    if not door.policy.enrol_by_badge or door.policy.locked_down:
        raise Forbidden("enrolment_off", "This door enrols people only with `enrol_by_badge`, and not in lockdown.")
    with database.write() as connection:
        gallery = lock_gallery(connection, door.gallery)
        holder = badge_holder(connection, gallery, badge)
        if not holder or not _without_face(connection, gallery, holder):
            return None
        _, token = _issue(connection, caller, gallery, holder, now() + KIOSK_LIFETIME, door.name)
    return KioskInvitation(token=token)


def has_left(person: SubjectRow) -> bool:
    return status_of(person) in ("suspended", "expired")


def refuse_leaver(person: SubjectRow) -> None:
    if has_left(person):
        raise Conflict("subject_inactive", f"'{person.external_id}' is {status_of(person)}. Let them in again first.")


def _named(connection: Connection, gallery: Gallery, ids: Sequence[str]) -> list[SubjectRow]:
    people = [find_subject(connection, gallery, each) for each in dict.fromkeys(ids)]
    for person in people:
        refuse_leaver(person)
    return people


def _without_face(connection: Connection, gallery: Gallery, only: SubjectRow | None = None) -> list[SubjectRow]:
    """Those who may be asked for a photo unprompted. Someone who declined may still change their mind at a kiosk."""
    settled = status_now().in_(["waiting"] if only else ["waiting", "declined"])
    candidates = ALL_SUBJECTS.where(
        subjects.c.id == only.id if only else subjects.c.gallery_id == gallery.id,
        subjects.c.consent_withdrawn_at.is_(None),
        ~has_face(gallery),
        ~exists().where(invitations.c.subject_id == subjects.c.id, settled),
    )
    rows = map(SubjectRow._make, connection.execute(candidates.order_by(subjects.c.id)))
    people = [person for person in rows if not has_left(person)]
    if len(people) > MAX_PEOPLE:
        raise TooLarge("too_many_people", f"Over {MAX_PEOPLE} people have no face. Name some of them in `subjects`.")
    return people


def _issue(
    connection: Connection,
    caller: Caller,
    gallery: Gallery,
    person: SubjectRow,
    expires_at: datetime,
    door: str | None = None,
) -> tuple[int, str]:
    """The new invitation's id and token."""
    token = secrets.token_urlsafe(24)
    new = {"subject_id": person.id, "digest": digest_of(token), "door": door, "expires_at": expires_at}
    row = connection.execute(insert(invitations).values(status="open").returning(invitations), new).one()
    log(connection, caller, "created", gallery, row)
    return row.id, token


def _link(number: int, person: SubjectRow, url: str, expires_at: datetime) -> Link:
    return Link(
        id=number,
        subject=person.external_id,
        name=person.name,
        email=_email_of(person),
        url=url,
        qr_code=segno.make_qr(url, error="m").png_data_uri(scale=6),
        expires_at=expires_at,
    )


def _email_of(person: SubjectRow) -> str | None:
    """Whoever gets the link can send their face, so only a field that is plainly the person's own will do."""
    for field, value in person.metadata.items():
        if _OWN_EMAIL.fullmatch(re.sub(r"[\W_]", "", field.lower())) and isinstance(value, str) and "@" in value:
            return value
    return None
