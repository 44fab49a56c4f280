"""Learning from visits: when the face of a match is added to its person's template."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, func, insert, select

from app.clock import now
from app.recognition.decision import Vectors, centred, template_of
from app.services.activity import audit
from app.services.common.callers import SERVICE
from app.services.identify.deciding import Finding, Search
from app.services.search.cache import Cache, View
from app.services.state.gallery import Gallery, advance_learning, lock_gallery
from app.services.state.subject import entry_rows, status_of
from app.services.state.templates import learned_rows, refresh_templates, vectors_of
from app.storage.codec import pack_vector, unpack_vectors
from app.storage.database import Database
from app.storage.tables import events, learned_faces, photos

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
