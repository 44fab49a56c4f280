"""Keeps each gallery's index and active model up to date, by applying the changes in the database."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, exc, select, tuple_

from app.errors import FacegateError, Unavailable
from app.recognition.arrays import Samples
from app.recognition.decision import MIN_TARGET_FPIR, Vectors
from app.recognition.recogniser import Recogniser
from app.services.search.index import Index
from app.services.state.gallery import ALL_GALLERIES, Gallery, find_gallery
from app.services.state.networks import as_prior, population_of
from app.storage import patience
from app.storage.cipher import Cipher
from app.storage.codec import unpack_artefact, unpack_vectors
from app.storage.database import Database
from app.storage.tables import artefacts, erasures, models, templates
from app.vision.face import PipelineName
from app.vision.features import gabor
from app.vision.networks.pipelines import Pipelines

BATCH = 10_000
RETRY_SECONDS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedModel:
    id: int
    method: str
    revision: int  # of the gallery it saw
    recogniser: Recogniser | None  # None when the gallery's own templates are the model


def load_model(connection: Connection, cipher: Cipher, gallery: Gallery, model_id: int) -> LoadedModel | None:
    """None if the gallery has no such model, or its artefact was erased."""
    row = connection.execute(
        select(models.c.method, models.c.revision, artefacts.c.format, artefacts.c.data)
        .join(artefacts)
        .where(models.c.id == model_id, models.c.gallery_id == gallery.id)
    ).first()
    if row is None:
        return None
    arrays = unpack_artefact(cipher, row.format, row.data)
    return LoadedModel(model_id, row.method, row.revision, Recogniser.from_arrays(arrays) if arrays else None)


def features_of(crops: NDArray[np.uint8], features: str) -> Samples:
    """The "gabor" or "pixels" features of (photos, height, width) crops."""
    return gabor(crops) if features == "gabor" else crops


def rank(recogniser: Recogniser, probe: Vectors, crop: NDArray[np.uint8], count: int) -> list[tuple[int, float]]:
    """The best (subject id, the method's own score) pairs. A score that is not finite is left out."""
    samples = probe[None] if recogniser.features == "embedding" else features_of(crop[None], recogniser.features)
    scores = recogniser.scores(samples)[0]
    best = np.argsort(-scores, kind="stable")[:count]
    return [(int(recogniser.people[column]), float(scores[column])) for column in best if np.isfinite(scores[column])]


@dataclass(frozen=True)
class View:
    """A gallery, ready to be searched. Its index is at least as new as `gallery`."""

    gallery: Gallery
    pipeline: PipelineName
    index: Index
    model: LoadedModel | None
    looks: int = 1  # the attempts that share the gallery's target

    def for_looks(self, looks: int) -> "View":
        """The same gallery with a stricter target, so that `looks` attempts together stay within its own."""
        return replace(self, looks=max(looks, 1))

    @property
    def target_fpir(self) -> float:
        return max(self.gallery.target_on(self.pipeline) / self.looks, MIN_TARGET_FPIR)

    @property
    def threshold(self) -> float:
        """The threshold of identification. A crowd can raise it for one face."""
        return self.index.strangers().threshold(self.target_fpir, len(self.index))

    @property
    def verify_threshold(self) -> float:
        """The threshold of verification. A crowd can raise it for one face."""
        return self.index.strangers().threshold(self.target_fpir, 1)


@dataclass(frozen=True)
class _Failure:
    gallery: Gallery  # as it was when it could not be loaded
    retry_at: float
    refusal: Callable[[], FacegateError]  # makes a new error each time, since a traceback holds what was loaded

    @classmethod
    def of(cls, gallery: Gallery, error: Exception) -> "_Failure":
        if not isinstance(error, FacegateError):
            error = Unavailable(
                "gallery_unavailable", f"The gallery {gallery.name} cannot be loaded. The log says why."
            )
        return cls(gallery, monotonic() + RETRY_SECONDS, partial(type(error), error.code, error.detail))


class Cache:
    def __init__(self, database: Database, pipelines: Pipelines) -> None:
        self._database = database
        self._pipelines = pipelines
        self._views: dict[str, View] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._failures: dict[str, _Failure] = {}

    def view(self, connection: Connection, name: str) -> View:
        """The gallery as it is in the database now. In a transaction, call it before writing anything."""
        return self._view_of(connection, find_gallery(connection, name))

    def refresh(self) -> None:
        """Load every gallery, and drop whatever was erased through this replica or another.

        A gallery that cannot be loaded is logged and left out.
        """
        held = {*self._views, *self._failures}
        with self._database.read() as connection:
            for row in connection.execute(ALL_GALLERIES).all():
                with suppress(FacegateError):  # it is logged, or the gallery has just been deleted
                    self._view_of(connection, Gallery(**row._asdict()))
                held.discard(row.name)
        for name in held:
            self.drop(name)

    def drop(self, name: str) -> None:
        self._views.pop(name, None)
        self._locks.pop(name, None)
        self._failures.pop(name, None)

    def _view_of(self, connection: Connection, gallery: Gallery) -> View:
        view = self._views.get(gallery.name)
        if view and view.gallery == gallery and view.pipeline == self._pipeline_of(gallery):
            return view
        lock = self._locks.setdefault(gallery.name, threading.Lock())
        if not lock.acquire(timeout=patience.current().lock_seconds):
            raise Unavailable("gallery_loading", f"The gallery {gallery.name} is being loaded. Try again shortly.")
        try:
            # Read the row again: another thread may have applied newer changes while this one waited.
            return self._load(connection, find_gallery(connection, gallery.name))
        finally:
            lock.release()

    def _load(self, connection: Connection, gallery: Gallery) -> View:
        """After a failure it is not tried again for a while, unless the gallery changes."""
        failure = self._failures.get(gallery.name)
        if failure is None or failure.gallery != gallery or monotonic() >= failure.retry_at:
            try:
                view = self._views[gallery.name] = self._catch_up(connection, gallery, self._views.get(gallery.name))
            except (exc.OperationalError, exc.InterfaceError, exc.InternalError):
                raise  # the database's fault, not this gallery's
            except Exception as error:
                log.exception("A gallery cannot be loaded", extra={"fields": {"gallery": gallery.name}})
                self._views.pop(gallery.name, None)  # it may hold someone who has been erased
                failure = self._failures[gallery.name] = _Failure.of(gallery, error)
            else:
                self._failures.pop(gallery.name, None)
                return view
        raise failure.refusal()

    def _catch_up(self, connection: Connection, gallery: Gallery, old: View | None) -> View:
        pipeline = self._pipeline_of(gallery)
        # A revision goes backwards when the database is put back from a dump.
        if (
            old
            and (old.gallery.epoch, old.pipeline) == (gallery.epoch, pipeline)
            and old.gallery.revision <= gallery.revision
        ):
            index, model, since = old.index, old.model, old.gallery.revision
        else:
            index, model, since = Index(as_prior(population_of(connection, self._database.cipher, pipeline))), None, 0
        if gallery.revision > since:
            self._apply_templates(connection, index, gallery, since)
            # After the templates, since one of those may have been erased while they were being read.
            gone = select(erasures.c.subject_id).where(
                erasures.c.gallery_id == gallery.id, erasures.c.revision > (since or gallery.revision)
            )
            index.remove(connection.scalars(gone).all())
        if gallery.model_id is None:
            model = None
        elif model is None or model.id != gallery.model_id:
            model = load_model(connection, self._database.cipher, gallery, gallery.model_id)
        return View(gallery, pipeline, index, model)

    def _apply_templates(self, connection: Connection, index: Index, gallery: Gallery, since: int) -> None:
        position = (templates.c.revision, templates.c.subject_id)
        theirs = (templates.c.gallery_id == gallery.id) & (templates.c.pipeline == gallery.pipeline)
        batch = select(*position, templates.c.vector).where(theirs).order_by(*position).limit(BATCH)
        after = (since + 1, 0)
        while rows := connection.execute(batch.where(tuple_(*position) > after)).all():
            index.remove(subject_id for _, subject_id, vector in rows if vector is None)
            if usable := [row for row in rows if row[2] is not None]:
                revisions, subject_ids, vectors = zip(*usable, strict=True)
                index.put(subject_ids, unpack_vectors(self._database.cipher, vectors), revisions)
            after = (rows[-1].revision, rows[-1].subject_id)

    def _pipeline_of(self, gallery: Gallery) -> PipelineName:
        return gallery.pipeline or self._pipelines.preferred
