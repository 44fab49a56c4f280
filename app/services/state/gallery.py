"""A gallery's row. Every use case reads it first, and every change to faces locks it."""

import secrets
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, bindparam, insert, select, true, update

from app.errors import NotFound
from app.services.common.callers import DEFAULT_GALLERY
from app.services.common.fields import LivenessMode, etag_of
from app.storage.tables import active_models, galleries, jobs, networks
from app.vision.face import PipelineName
from app.vision.networks.registry import BUILT_IN, population

LearningMode = Literal["off", "badge", "confident"]


@dataclass(frozen=True)
class Gallery:
    id: int
    name: str
    pipeline: PipelineName | None  # None until its creator or its first photo pins one
    target_fpir: float | None  # None for the pipeline's default
    revision: int
    epoch: str
    subject_count: int
    photo_count: int
    last_model_version: int
    created_at: datetime
    model_id: int | None
    liveness: LivenessMode = "off"
    awaits_weights: bool = False  # it is classic only until the neural weights arrive
    network_sha256: str | None = None  # of the added network's file that made its vectors
    require_consent: bool = False
    learning: LearningMode = "off"
    erase_faces_after_days: int | None = None
    consent_text: str | None = None
    photos_revision: int = 0  # the last revision that was not only learning

    def target_on(self, pipeline: PipelineName) -> float:
        return self.target_fpir or population(pipeline if pipeline in BUILT_IN else "neural").default_target_fpir


ALL_GALLERIES = (
    select(galleries, active_models.c.model_id, networks.c.sha256.label("network_sha256"))
    .select_from(galleries)
    .outerjoin(active_models)
    .outerjoin(networks, networks.c.name == galleries.c.pipeline)
)
_BY_NAME = ALL_GALLERIES.where(galleries.c.name == bindparam("name"))
_LOCK = select(galleries.c.id).where(galleries.c.name == bindparam("name")).with_for_update(key_share=True)


def find_gallery(connection: Connection, name: str) -> Gallery:
    """The gallery's row, or `NotFound`."""
    row = connection.execute(_BY_NAME, {"name": name}).first()
    if row is None:
        raise NotFound("gallery_not_found", f"There is no gallery named {name}. Create it with POST /v1/galleries.")
    return Gallery(**row._asdict())


def lock_gallery(connection: Connection, name: str) -> Gallery:
    """Lock the row until the transaction ends, so that revisions commit in order. Take this lock first."""
    # A second try, because a gallery that was deleted and made again while we waited is a different row.
    if connection.scalar(_LOCK, {"name": name}) is None:
        connection.execute(_LOCK, {"name": name})
    return find_gallery(connection, name)


def set_gallery(connection: Connection, gallery: Gallery, **values: Any) -> Gallery:
    """Write to a locked gallery's row, and return the new one."""
    connection.execute(update(galleries).where(galleries.c.id == gallery.id).values(values))
    return replace(gallery, **values)


def advance(connection: Connection, gallery: Gallery, *, subjects: int = 0, photos: int = 0) -> Gallery:
    """Raise a locked gallery's revision by one, and add to its counts."""
    revision = gallery.revision + 1
    counts = {"subject_count": gallery.subject_count + subjects, "photo_count": gallery.photo_count + photos}
    return set_gallery(connection, gallery, revision=revision, photos_revision=revision, **counts)


def advance_learning(connection: Connection, gallery: Gallery) -> Gallery:
    """`advance` for a change to learnt faces alone. Caches follow it, and no model becomes stale."""
    return set_gallery(connection, gallery, revision=gallery.revision + 1)


def insert_gallery(connection: Connection, name: str, **values: object) -> None:
    connection.execute(insert(galleries).values(name=name, epoch=new_epoch(), **values))


def ensure_default_gallery(connection: Connection) -> None:
    if connection.scalar(_LOCK, {"name": DEFAULT_GALLERY}) is None:
        insert_gallery(connection, DEFAULT_GALLERY)


def pending_pipeline(connection: Connection, gallery: Gallery) -> PipelineName | None:
    """The pipeline that a job is moving the gallery to."""
    moving = select(jobs.c.request).filter_by(gallery_id=gallery.id, kind="reextract", finished_at=None)
    request = connection.scalar(moving)
    return request["pipeline"] if request else None


def settings_of(connection: Connection, gallery: Gallery) -> dict[str, Any]:
    """What an admin can set."""
    names = ("target_fpir", "liveness", "require_consent", "consent_text", "learning", "erase_faces_after_days")
    pipeline = pending_pipeline(connection, gallery) or gallery.pipeline
    return {"pipeline": pipeline} | {name: getattr(gallery, name) for name in names}


def gallery_tag(connection: Connection, gallery: Gallery) -> str:
    return etag_of(gallery.id, gallery.created_at, settings_of(connection, gallery))


def covers(gallery_id: ColumnElement[int], name: str | None) -> ColumnElement[bool]:
    """Whether a row that is bound to one gallery, or to none, applies to the named one. Needs `galleries` joined."""
    return true() if name is None else gallery_id.is_(None) | (galleries.c.name == name)


def new_epoch() -> str:
    """A random token. Setting a new one makes every cache load the gallery again."""
    return secrets.token_hex(8)
