"""Deleting people, photos and galleries, with every template and model made from them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, delete, func, insert, literal, select, true

from app.errors import FacegateError, NotFound
from app.services.activity import audit
from app.services.activity.event_types import CountDetails
from app.services.common.callers import SERVICE, Caller
from app.services.models.registry import erase_models
from app.services.search.cache import Cache
from app.services.state.gallery import Gallery, advance, ensure_default_gallery, lock_gallery
from app.services.state.subject import find_subject
from app.services.state.templates import refresh_templates
from app.storage import scrubbing
from app.storage.database import Database
from app.storage.tables import erasures, galleries, now, photos, subjects


@dataclass(frozen=True)
class Erasure:
    database: Database
    cache: Cache

    def erase_subject(self, caller: Caller, gallery_name: str | None, external_id: str) -> None:
        with self.erasing(caller, gallery_name) as (connection, gallery):
            erase_subjects(
                connection, caller, gallery, subjects.c.id == find_subject(connection, gallery, external_id).id
            )

    def erase_everyone(self, caller: Caller, gallery_name: str | None) -> int:
        with self.erasing(caller, gallery_name) as (connection, gallery):
            return erase_subjects(connection, caller, gallery, true())

    def erase_photo(self, caller: Caller, gallery_name: str | None, external_id: str, photo_id: int) -> None:
        with self.erasing(caller, gallery_name) as (connection, gallery):
            theirs = photos.c.subject_id == find_subject(connection, gallery, external_id).id
            if not self.erase_photos(connection, caller, gallery, theirs & (photos.c.id == photo_id)):
                raise photo_not_found(photo_id)

    def erase_gallery(self, caller: Caller, name: str) -> None:
        """Its keys and webhooks go with it. `default` comes back, empty."""
        caller.require_every_gallery()
        with self.erasing(caller, name) as (connection, gallery):
            connection.execute(delete(galleries).where(galleries.c.id == gallery.id))
            ensure_default_gallery(connection)
            scrubbing.note_erasure(connection)
            audit.record(
                connection, caller, "gallery.deleted", gallery, details=CountDetails(subjects=gallery.subject_count)
            )

    def purge(self) -> None:
        """Erase everyone whose `erase_after` has passed."""
        due = subjects.c.erase_after <= now()
        with self.database.read() as connection:
            of_due = galleries.c.id.in_(select(subjects.c.gallery_id).where(due))
            names = connection.scalars(select(galleries.c.name).where(of_due)).all()
        for name in names:
            with suppress(NotFound), self.erasing(SERVICE, name) as (connection, gallery):
                erase_subjects(connection, SERVICE, gallery, due)

    def erase_photos(
        self, connection: Connection, caller: Caller, gallery: Gallery, which: ColumnElement[bool]
    ) -> Sequence[int]:
        """Erase the photos that match `which`, and return their ids. Call it inside `erasing`."""
        in_gallery = select(subjects.c.id).where(
            subjects.c.id == photos.c.subject_id, subjects.c.gallery_id == gallery.id
        )
        going = delete(photos).where(which, in_gallery.exists())
        gone = connection.execute(going.returning(photos.c.id, photos.c.subject_id, photos.c.revision)).all()
        if not gone:
            return []
        gallery = advance(connection, gallery, photos=-len(gone))
        oldest = min(photo.revision for photo in gone)
        connection.execute(
            insert(erasures).values(gallery_id=gallery.id, revision=gallery.revision, oldest_revision=oldest)
        )
        owners = sorted({photo.subject_id for photo in gone})
        for subject_id in owners:
            refresh_templates(connection, self.database.cipher, gallery, subject_id)
        erase_models(connection, gallery, oldest)
        scrubbing.note_erasure(connection)
        for subject_id in owners:
            audit.record(connection, caller, "photo.erased", gallery, subject_id=subject_id)
        return [photo.id for photo in gone]

    @contextmanager
    def erasing(self, caller: Caller, gallery_name: str | None) -> Iterator[tuple[Connection, Gallery]]:
        """A transaction with the gallery locked. Afterwards SQLite's log and this process's cache are cleared."""
        name = caller.gallery_for(gallery_name)
        with self.database.write() as connection:
            yield connection, lock_gallery(connection, name)
        with suppress(FacegateError):  # the erasure stands, and housekeeping does these again
            scrubbing.empty_log(self.database)
            with self.database.read() as connection:
                self.cache.view(connection, name)


def erase_subjects(
    connection: Connection, caller: Caller, gallery: Gallery, which: ColumnElement[bool], oldest: int | None = None
) -> int:
    """Erase the subjects that match `which`. `oldest` is their first photo's revision, if it was moved away."""
    which &= subjects.c.gallery_id == gallery.id
    going = select(subjects.c.id).where(which)
    people = connection.execute(select(func.count()).select_from(subjects).where(which)).scalar_one()
    if not people:
        return 0
    their_photos = select(func.count(), func.min(photos.c.revision)).where(photos.c.subject_id.in_(going))
    photo_count, first_revision = connection.execute(their_photos).one()
    gallery = advance(connection, gallery, subjects=-people, photos=-photo_count)
    oldest = oldest or first_revision or gallery.revision

    notices = select(subjects.c.id, subjects.c.gallery_id, literal(gallery.revision), literal(oldest)).where(which)
    connection.execute(
        insert(erasures).from_select(["subject_id", "gallery_id", "revision", "oldest_revision"], notices)
    )
    connection.execute(delete(subjects).where(which))
    erase_models(connection, gallery, oldest)
    scrubbing.note_erasure(connection)
    audit.record(
        connection, caller, "subject.erased", gallery, details=CountDetails(subjects=people, photos=photo_count)
    )
    return people


def photo_not_found(photo_id: int) -> NotFound:
    return NotFound("image_not_found", f"This subject has no image {photo_id}.")
