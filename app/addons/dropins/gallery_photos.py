"""The key's gallery as one collection of labelled photos, which is how the drop-in APIs see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from sqlalchemy import Connection, Select, Text, cast, exists, func, or_, select, true, update

from app.api.guard import part
from app.errors import Conflict, NotFound
from app.services.activity import audit
from app.services.activity.event_types import SubjectUpdatedDetails
from app.services.common.callers import Caller
from app.services.container import Services
from app.services.people.enrolment_checks import MAX_PHOTOS_A_SUBJECT
from app.services.people.erasure import Erasure, erase_subjects
from app.services.people.subjects import store_fields
from app.services.state.gallery import Gallery, advance, find_gallery
from app.services.state.restrictions import restrictions_of
from app.services.state.subject import SubjectRow, consent_time, find_subject, id_ignoring_case, lacks_consent
from app.services.state.templates import ever_had_face, refresh_templates
from app.storage.database import Database
from app.storage.tables import events, photos, pictures, subjects, templates

_OPTIONAL_FIELDS = (
    "name",
    "badge",
    "valid_from",
    "valid_until",
    "erase_after",
    "consent",
    "consent_withdrawn_at",
    "synced",
)
# A record that holds more than its id. These APIs cannot set the rest, so their clients could not put it back.
_HAS_DETAILS = or_(
    ~subjects.c.active,
    subjects.c.from_roster,
    cast(subjects.c.groups, Text) != "[]",
    cast(subjects.c.metadata, Text) != "{}",
    *(subjects.c[name].is_not(None) for name in _OPTIONAL_FIELDS),
)
_HAS_PHOTO = exists().where(photos.c.subject_id == subjects.c.id).correlate(subjects)
_IS_DELETED = _HAS_DETAILS & ~_HAS_PHOTO & exists().where(templates.c.subject_id == subjects.c.id)  # it had a face


class LabelledPhoto(NamedTuple):
    id: int
    subject: str


class GalleryPhotos:
    def __init__(self, services: Services) -> None:
        self.database, self.erasure = services.database, services.erasure

    def labels(self, caller: Caller, *, in_use: bool = False) -> Sequence[str]:
        """The id of every subject that was not deleted. `in_use` leaves out all without a photo."""
        with self.database.read() as connection:
            gallery = find_gallery(connection, caller.gallery_for(None))
            everyone = select(subjects.c.external_id).where(subjects.c.gallery_id == gallery.id).order_by(subjects.c.id)
            return connection.scalars(everyone.where(_HAS_PHOTO if in_use else ~_IS_DELETED)).all()

    def is_deleted(self, caller: Caller, subject: str) -> bool:
        """Whether only their record is left, as after `delete_labels`."""
        with self.database.read() as connection:
            gallery = find_gallery(connection, caller.gallery_for(None))
            theirs = select(subjects.c.id).filter_by(gallery_id=gallery.id, external_id=subject)
            return connection.scalar(theirs.where(_HAS_DETAILS, ~_HAS_PHOTO)) is not None

    def slice(self, caller: Caller, subject: str | None, offset: int, limit: int) -> tuple[list[LabelledPhoto], int]:
        """Some of one person's photos, or of everyone's, and how many there are in all."""
        with self.database.snapshot() as connection:
            found = _labelled(gallery := find_gallery(connection, caller.gallery_for(None)))
            if subject is not None:
                found = found.where(subjects.c.external_id == id_ignoring_case(connection, gallery, subject))
            total = connection.execute(select(func.count()).select_from(found.subquery())).scalar_one()
            rows = connection.execute(found.order_by(photos.c.id).offset(offset).limit(limit))
            return [LabelledPhoto(*row) for row in rows], total

    def get(self, caller: Caller, photo_id: int) -> LabelledPhoto:
        with self.database.read() as connection:
            gallery = find_gallery(connection, caller.gallery_for(None))
            if row := connection.execute(_labelled(gallery).where(photos.c.id == photo_id)).first():
                return LabelledPhoto(*row)
        raise NotFound("image_not_found", "The gallery has no image with this id.")

    def erase_these(self, caller: Caller, photo_ids: Sequence[int]) -> list[LabelledPhoto]:
        """Erase photos by id. Returns those that existed."""
        named = photos.c.id.in_(photo_ids)
        with self.erasure.erasing(caller, None) as (connection, gallery):
            going = connection.execute(_labelled(gallery).where(named).order_by(photos.c.id)).all()
            self.erasure.erase_photos(connection, caller, gallery, named)
        return [LabelledPhoto(*row) for row in going]

    def erase_all(self, caller: Caller, subject: str | None) -> int:
        """Erase one person's photos, or everyone's, and count them. The records stay."""
        with self.erasure.erasing(caller, None) as (connection, gallery):
            subject = subject and id_ignoring_case(connection, gallery, subject)
            named = select(subjects.c.id).where(subjects.c.gallery_id == gallery.id, subjects.c.external_id == subject)
            which = true() if subject is None else photos.c.subject_id.in_(named)
            return len(self.erasure.erase_photos(connection, caller, gallery, which))

    def delete_labels(self, caller: Caller, subject: str | None) -> int:
        """Erase one person, or everyone, and count them. Clients delete and add again to retrain, so details stay."""
        with self.erasure.erasing(caller, None) as (connection, gallery):
            named = (subjects.c.gallery_id == gallery.id) & (
                true() if subject is None else subjects.c.external_id == subject
            )
            count: int = connection.execute(select(func.count()).where(named, ~_IS_DELETED)).scalar_one()
            kept = select(subjects.c.id).where(named, _HAS_DETAILS)
            self.erasure.erase_photos(connection, caller, gallery, photos.c.subject_id.in_(kept))
            gallery = find_gallery(connection, gallery.name)  # with its new revision and counts
            erase_subjects(connection, caller, gallery, named & ~_HAS_DETAILS, cipher=self.database.cipher)
            return count


Collection = Annotated[GalleryPhotos, part(GalleryPhotos)]


def _labelled(gallery: Gallery) -> Select[*tuple[Any, ...]]:
    return select(photos.c.id, subjects.c.external_id).join(subjects).where(subjects.c.gallery_id == gallery.id)


_FILLED_IF_EMPTY = ("name", "badge", "metadata", "consent", "groups")


@dataclass(frozen=True)
class Merging:
    database: Database
    erasure: Erasure

    def merge(self, caller: Caller, source_id: str, target_id: str) -> None:
        """Move the source's photos and events to the target. Erase the source, and the models trained on it."""
        with self.erasure.erasing(caller, None) as (connection, gallery):
            source, target = (find_subject(connection, gallery, each) for each in (source_id, target_id))
            _check_mergeable(source, target)
            oldest = connection.scalar(select(func.min(photos.c.revision)).where(photos.c.subject_id == source.id))
            moved = _move_photos(connection, source.id, target.id)
            connection.execute(update(events).where(events.c.subject_id == source.id).values(subject_id=target.id))
            connection.execute(update(pictures).filter_by(subject_id=source.id).values(subject_id=target.id))
            if ever_had_face(connection, source.id):
                gallery = advance(connection, gallery)
                refresh_templates(connection, self.database.cipher, gallery, target.id)
            erase_subjects(connection, caller, gallery, subjects.c.id == source.id, oldest=oldest)

            # Only now, because a badge number is unique.
            gained = {field: getattr(source, field) for field in _FILLED_IF_EMPTY if not getattr(target, field)}
            if gained := {field: value for field, value in gained.items() if value}:
                store_fields(connection, target, gained)
            details = SubjectUpdatedDetails(fields=sorted(gained), active=target.active, merged_photos=moved)
            audit.record(
                connection,
                caller,
                "subject.updated",
                gallery,
                subject_id=target.id,
                details=details,
                before={field: getattr(target, field) for field in gained},
                after=gained,
            )


