"""The job that moves a gallery to another pipeline. The old one serves until one transaction swaps them."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, delete, func, select, update

from app.services.activity import audit
from app.services.activity.event_types import GalleryDetails
from app.services.common.callers import SERVICE
from app.services.models.registry import erase_models
from app.services.state.gallery import Gallery, find_gallery, new_epoch, set_gallery
from app.services.state.networks import usable_pipeline
from app.services.state.templates import refresh_templates, store_extraction
from app.services.work.leases import Lease
from app.storage import scrubbing
from app.storage.cipher import Cipher
from app.storage.tables import extractions, learned_faces, photos, subjects, templates
from app.vision.face import Face, PipelineName
from app.vision.imaging.picture import Portrait
from app.vision.networks.pipelines import Pipelines

BATCH = 32


def reextract(lease: Lease, pipelines: Pipelines) -> None:
    job, cipher = lease.job(), lease.database.cipher
    pipelines.prepare()
    with lease.database.read() as connection:
        pipeline = usable_pipeline(connection, pipelines, job.request["pipeline"])
    last_id = done = 0
    while True:
        with lease.database.read() as connection:
            gallery = find_gallery(connection, job.gallery)
            batch, total = _next_photos(connection, gallery.id, last_id), gallery.photo_count or 1
        faces = {row.id: pipeline.reextract(Portrait(cipher.open(row.jpeg), row.framing)) for row in batch}
        with lease.write() as (connection, gallery):
            if batch:
                _stage(connection, cipher, gallery, pipeline.name, faces)
            # Asked again under the lock, which photos arrive under, in the order of their ids.
            elif not _next_photos(connection, gallery.id, last_id):
                lease.succeed(connection, _swap(connection, gallery, pipeline.name))
                return
        last_id, done = max(faces, default=last_id), done + len(batch)
        lease.report(min(done / total, 0.99), f"{done:,} of {total:,} photos")


def record_pipeline_change(connection: Connection, gallery: Gallery, pipeline: PipelineName) -> None:
    old, new = GalleryDetails(pipeline=gallery.pipeline), GalleryDetails(pipeline=pipeline)
    audit.record(connection, SERVICE, "gallery.updated", gallery, details=new, before=old, after=new)


def _next_photos(connection: Connection, gallery_id: int, after: int) -> Sequence[Any]:
    # "+ 0" keeps the planner walking the photos by id, instead of sorting the whole gallery for each batch.
    theirs = select(photos.c.id, photos.c.jpeg, photos.c.framing).join(subjects)
    theirs = theirs.where(subjects.c.gallery_id + 0 == gallery_id, photos.c.id > after)
    return connection.execute(theirs.order_by(photos.c.id).limit(BATCH)).all()


def _stage(
    connection: Connection, cipher: Cipher, gallery: Gallery, pipeline: str, faces: dict[int, Face | None]
) -> None:
    """Store the new pipeline's vectors and templates beside the old ones."""
    from_earlier_attempt = extractions.c.photo_id.in_(faces) & (extractions.c.pipeline == pipeline)
    connection.execute(delete(extractions).where(from_earlier_attempt))
    surviving = connection.execute(select(photos.c.id, photos.c.subject_id).where(photos.c.id.in_(faces))).all()
    for photo_id, _ in surviving:
        if face := faces[photo_id]:
            store_extraction(connection, cipher, photo_id, pipeline, face)
    for subject_id in {subject_id for _, subject_id in surviving}:
        refresh_templates(connection, cipher, gallery, subject_id, only=pipeline)


def _swap(connection: Connection, gallery: Gallery, pipeline: PipelineName) -> dict[str, Any]:
    """Switch the gallery to the new pipeline. Photos that it cannot use are kept, for a later change back."""
    their_photos = select(photos.c.id).join(subjects).where(subjects.c.gallery_id == gallery.id)
    their_faces, their_templates = extractions.c.photo_id.in_(their_photos), templates.c.gallery_id == gallery.id
    connection.execute(delete(extractions).where(their_faces, extractions.c.pipeline != pipeline))
    connection.execute(update(templates).where(their_templates, templates.c.pipeline != pipeline).values(vector=None))
    everyone = select(subjects.c.id).where(subjects.c.gallery_id == gallery.id)
    connection.execute(delete(learned_faces).where(learned_faces.c.subject_id.in_(everyone)))  # the old one vetted them
    set_gallery(connection, gallery, pipeline=pipeline, epoch=new_epoch())
    erase_models(connection, gallery, since_revision=0)
    scrubbing.note_erasure(connection)

    usable = connection.execute(select(func.count()).where(their_faces)).scalar_one()
    with_face = connection.execute(select(func.count(templates.c.vector)).where(their_templates)).scalar_one()
    record_pipeline_change(connection, gallery, pipeline)
    return {
        "photos": usable,
        "photos_unusable": gallery.photo_count - usable,
        "subjects_without_face": gallery.subject_count - with_face,
    }
