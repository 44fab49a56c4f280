"""What the holder of a link can do: read it, try photos, and then send one or decline."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Row, update

from app.addons.invitations.issuing import has_left
from app.addons.invitations.records import digest_of, finish, invitations, log, with_people
from app.clock import now
from app.errors import Conflict, Invalid, NotFound
from app.services.common.callers import Caller
from app.services.common.fields import Record
from app.services.container import Services
from app.services.state.gallery import Gallery, find_gallery, lock_gallery
from app.services.state.networks import serving_pipeline
from app.services.state.subject import find_subject
from app.vision.face import Flaw
from app.vision.imaging.geometry import Detection
from app.vision.imaging.picture import Picture, Portrait
from app.vision.liveness import Liveness, LivenessResult

APPROVAL_TIME = timedelta(days=14)
REQUESTS_A_MINUTE = 120
MAX_TILT_DEGREES = 60
DEFAULT_CONSENT = (
    "I agree that a photo of my face, and the numbers computed from it, are stored and used to recognise me for "
    "entry. I can withdraw this at any time by telling whoever invited me."
)
_INVITEE = Caller(key_id=None, key_name="invitation", role="identify")


class Welcome(Record):
    name: str | None
    consent_text: str
    consent: str
    """Send this with the photo, to say that the person agreed to this text."""


class Check(Record):
    flaw: Flaw | None
    """Null if the photo can be sent."""


@dataclass(frozen=True)
class Answering:
    """No answer here depends on who else is enrolled. Duplicates are for the admin to see."""

    services: Services

    def admit(self, token: str) -> None:
        """Raise unless the link works, and is not used too often."""
        with self.services.database.read() as connection:
            row, _ = _open(connection, token)
        self.services.rate_limits.spend(Caller(-1 - row.id, None, "identify", rate_limit=REQUESTS_A_MINUTE))

    def welcome(self, token: str) -> Welcome:
        with self.services.database.read() as connection:
            row, gallery = _open(connection, token)
        text = gallery.consent_text or DEFAULT_CONSENT
        return Welcome(name=row.name, consent_text=text, consent=digest_of(text))

    def check(self, token: str, image: bytes) -> Check:
        try:
            self._examine(token, image)
        except Invalid as refusal:
            return Check(flaw=Flaw(refusal.code, refusal.detail))
        return Check(flaw=None)

    def send(self, token: str, image: bytes, consent: str) -> None:
        portrait, liveness = self._examine(token, image)
        with self._using(token) as (connection, row, gallery):
            text = gallery.consent_text or DEFAULT_CONSENT
            if consent != digest_of(text):
                raise Conflict("consent_text_changed", "The consent text has changed. Read it again.")
            answer = {"status": "waiting", "answered_at": now(), "expires_at": now() + APPROVAL_TIME}
            answer |= {"consent_text": text, "liveness": liveness, "framing": portrait.framing}
            sealed = self.services.database.cipher.seal(portrait.jpeg)
            connection.execute(update(invitations).where(invitations.c.id == row.id).values(jpeg=sealed, **answer))
            log(connection, _INVITEE, "answered", gallery, row)

    def decline(self, token: str) -> None:
        with self._using(token) as (connection, row, gallery):
            finish(connection, invitations.c.id == row.id, "declined")
            log(connection, _INVITEE, "declined", gallery, row)

    @contextmanager
    def _using(self, token: str) -> Iterator[tuple[Connection, Row[Any], Gallery]]:
        """A transaction in which the link is still open, and no other request can use it."""
        with self.services.database.write() as connection:
            lock_gallery(connection, _open(connection, token)[1].name)
            yield connection, *_open(connection, token)

    def _examine(self, token: str, image: bytes) -> tuple[Portrait, LivenessResult]:
        """Raise `Invalid` unless enrolment would take the photo and, if the liveness network is there, it is live."""
        pipelines, checks = self.services.pipelines, list[Liveness]()

        def is_live(picture: Picture, face: Detection) -> bool:
            """Enrolment asks about its main face first. It finds one that is sideways too, which no door would."""
            is_upright = abs(face.degrees_to_upright) < MAX_TILT_DEGREES
            checks.append(pipelines.liveness().check(picture, face) if is_upright else Liveness("spoof"))
            return checks[-1].result == "live"

        with self.services.database.read() as connection:
            _, gallery = _open(connection, token)
        enrol, test = serving_pipeline(pipelines, gallery).enrol, None if pipelines.liveness_problem else is_live
        _, portrait = self.services.extractors.submit(enrol, image, is_live=test).result()
        liveness = checks[0] if test else Liveness("not_checkable")
        if liveness.result == "spoof":
            raise Invalid("not_live", "This looks like a print or a screen. Face the camera yourself, in even light.")
        if liveness.reason:
            raise Invalid(liveness.reason.code, liveness.reason.detail)
        return portrait, liveness.result


def _open(connection: Connection, token: str) -> tuple[Row[Any], Gallery]:
    row = connection.execute(with_people().where(invitations.c.digest == digest_of(token))).first()
    if row and row.status == "open":
        gallery = find_gallery(connection, row.gallery)
        if not has_left(find_subject(connection, gallery, row.subject)):
            return row, gallery
    raise NotFound("invitation_ended", "This link has been used, has expired or was withdrawn. Ask for a new one.")
