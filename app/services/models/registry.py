"""The registry: numbered, immutable models, of which one in each gallery can be active."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

import numpy as np
from pydantic import Field
from sqlalchemy import Connection, delete, func, insert, select

from app.errors import Conflict, NotFound
from app.evaluation.report import Report
from app.evaluation.training import Comparison, Recipe, check
from app.services.activity import audit
from app.services.common.callers import SERVICE, Caller
from app.services.common.fields import Document, GalleryName, Input, Line, Record
from app.services.common.paging import Page, Paging, page
from app.services.state.gallery import Gallery, find_gallery, lock_gallery
from app.services.work.jobs import Job, submit
from app.storage import scrubbing
from app.storage.database import Database
from app.storage.tables import active_models, artefacts, extractions, galleries, models, photos, subjects

_STALE = (models.c.revision < galleries.c.photos_revision) | (models.c.pipeline != galleries.c.pipeline)
_ALL_MODELS = (
    select(
        models,
        galleries.c.name.label("gallery"),
        active_models.c.model_id.is_not(None).label("active"),
        artefacts.c.model_id.is_(None).label("erased"),
        _STALE.label("stale"),
    )
    .join(galleries, galleries.c.id == models.c.gallery_id)
    .outerjoin(artefacts, artefacts.c.model_id == models.c.id)
    .outerjoin(active_models, active_models.c.model_id == models.c.id)
)
_ACTIVATION = {None: "unless_worse", True: "always", False: "never"}


class TrainRequest(Input):
    method: Line | None = Field(None, examples=["plsr"])
    """One from `/v1/methods`. The default, `auto`, compares several on this gallery."""
    features: Line | None = Field(None, examples=["embedding"])
    """`embedding`, `pixels` or `gabor`; by default the method's own choice."""
    params: Document | None = Field(None, examples=[{}])
    decision: Line | None = Field(None, examples=["threshold"])
    """`threshold`, or `response` for the regression paper's own rule."""
    activate: bool | None = Field(None, examples=[None])
    """By default the model is activated, unless its report card is clearly worse than that of what serves."""


class GalleryState(Record):
    pipeline: str
    revision: int
    subjects: int
    photos: int


class Model(Record):
    id: int
    gallery: str
    version: int
    """Counts this gallery's models. Neither it nor the id is ever used again."""
    method: str
    features: str
    params: dict[str, Any]
    decision: str
    details: dict[str, Any]
    """What the method learnt about itself, such as MSPCRC's scale weights."""
    trained_on: GalleryState
    active: bool
    not_activated: str | None = Field(examples=[None])
    """Why training did not activate it. Null while it is active."""
    stale: bool
    """Photos have come or gone since. It still serves, and newcomers are matched by their templates."""
    erased: bool
    """Faces it was trained on are gone, so only this record remains."""
    report: Report
    comparison: list[Comparison] | None
    """What `auto` tried."""
    created_at: datetime


class ModelQuery(Paging):
    gallery: GalleryName | None = None


@dataclass(frozen=True)
class Registry:
    database: Database

    def request_training(self, caller: Caller, gallery_name: str | None, request: TrainRequest) -> Job:
        name = caller.gallery_for(gallery_name)
        recipe = Recipe(request.method or "auto", request.features, request.params or {}, request.decision)
        with self.database.read() as connection:
            check_trainable(connection, find_gallery(connection, name), recipe)
        with self.database.write() as connection:
            job = {"recipe": asdict(recipe), "activate": _ACTIVATION[request.activate]}
            return submit(connection, caller, lock_gallery(connection, name), "train", job)

    def page(self, caller: Caller, query: ModelQuery) -> Page[Model]:
        with self.database.read() as connection:
            gallery = find_gallery(connection, caller.gallery_for(query.gallery))
            theirs = _ALL_MODELS.where(models.c.gallery_id == gallery.id)
            return page(connection, theirs, models.c.id, query, _to_model, newest_first=True)

    def get(self, caller: Caller, gallery_name: str | None, model_id: int) -> Model:
        with self.database.read() as connection:
            return find_model(connection, model_id, caller.scope(gallery_name))

    def activate(self, caller: Caller, gallery_name: str | None, model_id: int) -> Model:
        name = self.get(caller, gallery_name, model_id).gallery
        with self.database.write() as connection:
            gallery = lock_gallery(connection, name)
            if find_model(connection, model_id, name).erased:
                raise model_erased()
            activate(connection, caller, gallery, model_id)
            return find_model(connection, model_id, name)

    def delete(self, caller: Caller, gallery_name: str | None, model_id: int) -> None:
        """Delete a model. If it was active, the stored templates answer from now on."""
        name = self.get(caller, gallery_name, model_id).gallery
        with self.database.write() as connection:
            gallery = lock_gallery(connection, name)
            find_model(connection, model_id, name)
            connection.execute(delete(models).where(models.c.id == model_id))
            scrubbing.note_erasure(connection)
            audit.record(connection, caller, "model.deleted", gallery, model_id=model_id)


def check_trainable(connection: Connection, gallery: Gallery, recipe: Recipe) -> None:
    """Raise `Invalid` if the recipe is wrong, or does not suit the number of usable photos that each person has."""
    counts = select(func.count()).select_from(extractions.join(photos).join(subjects)).group_by(subjects.c.id)
    theirs = (subjects.c.gallery_id == gallery.id) & (extractions.c.pipeline == gallery.pipeline)
    check(recipe, np.array(connection.scalars(counts.where(theirs)).all(), np.int64))


def find_model(connection: Connection, model_id: int, gallery_name: str | None) -> Model:
    row = connection.execute(_ALL_MODELS.where(models.c.id == model_id)).first()
    if row is None or gallery_name not in (None, row.gallery):
        raise NotFound("model_not_found", f"There is no model {model_id}. GET /v1/models lists them.")
    return _to_model(row)


def model_erased() -> Conflict:
    return Conflict("model_erased", "This model was erased along with faces it was trained on. Train a new one.")


def activate(connection: Connection, caller: Caller, gallery: Gallery, model_id: int) -> None:
    connection.execute(delete(active_models).where(active_models.c.gallery_id == gallery.id))
    connection.execute(insert(active_models).values(gallery_id=gallery.id, model_id=model_id))
    audit.record(connection, caller, "model.activated", gallery, model_id=model_id)


def erase_models(connection: Connection, gallery: Gallery, since_revision: int) -> None:
    """Delete the artefacts trained at or after a revision. If one was active, queue its retraining."""
    tainted = select(models.c.id).where(models.c.gallery_id == gallery.id, models.c.revision >= since_revision)
    erased = delete(artefacts).where(artefacts.c.model_id.in_(tainted)).returning(artefacts.c.model_id)
    if gallery.model_id in connection.scalars(erased).all():
        recipe = connection.scalar(select(models.c.recipe).where(models.c.id == gallery.model_id))
        submit(connection, SERVICE, gallery, "train", {"recipe": recipe, "activate": "if_none_is"})


def _to_model(row: Any) -> Model:
    seen = GalleryState(
        pipeline=row.pipeline, revision=row.revision, subjects=row.subject_count, photos=row.photo_count
    )
    not_activated = None if row.active else row.report.get("not_activated")
    return Model.model_validate(row._asdict() | {"trained_on": seen, "not_activated": not_activated})
