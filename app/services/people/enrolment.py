"""Adding photos to a person."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, insert, select

from app.clock import now
from app.errors import Conflict, FacegateError, Invalid, TooLarge
from app.services.activity import audit
from app.services.activity.event_types import EnrolledDetails, RefusalDetails
from app.services.common.callers import Caller
from app.services.people.enrolment_checks import Vetting
from app.services.people.enrolment_records import Enrolled, EnrolOptions, PhotoResult
from app.services.people.subjects import Consent, NewSubject, insert_subject
from app.services.search.cache import Cache
from app.services.state.gallery import Gallery, advance, find_gallery, lock_gallery, set_gallery
from app.services.state.networks import serving_pipeline
from app.services.state.restrictions import earlier
from app.services.state.subject import SubjectRow, lacks_consent, subject_not_found, subject_or_none
from app.services.state.templates import ever_had_face, refresh_templates, store_extraction
from app.storage import ledger
from app.storage.database import Database
from app.storage.tables import photos, subjects
from app.vision.extraction import Pipeline
from app.vision.face import Face
from app.vision.imaging.picture import Portrait
from app.vision.networks.pipelines import Pipelines

MAX_PHOTOS_A_REQUEST = 32

Extracted = tuple[Face, Portrait] | FacegateError


@dataclass(frozen=True)
class Candidate:
    """A usable photo that is not stored yet."""

    face: Face
    portrait: Portrait
    digest: str
    pipeline: str


@dataclass(frozen=True)
class Enrolment:
    database: Database
    cache: Cache
    pipelines: Pipelines
    in_turn: Callable[[Callable[[], Extracted]], Extracted]  # runs one photo's extraction

    def enrol(self, caller: Caller, images: Sequence[bytes], options: EnrolOptions) -> Enrolled:
        """Store the usable `images` for one subject. If none is usable, the first one's refusal is raised."""
        if options.force or options.confirm:
            caller.require("admin", "`force`" if options.force else "`confirm`")
        if options.subject is None:
            raise Invalid("invalid_request", "Say whose photo this is, as in /v1/enroll?subject=e-1042.")
        if len(images) > MAX_PHOTOS_A_REQUEST:
            raise TooLarge("too_many_photos", f"Send at most {MAX_PHOTOS_A_REQUEST} photos in one request.")
        name = caller.gallery_for(options.gallery)
        digests = [hashlib.sha256(image).hexdigest() for image in images]

        # Faces are extracted outside the lock. If the pipeline or the photos change meanwhile, start again.
        for _ in range(3):
            awaits_weights = self.pipelines.awaiting_weights
            with self.database.read() as connection:
                gallery = find_gallery(connection, name)
                stored = _stored_photos(connection, _enrollable(connection, caller, gallery, options.subject, options))
            pipeline = serving_pipeline(self.pipelines, gallery)
            new = {digest: image for digest, image in zip(digests, images, strict=True) if digest not in stored}
            extracted = {digest: self._extract(pipeline, image, options) for digest, image in new.items()}
            with self.database.write() as connection:
                change = _Change(self, connection, caller, name, options.subject, options)
                gallery = change.view.gallery
                if change.view.pipeline == pipeline.name and set(digests) <= change.stored.keys() | new.keys():
                    outcome = change.apply(digests, extracted)
                    if awaits_weights and gallery.pipeline is None and isinstance(outcome, Enrolled):
                        set_gallery(connection, gallery, awaits_weights=True)
                    break
        else:
            raise _gallery_changing()
        if isinstance(outcome, FacegateError):
            raise outcome  # only now, so that its entry in the audit log is committed
        return outcome

    def finding(self, caller: Caller, gallery_name: str, external_id: str, photo: Candidate) -> FacegateError | None:
        """Why the photo would be refused now, when compared with the faces enrolled."""
        with self.database.read() as connection:
            if (view := self.cache.view(connection, gallery_name)).pipeline != photo.pipeline:
                raise _gallery_changing()
            person = subject_or_none(connection, view.gallery, external_id)
            photo_count = len(_stored_photos(connection, person))
            return Vetting(connection, self.database.cipher, caller, view, person, photo_count).admit(photo.face)

    def recall(self, gallery_name: str, portrait: Portrait, digest: str) -> Candidate:
        """A candidate from its portrait, on the pipeline that the gallery has now."""
        with self.database.read() as connection:
            pipeline = serving_pipeline(self.pipelines, find_gallery(connection, gallery_name))
        if (face := pipeline.reextract(portrait)) is None:
            raise Invalid("no_face", "The gallery's pipeline finds no face in this photo. Ask for a new one.")
        return Candidate(face, portrait, digest, pipeline.name)

    def store(
        self,
        connection: Connection,
        caller: Caller,
        gallery_name: str,
        external_id: str,
        photo: Candidate,
        *,
        force: bool = False,
    ) -> Enrolled:
        """Add a candidate to an existing subject, in the caller's transaction. A refusal is raised."""
        change = _Change(self, connection, caller, gallery_name, external_id, EnrolOptions(create=False, force=force))
        if change.view.pipeline != photo.pipeline:
            raise _gallery_changing()
        outcome = change.apply([photo.digest], {photo.digest: (photo.face, photo.portrait)})
        if isinstance(outcome, FacegateError):
            raise outcome
        return outcome

    def _extract(self, pipeline: Pipeline, image: bytes, options: EnrolOptions) -> Extracted:
        def extract() -> Extracted:
            try:
                is_live = self.pipelines.live_test()
                return pipeline.enrol(
                    image, cropped=options.cropped, rotate=options.rotate, force=options.force, is_live=is_live
                )
            except (Invalid, TooLarge) as refusal:
                return type(refusal)(refusal.code, refusal.detail)  # a copy, since the traceback holds the image

        return self.in_turn(extract)


