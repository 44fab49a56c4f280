"""Galleries: separate sets of people, each with its own pipeline, target and models."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from pydantic import Field
from sqlalchemy import Connection, exc, select

from app.errors import Conflict, NotFound
from app.services.activity import audit
from app.services.activity.event_types import GalleryDetails
from app.services.common.callers import Caller
from app.services.common.fields import GalleryName, Input, Record, TargetFpir
from app.services.common.paging import Page, Paging, page
from app.services.search.cache import Cache
from app.services.state.gallery import Gallery, find_gallery, insert_gallery, lock_gallery, new_epoch, set_gallery
from app.services.work.jobs import UNFINISHED, cancel, submit
from app.storage.database import Database
from app.storage.tables import galleries, jobs
from app.vision.face import PipelineName
from app.vision.pipelines import Pipelines

CLASSIC_NOTICE = "The classic pipeline suits only frontal faces, one camera and steady light."


class GalleryChange(Input):
    pipeline: PipelineName | None = Field(None, examples=["neural"])
    """Left out at creation, it is pinned by the first photo: neural if the weights can be had."""
    target_fpir: TargetFpir | None = Field(None, examples=[0.001])
    """How often one attempt by a stranger may be accepted. Null is the pipeline's default."""


class NewGallery(GalleryChange):
    name: GalleryName = Field(examples=["head-office"])


class GalleryRecord(Record):
    name: str
    pipeline: PipelineName
    pinned: bool
    """Until it is, `pipeline` is what a first photo would get now."""
    notice: str | None
    """What an operator should know about the pipeline."""
    target_fpir: float
    threshold: float
    verify_threshold: float
    subjects: int
    photos: int
    revision: int
    active_model_id: int | None
    pipeline_job_id: int | None
    """The job that is moving it to another pipeline."""
    created_at: datetime


@dataclass(frozen=True)
class Galleries:
    database: Database
    cache: Cache
    pipelines: Pipelines

    def page(self, caller: Caller, paging: Paging) -> Page[GalleryRecord]:
        names = select(galleries.c.id, galleries.c.name)
        if caller.gallery:
            names = names.where(galleries.c.name == caller.gallery)
        with self.database.read() as connection:
            found = page(connection, names, galleries.c.id, paging, lambda row: row.name)
            records = []
            for name in found.items:
                with suppress(NotFound):  # deleted just now
                    records.append(self._record(connection, name))
        return Page(items=records, next_cursor=found.next_cursor)

    def get(self, caller: Caller, name: str) -> GalleryRecord:
        with self.database.read() as connection:
            return self._record(connection, caller.gallery_for(name))

    def create(self, caller: Caller, new: NewGallery) -> GalleryRecord:
        caller.require_every_gallery()
        self._require_available(new.pipeline)
        with self.database.write() as connection:
            try:
                insert_gallery(connection, new.name, pipeline=new.pipeline, target_fpir=new.target_fpir)
            except exc.IntegrityError:
                raise Conflict("gallery_exists", f"There is a gallery named {new.name} already.") from None
            details = GalleryDetails(pipeline=new.pipeline, target_fpir=new.target_fpir)
            audit.record(connection, caller, "gallery.created", find_gallery(connection, new.name), details=details)
        return self.get(caller, new.name)

    def update(self, caller: Caller, name: str, change: GalleryChange) -> GalleryRecord:
        with self.database.write() as connection:
            gallery = lock_gallery(connection, caller.gallery_for(name))
            if change.pipeline:
                self._change_pipeline(connection, caller, gallery, change.pipeline)
            if "target_fpir" in change.model_fields_set:
                set_gallery(connection, gallery, target_fpir=change.target_fpir)
                audit.record(
                    connection,
                    caller,
                    "gallery.updated",
                    gallery,
                    details=GalleryDetails(target_fpir=change.target_fpir),
                )
        return self.get(caller, name)

    def _change_pipeline(self, connection: Connection, caller: Caller, gallery: Gallery, wanted: PipelineName) -> None:
        under_way = _pipeline_job(connection, gallery)
        if wanted == gallery.pipeline:
            cancel(connection, caller, gallery, jobs.c.kind == "reextract")
            return
        self._require_available(wanted)
        if not gallery.photo_count and not under_way:
            set_gallery(connection, gallery, pipeline=wanted, epoch=new_epoch())
            audit.record(connection, caller, "gallery.updated", gallery, details=GalleryDetails(pipeline=wanted))
        elif not under_way:
            submit(connection, caller, gallery, "reextract", {"pipeline": wanted})

    def _require_available(self, pipeline: PipelineName | None) -> None:
        if pipeline == "neural" and (problem := self.pipelines.neural_problem):
            raise Conflict("weights_missing", problem)

    def _record(self, connection: Connection, name: str) -> GalleryRecord:
        view = self.cache.view(connection, name)
        gallery, problem = view.gallery, self.pipelines.neural_problem
        upgrade = problem or f'To upgrade, PATCH /v1/galleries/{name} with {{"pipeline": "neural"}}.'
        return GalleryRecord(
            name=name,
            pipeline=view.pipeline,
            pinned=gallery.pipeline is not None,
            notice=problem if view.pipeline == "neural" else f"{CLASSIC_NOTICE} {upgrade}",
            target_fpir=view.target_fpir,
            threshold=view.threshold,
            verify_threshold=view.verify_threshold,
            subjects=gallery.subject_count,
            photos=gallery.photo_count,
            revision=gallery.revision,
            active_model_id=gallery.model_id,
            pipeline_job_id=_pipeline_job(connection, gallery),
            created_at=gallery.created_at,
        )


def _pipeline_job(connection: Connection, gallery: Gallery) -> int | None:
    unfinished = select(jobs.c.id).where(jobs.c.gallery_id == gallery.id, jobs.c.status.in_(UNFINISHED))
    job_id: int | None = connection.scalar(unfinished.where(jobs.c.kind == "reextract"))
    return job_id
