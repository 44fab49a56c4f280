"""Faces learnt from visits: when one is added to a template, and showing, exporting and removing them."""

import logging
import threading
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, true, union

from app.clock import now
from app.errors import FacegateError, NotFound
from app.recognition.decision import Vectors, centred, template_of
from app.services.activity import audit
from app.services.activity.event_types import ForgottenDetails, ViewedDetails
from app.services.common.callers import SERVICE, Caller
from app.services.common.fields import Record
from app.services.common.paging import Page, Paging, page
from app.services.identify.deciding import Finding, Search
from app.services.search.cache import Cache, View
from app.services.state.gallery import Gallery, advance_learning, find_gallery, lock_gallery
from app.services.state.subject import entry_rows, find_subject, status_of
from app.services.state.templates import learned_rows, refresh_templates, vectors_of
from app.storage import scrubbing
from app.storage.bulk import among
from app.storage.cipher import Cipher
from app.storage.codec import pack_vector, unpack_vectors
from app.storage.database import Database
from app.storage.tables import events, galleries, learned_faces, photos, subjects

MAX_FACES = 5
LIFETIME = timedelta(days=180)
REPLACE_AFTER = timedelta(days=1)  # someone who has all five gets at most one new face in this time
NEAR_COPY = 0.9  # a face this similar to one that is kept adds nothing
CONFIDENT_SDS = 0.45  # the margin over the threshold, in standard deviations of strangers' scores: 0.05 on SFace
MAX_REFUSALS, REFUSALS_WITHIN = 3, timedelta(days=7)  # after this many, the badge may be in a stranger's hands
MAX_WAITING = 8  # visits; each holds its photo in memory

log = logging.getLogger(__name__)


class Learning:
    def __init__(self, database: Database, cache: Cache) -> None:
        self._database, self._cache = database, cache
        self._thread = ThreadPoolExecutor(1, "Learning")
        self._places = threading.Semaphore(MAX_WAITING)

    def consider(self, search: Search, finding: Finding) -> None:
        """Queue a match to be learnt from, and return at once. If many are waiting, it is dropped."""
        if _is_allowed(search.view.gallery, search) and self._places.acquire(blocking=False):
            self._thread.submit(self.learn, search, finding).add_done_callback(self._finished)

    def learn(self, search: Search, finding: Finding) -> None:
        """Learn the face of a match, unless a check refuses it."""
        subject_id, best, cipher = finding.verdict.subject_id, finding.evidence.best, self._database.cipher
        if subject_id is None or best is None or not _is_allowed(search.view.gallery, search):
            return
        with self._database.read() as connection:
            if not _has_room(learned_rows(connection, subject_id)) or not _is_live(search, finding):
                return
        face, portrait = search.pipeline.to_keep(best)

        with self._database.write() as connection:  # durable, since a cache must never see a revision twice
            view = self._cache.view(connection, lock_gallery(connection, search.view.gallery.name).name)
            if view.gallery.epoch != search.view.gallery.epoch or not _is_allowed(view.gallery, search):
                return
            enrolled = vectors_of(connection, cipher, subject_id).get(view.pipeline)
            rows = learned_rows(connection, subject_id)
            if enrolled is None or not _has_room(rows):
                return
            learnt = np.vstack([*(unpack_vectors(cipher, [row.vector]) for row in rows), face.vector])
            *known, probe = centred(np.vstack([enrolled, learnt]), view.index.prior)
            own = float(centred(template_of(enrolled), view.index.prior) @ probe)
            if (np.array(known) @ probe).max() >= NEAR_COPY or _is_near_another(view, subject_id, probe, own):
                return
            if not _is_surely_them(connection, search, finding, own):
                return

            if len(rows) >= MAX_FACES:
                spare = rows[_least_needed(centred(learnt, view.index.prior))]
                connection.execute(delete(learned_faces).where(learned_faces.c.id == spare.id))
            row = {
                "subject_id": subject_id,
                "pipeline": view.pipeline,
                "vouched_by": connection.scalars(select(photos.c.id).filter_by(subject_id=subject_id)).all(),
                "expires_at": now() + LIFETIME,
                "vector": pack_vector(cipher, face.vector),
                "jpeg": cipher.seal(portrait.jpeg),
            }
            connection.execute(insert(learned_faces), row)
            refresh_templates(connection, cipher, advance_learning(connection, view.gallery), subject_id)
            audit.record(connection, SERVICE, "face.learned", view.gallery, subject_id=subject_id)

    def _finished(self, work: Future[None]) -> None:
        self._places.release()
        if error := work.exception():
            log.warning("A visit could not be learnt from", exc_info=error)


def _is_allowed(gallery: Gallery, search: Search) -> bool:
    return gallery.learning == "confident" or (gallery.learning == "badge" and search.claimed is not None)


def _has_room(rows: Sequence[Any]) -> bool:
    return len(rows) < MAX_FACES or rows[-1].created_at <= now() - REPLACE_AFTER


def _is_live(search: Search, finding: Finding) -> bool:
    """Wherever liveness is checked, the visit must be live, and so must the one frame that would be kept."""
    visit = finding.evidence
    checked = [visit, search.weigh(visit.faces[:1])] if len(visit.faces) > 1 else [visit]
    return search.liveness == "off" or all(each.liveness and each.liveness.result == "live" for each in checked)


def _is_near_another(view: View, subject_id: int, probe: Vectors, own: float) -> bool:
    others = [each.similarity for each in view.index.nearest(probe, 2) if each.subject_id != subject_id]
    return bool(others) and others[0] >= min(view.threshold, own)


