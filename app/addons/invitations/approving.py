"""The list of invitations, and the admin's decision on a photo that waits."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, Row, select

from app.addons.invitations.issuing import refuse_leaver
from app.addons.invitations.records import Status, digest_of, finish, invitations, log, status_now, with_people
from app.errors import Conflict, Invalid, NotFound
from app.services.activity import audit
from app.services.common.callers import Caller
from app.services.common.fields import GalleryName, Record, SubjectId
from app.services.common.paging import Page, Paging, page
from app.services.container import Services
from app.services.people.enrolment import Candidate
from app.services.people.enrolment_records import Enrolled, Holder
from app.services.people.subjects import Consent, Subject, SubjectChange, change_subject, read_subject
from app.services.state.gallery import find_gallery, lock_gallery
from app.services.state.subject import find_subject
from app.storage.tables import subjects
from app.vision.imaging.picture import Portrait


class Invitation(Record):
    id: int
    subject: str = Field(examples=["e-1042"])
    name: str | None
    status: Status
    door: str | None
    """The door at whose kiosk it was made."""
    created_at: datetime
    expires_at: datetime
    """Of the link or, once it is `waiting`, of the photo."""
    answered_at: datetime | None
    consent_text: str | None
    """What the person agreed to."""


class PhotoFinding(Record):
    code: str
    detail: str
    holder: Holder | None = None
    """With `already_enrolled`: whose face it is."""


class Review(Invitation):
    person: Subject
    findings: list[PhotoFinding]
    """About a photo that waits, compared with the gallery as it is now."""


class InvitationQuery(Paging):
    gallery: GalleryName | None = None
    status: Status | None = None
    subject: SubjectId | None = None


_UNCHECKED = PhotoFinding(
    code="liveness_not_checked", detail="Liveness was not checked, so this may be a photo of a photo."
)
_SEVERAL = PhotoFinding(
    code="several_photos", detail="Another photo waits for this person. See that they show one face."
)


@dataclass(frozen=True)
class Approving:
    services: Services

    def page(self, caller: Caller, query: InvitationQuery) -> Page[Invitation]:
        with self.services.database.read() as connection:
            gallery = find_gallery(connection, caller.gallery_for(query.gallery))
            wanted = with_people().where(subjects.c.gallery_id == gallery.id)
            if query.status:
                wanted = wanted.where(status_now() == query.status)
            if query.subject:
                wanted = wanted.where(subjects.c.external_id == query.subject)
            return page(connection, wanted, invitations.c.id, query, to_invitation, newest_first=True)

    def review(self, caller: Caller, number: int) -> Review:
        with self.services.database.read() as connection:
            row = _find(connection, caller, number)
            person = read_subject(connection, find_gallery(connection, row.gallery), row.subject)
            theirs = select(invitations.c.id).where(invitations.c.subject_id == row.subject_id)
            waiting = connection.scalars(theirs.where(status_now() == "waiting")).all()
        findings = []
        if row.status == "waiting":
            try:
                candidate = self._candidate(caller, number)
                refusal = self.services.enrolment.finding(caller, row.gallery, row.subject, candidate)
            except Invalid as unusable:
                refusal = unusable
            if refusal:
                findings.append(
                    PhotoFinding(code=refusal.code, detail=refusal.detail, holder=refusal.extra.get("holder"))
                )
            findings += [_UNCHECKED] * (row.liveness != "live") + [_SEVERAL] * (len(waiting) > 1)
        return Review(**dict(to_invitation(row)), person=person, findings=findings)

    def jpeg(self, caller: Caller, number: int) -> bytes:
        with self.services.database.write() as connection:
            row, portrait = self._waiting(connection, caller, number)
            gallery = find_gallery(connection, row.gallery)
            audit.record(connection, caller, "photo.viewed", gallery, subject_id=row.subject_id)
        return portrait.jpeg

    def approve(self, caller: Caller, number: int, *, force: bool) -> Enrolled:
        """Record the consent and enrol the photo, together. The person's other links stop working."""
        candidate = self._candidate(caller, number)
        with self.services.database.write() as connection:
            gallery = lock_gallery(connection, _find(connection, caller, number).gallery)
            row, _ = self._waiting(connection, caller, number)
            consent = Consent(given_at=row.answered_at, basis="kiosk" if row.door else "invitation", note=f"#{number}")
            person = find_subject(connection, gallery, row.subject)
            refuse_leaver(person)
            change_subject(connection, caller, gallery, person, SubjectChange(consent=consent))
            enrolment = self.services.enrolment
            enrolled = enrolment.store(connection, caller, gallery.name, row.subject, candidate, force=force)
            finish(connection, invitations.c.id == number, "approved")
            finish(connection, (invitations.c.subject_id == person.id) & (invitations.c.status == "open"), "revoked")
            log(connection, caller, "approved", gallery, row, forced=force)
        return enrolled

    def refuse(self, caller: Caller, number: int) -> None:
        """Revoke an open link, or reject the photo that came through it."""
        with self.services.database.write() as connection:
            gallery = lock_gallery(connection, _find(connection, caller, number).gallery)
            row = _find(connection, caller, number)
            if row.status == "approved":
                raise Conflict("invitation_approved", "This photo is enrolled already. Delete it from the person.")
            status: Status = "rejected" if row.status == "waiting" else "revoked"
            if finish(connection, invitations.c.id == number, status):
                log(connection, caller, status, gallery, row)

    def _candidate(self, caller: Caller, number: int) -> Candidate:
        with self.services.database.read() as connection:
            row, portrait = self._waiting(connection, caller, number)
        return self.services.enrolment.recall(row.gallery, portrait, digest_of(portrait.jpeg))

    def _waiting(self, connection: Connection, caller: Caller, number: int) -> tuple[Row[Any], Portrait]:
        row = _find(connection, caller, number)
        sealed = connection.scalar(select(invitations.c.jpeg).where(invitations.c.id == number))
        if row.status != "waiting" or sealed is None:
            raise Conflict("not_waiting", f"No photo waits: this invitation is {row.status}.")
        return row, Portrait(self.services.database.cipher.open(sealed), row.framing)


def to_invitation(row: Row[Any]) -> Invitation:
    return Invitation.model_validate(row._asdict())


def _find(connection: Connection, caller: Caller, number: int) -> Row[Any]:
    row = connection.execute(with_people().where(invitations.c.id == number)).first()
    if row is None or caller.gallery not in (None, row.gallery):
        raise NotFound("invitation_not_found", f"There is no invitation {number}.")
    return row
