"""Deleting people, photos, learnt faces and galleries, with every template and model made from them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    Table,
    delete,
    exists,
    func,
    insert,
    literal,
    select,
    true,
    union,
    update,
)

from app.errors import FacegateError, NotFound
from app.services.activity import audit
from app.services.activity.event_types import CountDetails, ErasedDetails, ForgottenDetails
from app.services.activity.webhooks import orphan_webhooks
from app.services.common.callers import SERVICE, Caller
from app.services.models.registry import erase_models
from app.services.people.subjects import find_current
from app.services.search.cache import Cache
from app.services.state.gallery import (
    Gallery,
    advance,
    advance_learning,
    ensure_default_gallery,
    gallery_tag,
    lock_gallery,
    settings_of,
)
from app.services.state.hooks import Hooks
from app.services.state.subject import find_subject
from app.services.state.templates import refresh_templates
from app.storage import ledger, scrubbing
from app.storage.bulk import among
from app.storage.cipher import Cipher
from app.storage.database import Database
from app.storage.tables import erasures, galleries, learned_faces, photos, pictures, replies, subjects

LEARNED_AT_ONCE = 500

_FOR_LEDGER = select(subjects.c.id, subjects.c.created_at, subjects.c.external_id)


@dataclass(frozen=True)
class Erasure:
    database: Database
    cache: Cache
    hooks: Sequence[Hooks] = ()

    def erase_subject(self, caller: Caller, gallery_name: str | None, external_id: str) -> None:
        with self.erasing(caller, gallery_name) as (connection, gallery):
            named = subjects.c.id == find_current(connection, caller, gallery, external_id).id
            erase_subjects(connection, caller, gallery, named, cipher=self.database.cipher)

    def erase_photo(self, caller: Caller, gallery_name: str | None, external_id: str, photo_id: int) -> None:
        with self.erasing(caller, gallery_name) as (connection, gallery):
            theirs = photos.c.subject_id == find_subject(connection, gallery, external_id).id
            if not erase_photos(connection, self.database.cipher, caller, gallery, theirs & (photos.c.id == photo_id)):
                raise image_not_found(photo_id)

    def forget_learned(self, caller: Caller, gallery_name: str | None, external_id: str | None = None) -> None:
        """Erase one person's learnt faces or, without `external_id`, everyone's."""
        with self.erasing(caller, gallery_name) as (connection, gallery):
            subject_id = None if external_id is None else find_subject(connection, gallery, external_id).id
            which = true() if subject_id is None else learned_faces.c.subject_id == subject_id
            if count := erase_learned(connection, self.database.cipher, gallery, which):
                details = ForgottenDetails(faces=count)
                audit.record(connection, caller, "face.forgotten", gallery, subject_id=subject_id, details=details)

    def erase_gallery(self, caller: Caller, name: str) -> None:
        """Its keys and webhooks go with it. `default` comes back, empty."""
        caller.require_every_gallery()
        with self.erasing(caller, name) as (connection, gallery):
            caller.require_current(gallery_tag(connection, gallery))
            for each in self.hooks:
                each.before_deleting(connection, gallery)
            erase_whole_gallery(connection, self.database.cipher, caller, gallery)

    def purge(self, moment: datetime) -> None:
        """Erase what is due by `moment`. Each step takes a lock only where it has found something."""
        self._purge_people(moment)
        self._purge_leavers_faces(moment)
        self._purge_learned(moment)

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

    def _purge_people(self, moment: datetime) -> None:
        with self.database.read() as connection:
            names = galleries_with(connection, subjects, due := subjects.c.erase_after <= moment)
        for name in names:
            with suppress(NotFound), self.erasing(SERVICE, name) as (connection, gallery):
                erase_subjects(connection, SERVICE, gallery, due, cipher=self.database.cipher)

    def _purge_leavers_faces(self, moment: datetime) -> None:
        with self.database.read() as connection:
            limited = connection.execute(select(galleries).where(galleries.c.erase_faces_after_days.is_not(None))).all()
            names = [each.name for each in limited if connection.scalar(_leavers(each, moment).limit(1))]
        for name in names:
            with suppress(NotFound), self.erasing(SERVICE, name) as (connection, gallery):
                if gallery.erase_faces_after_days is not None:
                    leavers = connection.scalars(_leavers(gallery, moment)).all()
                    connection.execute(delete(pictures).where(among(pictures.c.subject_id, leavers)))
                    scrubbing.note_erasure(connection)
                    theirs = among(photos.c.subject_id, leavers)
                    erase_photos(connection, self.database.cipher, SERVICE, gallery, theirs)

    def _purge_learned(self, moment: datetime) -> None:
        """One batch of the faces that have expired, or whose person has withdrawn consent."""
        withdrawal = select(subjects.c.consent_withdrawn_at).filter_by(id=learned_faces.c.subject_id).scalar_subquery()
        expired = select(learned_faces.c.id).where(learned_faces.c.expires_at <= moment)
        due = union(expired, select(learned_faces.c.id).where(withdrawal.is_not(None)))  # each reads only an index
        with self.database.read() as connection:
            batch = among(learned_faces.c.id, connection.scalars(due.limit(LEARNED_AT_ONCE)))
            names = galleries_with(connection, learned_faces.join(subjects), batch)
        for name in names:
            with suppress(NotFound), self.erasing(SERVICE, name) as (connection, gallery):
                erase_learned(connection, self.database.cipher, gallery, batch)


def galleries_with(connection: Connection, rows: FromClause, which: ColumnElement[bool]) -> Sequence[str]:
    """The names of the galleries in which any of `rows` match. `rows` is `subjects`, or a join with it."""
    holding = galleries.c.id.in_(select(subjects.c.gallery_id).select_from(rows).where(which))
    return connection.scalars(select(galleries.c.name).where(holding)).all()


def erase_subjects(
    connection: Connection,
    caller: Caller,
    gallery: Gallery,
    which: ColumnElement[bool],
    oldest: int | None = None,
    *,
    cipher: Cipher | None = None,
) -> int:
    """Erase the subjects of a locked gallery that match `which`, and count them.

    `oldest` is their first photo's revision, if it was moved away. With `cipher`, the ledger will know their ids.
    """
    which &= subjects.c.gallery_id == gallery.id
    going = select(subjects.c.id).where(which)
    rows = connection.execute(_FOR_LEDGER.where(which)).all()
    if not (people := len(rows)):
        return 0
    if cipher:
        ledger.note_erased_people(connection, cipher, gallery.name, rows)
    else:
        ledger.note(connection, "subject.erased", rows)
    their_photos = select(func.count(), func.min(photos.c.revision)).where(photos.c.subject_id.in_(going))
    photo_count, first_revision = connection.execute(their_photos).one()
    gallery = advance(connection, gallery, subjects=-people, photos=-photo_count)
    oldest = oldest or first_revision or gallery.revision

    notices = select(subjects.c.id, subjects.c.gallery_id, literal(gallery.revision), literal(oldest)).where(which)
    connection.execute(
        insert(erasures).from_select(["subject_id", "gallery_id", "revision", "oldest_revision"], notices)
    )
    ledger.forget_states(connection, which)
    connection.execute(delete(subjects).where(which))
    _forget_replies(connection, gallery)
    erase_models(connection, gallery, oldest)
    scrubbing.note_erasure(connection)
    audit.record(
        connection, caller, "subject.erased", gallery, details=ErasedDetails(subjects=people, photos=photo_count)
    )
    return people


def erase_photos(
    connection: Connection, cipher: Cipher, caller: Caller, gallery: Gallery, which: ColumnElement[bool]
) -> Sequence[int]:
    """Erase the photos of a locked gallery that match `which`, and return their ids."""
    going = delete(photos).where(which, _in_gallery(photos, gallery))
    gone = connection.execute(going.returning(*photos.c["id", "subject_id", "revision", "created_at", "digest"])).all()
    if not gone:
        return []
    gallery = advance(connection, gallery, photos=-len(gone))
    oldest = min(photo.revision for photo in gone)
    connection.execute(
        insert(erasures).values(gallery_id=gallery.id, revision=gallery.revision, oldest_revision=oldest)
    )
    ledger.note_erased_photos(connection, cipher, gone)
    owners = sorted({photo.subject_id for photo in gone})
    _forget_replies(connection, gallery, owners)
    for subject_id in owners:
        refresh_templates(connection, cipher, gallery, subject_id)
    erase_models(connection, gallery, oldest)
    scrubbing.note_erasure(connection)
    for subject_id in owners:
        audit.record(connection, caller, "photo.erased", gallery, subject_id=subject_id)
    return [photo.id for photo in gone]


def erase_learned(connection: Connection, cipher: Cipher, gallery: Gallery, which: ColumnElement[bool]) -> int:
    """Erase the learnt faces of a locked gallery that match `which`, and count them."""
    going = delete(learned_faces).where(which, _in_gallery(learned_faces, gallery))
    if owners := connection.scalars(going.returning(learned_faces.c.subject_id)).all():
        gallery = advance_learning(connection, gallery)
        for subject_id in sorted(set(owners)):
            refresh_templates(connection, cipher, gallery, subject_id)
        scrubbing.note_erasure(connection)
    return len(owners)


def erase_whole_gallery(connection: Connection, cipher: Cipher, caller: Caller, gallery: Gallery) -> None:
    """Delete a locked gallery. Its webhooks stay until they have sent `gallery.deleted`."""
    everyone = connection.execute(_FOR_LEDGER.where(subjects.c.gallery_id == gallery.id)).all()
    ledger.note_erased_people(connection, cipher, gallery.name, everyone)
    ledger.forget_states(connection, subjects.c.gallery_id == gallery.id)
    ledger.note(connection, "gallery.erased", [gallery])
    details, before = CountDetails(subjects=gallery.subject_count), settings_of(connection, gallery)
    audit.record(connection, caller, "gallery.deleted", gallery, details=details, before=before)
    orphan_webhooks(connection, gallery)
    connection.execute(delete(galleries).where(galleries.c.id == gallery.id))
    ensure_default_gallery(connection)
    _forget_replies(connection, gallery)
    scrubbing.note_erasure(connection)


def image_not_found(row_id: int, kind: str = "image") -> NotFound:
    return NotFound("image_not_found", f"This subject has no {kind} {row_id}.")


def _in_gallery(faces: Table, gallery: Gallery) -> ColumnElement[bool]:
    return exists().where(subjects.c.id == faces.c.subject_id, subjects.c.gallery_id == gallery.id)


def _leavers(gallery: Any, moment: datetime) -> Select[int]:
    """The ids of those who still have a face on file, `erase_faces_after_days` after they were suspended or expired."""
    before = moment - timedelta(gallery.erase_faces_after_days)
    has_left = (subjects.c.suspended_at <= before) | (subjects.c.valid_until <= before)
    has_photo, has_picture = (exists().where(each.c.subject_id == subjects.c.id) for each in (photos, pictures))
    return select(subjects.c.id).where(subjects.c.gallery_id == gallery.id, has_left, has_photo | has_picture)


def _forget_replies(connection: Connection, gallery: Gallery, about: Sequence[int] = ()) -> None:
    """Clear the remembered answers that may name the people `about`, or people whose rows were just deleted."""
    in_gallery = replies.c.gallery_id.is_(None) | (replies.c.gallery_id == gallery.id)
    theirs = replies.c.subject_id.is_(None) | among(replies.c.subject_id, about)
    naming = update(replies).where(replies.c.names_people, replies.c.body.is_not(None), in_gallery, theirs)
    connection.execute(naming.values(body=None))
