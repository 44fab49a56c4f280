"""Galleries: separate sets of people, each with its own pipeline, target and models."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from pydantic import Field
from sqlalchemy import Connection, exc, select

from app.errors import Conflict, FacegateError, Invalid, NotFound
from app.services.activity import audit
from app.services.activity.event_types import GalleryDetails
from app.services.common.callers import SERVICE, Caller
from app.services.common.decisions import LivenessMode
from app.services.common.fields import GalleryName, Input, Record, TargetFpir
from app.services.common.paging import Page, Paging, page
from app.services.gallery.score_spread import response_threshold
from app.services.search.cache import Cache, View
from app.services.state.gallery import Gallery, find_gallery, insert_gallery, lock_gallery, new_epoch, set_gallery
from app.services.state.networks import serving_pipeline, usable_pipeline
from app.services.work.jobs import UNFINISHED, cancel, submit
from app.storage.database import Database
from app.storage.tables import galleries, jobs
from app.vision.face import PipelineName
from app.vision.networks.pipelines import Pipelines

CLASSIC_NOTICE = "The classic pipeline suits only frontal faces, one camera and steady light."


class GalleryChange(Input):
    pipeline: PipelineName | None = Field(None, examples=["neural"])
    """`neural`, `classic` or an added network. If left out, the first photo pins `neural`, given its weights."""
    target_fpir: TargetFpir | None = Field(None, examples=[0.001])
    """How often one attempt by a stranger may be accepted. Null is the pipeline's default."""
    liveness: LivenessMode = "off"
    """`observe` checks and records. `enforce` also refuses a face that is not live."""
    require_consent: bool = False
    """Someone without `consent` is not enrolled, and is denied."""


class NewGallery(GalleryChange):
    name: GalleryName = Field(examples=["head-office"])


class PipelineRecord(Record):
    name: str
    available: bool
    problem: str | None
    """Why no gallery can use it, and what to do."""


class GalleryRecord(Record):
    name: str
    pipeline: PipelineName
    pinned: bool
    """Until it is, `pipeline` is what a first photo would get now."""
    notice: str | None
    """What an operator should know about the pipeline."""
    target_fpir: float
    liveness: LivenessMode = "off"
    require_consent: bool = False
    threshold: float
    """The least that identify uses. It is higher for a face in a crowd of look-alikes."""
    verify_threshold: float
    response_threshold: float | None = None
    """Set if the active model decides by the response rule. It then needs this and `verify_threshold`."""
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
        self._check(new)
        settings = new.model_dump(exclude={"name"})
        with self.database.write() as connection:
            try:
                insert_gallery(connection, new.name, **settings)
            except exc.IntegrityError:
                raise Conflict("gallery_exists", f"There is a gallery named {new.name} already.") from None
            audit.record(connection, caller, "gallery.created", find_gallery(connection, new.name), details=settings)
        return self.get(caller, new.name)

    def update(self, caller: Caller, name: str, change: GalleryChange) -> GalleryRecord:
        self._check(change, current=self.get(caller, name))
        with self.database.write() as connection:
            gallery = lock_gallery(connection, caller.gallery_for(name))
            if change.pipeline:
                self._change_pipeline(connection, caller, gallery, change.pipeline)
            for field, value in change.model_dump(exclude_unset=True, exclude={"pipeline"}).items():
                set_gallery(connection, gallery, **{field: value})
                audit.record(connection, caller, "gallery.updated", gallery, details={field: value})
        return self.get(caller, name)

    def pipelines_on_offer(self) -> list[PipelineRecord]:
        problems = {name: self._problem_with(name) for name in self.pipelines.names()}
        return [
            PipelineRecord(name=name, available=not problem, problem=problem and problem.detail)
            for name, problem in problems.items()
        ]

    def upgrade_waiting(self) -> None:
        """Once the weights have arrived, move over the galleries that are classic only for lack of them."""
        with self.database.read() as connection:
            waiting = connection.scalars(select(galleries.c.name).where(galleries.c.awaits_weights)).all()
        for name in [] if self.pipelines.neural_problem else waiting:
            with suppress(NotFound), self.database.write() as connection:
                if (gallery := lock_gallery(connection, name)).awaits_weights:
                    self._change_pipeline(connection, SERVICE, gallery, "neural")

    def _change_pipeline(self, connection: Connection, caller: Caller, gallery: Gallery, wanted: PipelineName) -> None:
        set_gallery(connection, gallery, awaits_weights=False)
        request = connection.scalar(select(jobs.c.request).where(jobs.c.id == _pipeline_job(connection, gallery)))
        if request and request["pipeline"] == wanted:
            return
        cancel(connection, caller, gallery, jobs.c.kind == "reextract")
        if wanted == gallery.pipeline:
            return
        if gallery.photo_count:
            submit(connection, caller, gallery, "reextract", {"pipeline": wanted})
        else:
            set_gallery(connection, gallery, pipeline=wanted, epoch=new_epoch())
            audit.record(connection, caller, "gallery.updated", gallery, details=GalleryDetails(pipeline=wanted))

    def _check(self, change: GalleryChange, current: GalleryRecord | None = None) -> None:
        """Refuse a new pipeline or liveness mode that this server lacks the files for."""
        if change.pipeline and change.pipeline != (current and current.pipeline):
            if change.pipeline not in (names := self.pipelines.names()):
                raise Invalid("invalid_request", f"pipeline: must be one of {', '.join(names)}.")
            if error := self._problem_with(change.pipeline):
                raise Conflict(error.code, error.detail)
        if change.liveness not in ("off", current and current.liveness) and (
            problem := self.pipelines.liveness_problem
        ):
            raise Conflict("weights_missing", problem)

    def _problem_with(self, pipeline: PipelineName) -> FacegateError | None:
        with self.database.read() as connection:
            try:
                usable_pipeline(connection, self.pipelines, pipeline)
            except FacegateError as error:
                return error
        return None

    def _notice(self, view: View) -> str | None:
        try:
            serving_pipeline(self.pipelines, view.gallery, view.pipeline)
        except FacegateError as error:
            return error.detail
        if view.pipeline != "classic":
            return None
        if view.gallery.awaits_weights:
            return f"{CLASSIC_NOTICE} It moves to neural when the weights arrive. {self.pipelines.neural_problem or ''}"
        return f"{CLASSIC_NOTICE} {self.pipelines.neural_problem or 'To upgrade, change its pipeline to neural.'}"

    def _record(self, connection: Connection, name: str) -> GalleryRecord:
        view = self.cache.view(connection, name)
        gallery = view.gallery
        return GalleryRecord(
            name=name,
            pipeline=view.pipeline,
            pinned=gallery.pipeline is not None,
            notice=self._notice(view),
            target_fpir=view.target_fpir,
            liveness=gallery.liveness,
            require_consent=gallery.require_consent,
            response_threshold=response_threshold(view, view.target_fpir),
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