class _Change:
    """One request's writes. Making it locks the gallery, and raises if the request may add no photo."""

    def __init__(
        self, owner: Enrolment, connection: Connection, caller: Caller, name: str, subject: str, options: EnrolOptions
    ) -> None:
        self.connection, self.cipher, self.caller = connection, owner.database.cipher, caller
        self.external_id, self.options = subject, options
        self.view = owner.cache.view(connection, lock_gallery(connection, name).name)
        self.person = _enrollable(connection, caller, self.view.gallery, subject, options)
        self.stored = _stored_photos(connection, self.person)

    def apply(self, digests: list[str], extracted: dict[str, Extracted]) -> Enrolled | FacegateError:
        gallery, subject_id = self.view.gallery, self.person.id if self.person else None
        vetting = Vetting(self.connection, self.cipher, self.caller, self.view, self.person, len(self.stored))
        vetting.forced, vetting.confirmed = self.options.force, self.options.confirm
        new = {digest: outcome for digest, outcome in extracted.items() if digest not in self.stored}
        if subject_id and self.options.skip_deleted:
            deleted = Invalid("photo_deleted", "This photo was deleted from this person, so it is not added again.")
            new |= dict.fromkeys(ledger.erased_photos(self.connection, self.cipher, subject_id, new), deleted)
        refused = {digest: outcome for digest, outcome in new.items() if isinstance(outcome, FacegateError)}
        usable = {digest: outcome for digest, outcome in new.items() if not isinstance(outcome, FacegateError)}
        refused |= vetting.admit_all({digest: face for digest, (face, _) in usable.items()})
        accepted = {digest: outcome for digest, outcome in usable.items() if digest not in refused}
        for digest in usable.keys() - accepted.keys():  # refused for whose face it shows, which may be an attack
            details = RefusalDetails(code=refused[digest].code)
            audit.record(self.connection, self.caller, "photo.refused", gallery, subject_id=subject_id, details=details)
        if accepted:
            self._store(subject_id, accepted)

        results = []
        for digest in digests:
            if refusal := refused.get(digest):
                holder = refusal.extra.get("holder")
                results.append(PhotoResult(status="refused", code=refusal.code, detail=refusal.detail, holder=holder))
            elif first_copy := accepted.pop(digest, None):
                results.append(PhotoResult(status="stored", image_id=self.stored[digest], box=first_copy[0].box))
            else:
                results.append(PhotoResult(status="already_stored", image_id=self.stored[digest]))
        if all(digest in refused for digest in digests):
            first = refused[digests[0]]
            return type(first)(first.code, first.detail, photos=[result.model_dump() for result in results])
        return Enrolled(subject=self.external_id, gallery=gallery.name, created=not self.person, photos=results)

    def _store(self, subject_id: int | None, accepted: dict[str, tuple[Face, Portrait]]) -> None:
        connection, cipher, pipeline = self.connection, self.cipher, self.view.pipeline
        gallery = advance(connection, self.view.gallery, subjects=int(subject_id is None), photos=len(accepted))
        if gallery.pipeline is None:
            gallery = set_gallery(connection, gallery, pipeline=pipeline)
        if subject_id is None and (record := self.options.record()):
            subject_id = insert_subject(connection, self.caller, gallery, NewSubject(id=self.external_id, **record))
        elif subject_id is None:
            person = {"gallery_id": gallery.id, "external_id": self.external_id}
            subject_id = connection.execute(insert(subjects).returning(subjects.c.id), person).scalar_one()
        for digest, (face, portrait) in accepted.items():
            photo = {"subject_id": subject_id, "digest": digest, "revision": gallery.revision}
            photo |= {"framing": portrait.framing, "jpeg": cipher.seal(portrait.jpeg)}
            self.stored[digest] = connection.execute(insert(photos).returning(photos.c.id), photo).scalar_one()
            store_extraction(connection, cipher, self.stored[digest], pipeline, face)
        refresh_templates(connection, cipher, gallery, subject_id)
        details = EnrolledDetails(photos=len(accepted), forced=self.options.force or self.options.confirm)
        audit.record(connection, self.caller, "subject.enrolled", gallery, subject_id=subject_id, details=details)