def _is_surely_them(connection: Connection, search: Search, finding: Finding, own: float) -> bool:
    """`own` is the similarity to the enrolled photos alone, so that a chain of visits cannot move a template away."""
    verdict, view = finding.verdict, search.view
    if [status_of(row) for row in entry_rows(connection, [verdict.subject_id or 0])] != ["active"]:
        return False
    refusals = select(func.count()).where(
        events.c.subject_id == verdict.subject_id,
        events.c.similarity < events.c.threshold,
        events.c.time > now() - REFUSALS_WITHIN,
    )
    if search.claimed and connection.execute(refusals).scalar_one() < MAX_REFUSALS:
        return own >= verdict.threshold
    threshold = max(verdict.threshold, view.threshold)
    return own >= threshold and (verdict.similarity or 0) >= threshold + CONFIDENT_SDS * view.index.prior.sd


def _least_needed(faces: Vectors) -> int:
    """Of centred `faces`, oldest first: the older of the two that are most alike."""
    alike = np.where(np.tri(len(faces), dtype=bool), -np.inf, faces @ faces.T)
    return int(alike.max(axis=1).argmax())


ROWS_AT_ONCE = 500


class LearnedFace(Record):
    id: int
    created_at: datetime
    expires_at: datetime


class LearnedExport(LearnedFace):
    vector: list[float]


@dataclass(frozen=True)
class LearnedFaces:
    database: Database

    def page(self, caller: Caller, gallery_name: str | None, external_id: str, paging: Paging) -> Page[LearnedFace]:
        with self.database.read() as connection:
            subject = find_subject(connection, find_gallery(connection, caller.gallery_for(gallery_name)), external_id)
            theirs = select(*learned_faces.c["id", "created_at", "expires_at"]).filter_by(subject_id=subject.id)
            return page(connection, theirs, learned_faces.c.id, paging, lambda row: LearnedFace(**row._asdict()))

    def jpeg(self, caller: Caller, gallery_name: str | None, external_id: str, face_id: int) -> bytes:
        """A learnt face's portrait. The viewing is logged first."""
        with self.database.write(durable=False) as connection:
            gallery = find_gallery(connection, caller.gallery_for(gallery_name))
            subject = find_subject(connection, gallery, external_id)
            sealed = connection.scalar(select(learned_faces.c.jpeg).filter_by(id=face_id, subject_id=subject.id))
            if sealed is None:
                raise NotFound("image_not_found", f"This subject has no learnt face {face_id}.")
            details = ViewedDetails(learned_id=face_id)
            audit.record(connection, caller, "photo.viewed", gallery, subject_id=subject.id, details=details)
        return self.database.cipher.open(sealed)

    def remove(self, caller: Caller, gallery_name: str | None, external_id: str | None = None) -> None:
        """Remove one person's learnt faces or, without `external_id`, everyone's."""
        with self.database.write() as connection:
            gallery = lock_gallery(connection, caller.gallery_for(gallery_name))
            subject_id = None if external_id is None else find_subject(connection, gallery, external_id).id
            which = true() if subject_id is None else learned_faces.c.subject_id == subject_id
            if removed := _remove(connection, self.database.cipher, gallery, which):
                details = ForgottenDetails(faces=removed)
                audit.record(connection, caller, "face.forgotten", gallery, subject_id=subject_id, details=details)
        with suppress(FacegateError):  # housekeeping does it again
            scrubbing.empty_log(self.database)


def export_learned(connection: Connection, cipher: Cipher, subject_id: int) -> list[LearnedExport]:
    return [
        LearnedExport(**row._asdict() | {"vector": unpack_vectors(cipher, [row.vector])[0].tolist()})
        for row in learned_rows(connection, subject_id)
    ]


def learned_pictures(connection: Connection, cipher: Cipher, subject_id: int) -> dict[str, bytes]:
    theirs = select(learned_faces.c.id, learned_faces.c.jpeg).filter_by(subject_id=subject_id)
    return {f"learned-{row.id}": cipher.open(row.jpeg) for row in connection.execute(theirs)}


def purge_learned(database: Database, moment: datetime) -> None:
    """Remove a batch of the faces that have expired by `moment`, or whose person has withdrawn consent."""
    withdrawn_at = select(subjects.c.consent_withdrawn_at).filter_by(id=learned_faces.c.subject_id).scalar_subquery()
    expired = select(learned_faces.c.id).where(learned_faces.c.expires_at <= moment)
    due = union(expired, select(learned_faces.c.id).where(withdrawn_at.is_not(None)))  # each reads only an index
    with database.read() as connection:
        ids = connection.scalars(due.limit(ROWS_AT_ONCE)).all()
    if ids:
        with database.write() as connection:
            remove_learned(connection, database.cipher, ids)


def remove_learned(connection: Connection, cipher: Cipher, ids: Collection[int]) -> None:
    """Remove learnt faces of any galleries."""
    which = among(learned_faces.c.id, ids)
    names = select(galleries.c.name).select_from(learned_faces.join(subjects).join(galleries)).where(which)
    for name in sorted(connection.scalars(names.distinct())):
        _remove(connection, cipher, lock_gallery(connection, name), which)


def _remove(connection: Connection, cipher: Cipher, gallery: Gallery, which: ColumnElement[bool]) -> int:
    """Remove the faces of a locked gallery that match `which`, and count them."""
    in_gallery = select(subjects.c.id).filter_by(id=learned_faces.c.subject_id, gallery_id=gallery.id).exists()
    owners = connection.scalars(
        delete(learned_faces).where(which, in_gallery).returning(learned_faces.c.subject_id)
    ).all()
    if owners:
        gallery = advance_learning(connection, gallery)
        for subject_id in sorted(set(owners)):
            refresh_templates(connection, cipher, gallery, subject_id)
        scrubbing.note_erasure(connection)
    return len(owners)
