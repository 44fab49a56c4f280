"""Keeps each gallery's index and active model up to date, by applying the changes in the database."""

import threading
from dataclasses import dataclass, replace

from sqlalchemy import Connection, select, tuple_

from app.errors import NotFound
from app.recognition.decision import MIN_TARGET_FPIR
from app.services.search.index import Index
from app.services.search.loaded_model import LoadedModel, load_model
from app.services.state.gallery import ALL_GALLERIES, Gallery, find_gallery
from app.services.state.networks import as_prior, population_of
from app.storage.codec import unpack_vectors
from app.storage.database import Database
from app.storage.tables import erasures, templates
from app.vision.face import PipelineName
from app.vision.networks.pipelines import Pipelines

BATCH = 10_000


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


class Cache:
    def __init__(self, database: Database, pipelines: Pipelines) -> None:
        self._database = database
        self._pipelines = pipelines
        self._views: dict[str, View] = {}
        self._locks: dict[str, threading.Lock] = {}

    def view(self, connection: Connection, name: str) -> View:
        """The gallery as it is in the database now. In a transaction, call it before writing anything."""
        return self._view_of(connection, find_gallery(connection, name))

    def refresh(self) -> None:
        """Load every gallery, and drop whatever was erased through this replica or another."""
        held = set(self._views)
        with self._database.read() as connection:
            for row in connection.execute(ALL_GALLERIES).all():
                try:
                    self._view_of(connection, Gallery(**row._asdict()))
                except NotFound:
                    continue
                held.discard(row.name)
        for name in held:
            self.drop(name)

    def drop(self, name: str) -> None:
        self._views.pop(name, None)
        self._locks.pop(name, None)

    def _view_of(self, connection: Connection, gallery: Gallery) -> View:
        view = self._views.get(gallery.name)
        if view and view.gallery == gallery and view.pipeline == self._pipeline_of(gallery):
            return view
        with self._locks.setdefault(gallery.name, threading.Lock()):
            # Read the row again: another thread may have applied newer changes while this one waited.
            view = self._catch_up(connection, find_gallery(connection, gallery.name), self._views.get(gallery.name))
            self._views[gallery.name] = view
            return view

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
