"""The key's gallery as the drop-in APIs see it: labelled photos, whose labels can be deleted and merged."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, NamedTuple

from sqlalchemy import ColumnElement, Connection, Text, cast, exists, func, or_, select, update

from app.api.guard import part
from app.errors import Conflict, NotFound
from app.services.activity import audit
from app.services.activity.event_types import SubjectUpdatedDetails
from app.services.common.callers import Caller
from app.services.container import Services
from app.services.people.enrolment_checks import MAX_PHOTOS_A_SUBJECT
from app.services.people.erasure import erase_photos, erase_subjects
from app.services.people.subjects import store_fields
from app.services.state.gallery import Gallery, advance, find_gallery
from app.services.state.restrictions import restrictions_of
from app.services.state.subject import SubjectRow, consent_time, find_subject, id_ignoring_case, lacks_consent
from app.services.state.templates import ever_had_face, refresh_templates
from app.storage.bulk import among
from app.storage.tables import events, photos, pictures, subjects, templates

_FILLED_BY_MERGING = ("name", "badge", "metadata", "consent", "groups")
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
_PHOTOS = select(photos.c.id, subjects.c.external_id).join(subjects).order_by(photos.c.id)


class LabelledPhoto(NamedTuple):
    id: int
    subject: str


class GalleryPhotos:
    def __init__(self, services: Services) -> None:
        self.database, self.erasure = services.database, services.erasure

    def labels(self, caller: Caller, *, in_use: bool = False) -> Sequence[str]:
        """The id of every subject that was not deleted. `in_use` leaves out all without a photo."""
        with self._reading(caller) as (connection, gallery):
            everyone = select(subjects.c.external_id).where(subjects.c.gallery_id == gallery.id).order_by(subjects.c.id)
            return connection.scalars(everyone.where(_HAS_PHOTO if in_use else ~_IS_DELETED)).all()

    def is_deleted(self, caller: Caller, subject: str) -> bool:
        """Whether only their record is left, as after `delete_labels`."""
        with self._reading(caller) as (connection, gallery):
            theirs = select(subjects.c.id).filter_by(gallery_id=gallery.id, external_id=subject)
            return connection.scalar(theirs.where(_HAS_DETAILS, ~_HAS_PHOTO)) is not None

    def slice(self, caller: Caller, subject: str | None, offset: int, limit: int) -> tuple[list[LabelledPhoto], int]:
        """Some of one person's photos, or of everyone's, and how many there are in all."""
        with self._reading(caller) as (connection, gallery):
            found = _PHOTOS.where(_named(connection, gallery, subject))
            total = connection.execute(select(func.count()).select_from(found.order_by(None).subquery())).scalar_one()
            return [LabelledPhoto(*row) for row in connection.execute(found.offset(offset).limit(limit))], total

    def get(self, caller: Caller, photo_id: int) -> LabelledPhoto:
        with self._reading(caller) as (connection, gallery):
            named = _PHOTOS.where(subjects.c.gallery_id == gallery.id, photos.c.id == photo_id)
            if row := connection.execute(named).first():
                return LabelledPhoto(*row)
        raise NotFound("image_not_found", "The gallery has no image with this id.")

    def erase_these(self, caller: Caller, photo_ids: Sequence[int]) -> list[LabelledPhoto]:
        """Erase photos by id. Returns those that existed."""
        named = among(photos.c.id, photo_ids)
        with self.erasure.erasing(caller, None) as (connection, gallery):
            going = connection.execute(_PHOTOS.where(subjects.c.gallery_id == gallery.id, named)).all()
            erase_photos(connection, self.database.cipher, caller, gallery, named)
        return [LabelledPhoto(*row) for row in going]

    def erase_all(self, caller: Caller, subject: str | None) -> int:
        """Erase one person's photos, or everyone's, and count them. The records stay."""
        with self.erasure.erasing(caller, None) as (connection, gallery):
            theirs = photos.c.subject_id.in_(select(subjects.c.id).where(_named(connection, gallery, subject)))
            return len(erase_photos(connection, self.database.cipher, caller, gallery, theirs))

    def delete_labels(self, caller: Caller, subject: str | None) -> int:
        """Erase one person, or everyone, and count them. Clients delete and add again to retrain, so details stay."""
        with self.erasure.erasing(caller, None) as (connection, gallery):
            named = _named(connection, gallery, subject)
            count: int = connection.execute(select(func.count()).where(named, ~_IS_DELETED)).scalar_one()
            kept = select(subjects.c.id).where(named, _HAS_DETAILS)
            erase_photos(connection, self.database.cipher, caller, gallery, photos.c.subject_id.in_(kept))
            gallery = find_gallery(connection, gallery.name)  # with its new revision and counts
            erase_subjects(connection, caller, gallery, named & ~_HAS_DETAILS, cipher=self.database.cipher)
            return count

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
            gained = {field: getattr(source, field) for field in _FILLED_BY_MERGING if not getattr(target, field)}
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

    @contextmanager
    def _reading(self, caller: Caller) -> Iterator[tuple[Connection, Gallery]]:
        with self.database.snapshot() as connection:
            yield connection, find_gallery(connection, caller.gallery_for(None))


Collection = Annotated[GalleryPhotos, part(GalleryPhotos)]


def _named(connection: Connection, gallery: Gallery, name: str | None) -> ColumnElement[bool]:
    """The subject with this name, in any case. With None, everyone."""
    everyone = subjects.c.gallery_id == gallery.id
    if name is None:
        return everyone
    return everyone & (subjects.c.external_id == id_ignoring_case(connection, gallery, name))


def _check_mergeable(source: SubjectRow, target: SubjectRow) -> None:
    if source.id == target.id:
        raise Conflict("same_subject", "A subject cannot be merged into itself.")
    if source.is_synced:
        raise Conflict(
            "merge_lifts_restriction",
            f"A roster or directory lists {source.external_id}, and could no longer bar them. "
            "Merge the other way, or delete one of the two where it is listed.",
        )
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