def _enrollable(
    connection: Connection, caller: Caller, gallery: Gallery, external_id: str, options: EnrolOptions
) -> SubjectRow | None:
    """The subject's row, or None for a new one. Raises if the request may add no photo to it."""
    requirement = f"The gallery {gallery.name} requires consent."
    if (person := subject_or_none(connection, gallery, external_id)) is None:
        if not options.create:
            raise subject_not_found(gallery)
        caller.require_groups(options.groups or ())
        if gallery.require_consent and not (options.consent and options.consent.given_at <= now()):
            raise Conflict("consent_required", f"{requirement} Send `consent` with the photos, or on a record first.")
        return None
    if differing := [name for name, value in options.record().items() if not _agrees(value, getattr(person, name))]:
        raise Conflict(
            "subject_differs",
            f"This subject exists, with another {' and '.join(differing)}. "
            "Change the record with PATCH /v1/subjects/{id}, or send the photos alone.",
        )
    if not ever_had_face(connection, person.id):
        caller.require_groups(person.groups, "Giving a first face to a member of the group")
    if lacks_consent(person):
        why = "They withdrew consent." if person.consent_withdrawn_at else requirement
        raise Conflict("consent_required", f"{why} Record it with PATCH /v1/subjects/{{id}} first.")
    left_at = earlier(person.suspended_at, person.valid_until)
    if left_at and (days := gallery.erase_faces_after_days) is not None and left_at <= now() - timedelta(days):
        detail = "This gallery erases the faces of those who have left. Reinstate them or give them a new visit first."
        raise Invalid("subject_has_left", detail)
    return person


def _agrees(sent: object, stored: Any) -> bool:
    if isinstance(sent, Consent):
        return bool(stored) and sent.model_dump(mode="json", exclude_unset=True).items() <= stored.items()
    if isinstance(sent, list):
        return set(map(str.casefold, sent)) == set(map(str.casefold, stored))
    return bool(sent == stored)


def _stored_photos(connection: Connection, person: SubjectRow | None) -> dict[str, int]:
    """The ids of the subject's photos, by the digest of their upload."""
    theirs = connection.execute(select(photos.c.digest, photos.c.id).filter_by(subject_id=person.id)) if person else ()
    return {photo.digest: photo.id for photo in theirs}


def _gallery_changing() -> Conflict:
    return Conflict("gallery_changing", "The gallery kept changing during the enrolment. Try again.")