def _check_mergeable(source: SubjectRow, target: SubjectRow) -> None:
    if source.id == target.id:
        raise Conflict("same_subject", "A subject cannot be merged into itself.")
    lifted = [field for field, value in restrictions_of(source).items() if getattr(target, field) != value]
    if source.groups and not set(target.groups) <= set(source.groups):
        lifted.append("groups")
    consents = {(lacks_consent(each), consent_time(each)) for each in (source, target)}
    if len(consents) > 1 and (lacks_consent(source) or lacks_consent(target)):
        lifted.append("consent")
    if lifted:
        raise Conflict(
            "merge_lifts_restriction",
            f"The two subjects differ in {' and '.join(lifted)}, so merging could let in someone who is barred. "
            "Make them agree first.",
        )


def _move_photos(connection: Connection, source_id: int, target_id: int) -> int:
    """A photo that both have stays behind, to be erased with the source."""
    held = connection.scalars(select(photos.c.digest).where(photos.c.subject_id == target_id)).all()
    new = update(photos).where(photos.c.subject_id == source_id, photos.c.digest.not_in(held))
    moved = connection.execute(new.values(subject_id=target_id)).rowcount
    if len(held) + moved > MAX_PHOTOS_A_SUBJECT:
        raise Conflict("too_many_photos", f"A subject keeps at most {MAX_PHOTOS_A_SUBJECT} photos. Delete some.")
    return moved
