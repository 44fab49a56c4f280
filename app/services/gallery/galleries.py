"""Galleries: separate sets of people, each with its own pipeline, target and models."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, StringConstraints
from sqlalchemy import Connection, exc, func, select

from app.errors import Conflict, FacegateError, Invalid, NotFound
from app.services.activity import audit
from app.services.common.callers import SERVICE, Caller
from app.services.common.fields import GalleryName, Input, LivenessMode, Record, Tagged, TargetFpir
from app.services.common.paging import Page, Paging, page
from app.services.gallery.figures import response_threshold
from app.services.gallery.reextraction import record_pipeline_change
from app.services.search.cache import Cache, View
from app.services.state.gallery import (
    Gallery,
    LearningMode,
    find_gallery,
    gallery_tag,
    insert_gallery,
    lock_gallery,
    new_epoch,
    pending_pipeline,
    set_gallery,
    settings_of,
)
from app.services.state.networks import serving_pipeline, usable_pipeline
from app.services.work.jobs import UNFINISHED, cancel, submit
from app.storage.database import Database
from app.storage.tables import galleries, jobs, learned_faces, subjects
from app.vision.face import PipelineName
from app.vision.networks.pipelines import Pipelines

CLASSIC_NOTICE = "The classic pipeline suits only frontal faces, one camera and steady light."
_LEARNED = select(func.count()).select_from(learned_faces.join(subjects))

ConsentText = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=5000, pattern=r"^[^\x00]*$")
]


class GalleryChange(Input):
    pipeline: PipelineName | None = Field(None, examples=["neural"])
    """`neural`, `classic` or an added network. If left out, the first photo pins `neural`, given its weights."""
    target_fpir: TargetFpir | None = Field(None, examples=[0.001])
    """How often one attempt by a stranger may be accepted. Null is the pipeline's default."""
    liveness: LivenessMode = "off"
    """`observe` checks and records. `enforce` also refuses a face that is not live."""
    require_consent: bool = False
    """Someone without `consent` is not enrolled, and is denied."""
    consent_text: ConsentText | None = Field(None, examples=[None])
    """What people agree to when they enrol themselves."""
    learning: LearningMode = "off"
    """`badge` adds a visit to the template when a badge or a verify confirms it. `confident` adds clear matches too."""
    erase_faces_after_days: int | None = Field(None, ge=0, le=36_500, examples=[None])
    """Erase the photos of someone who has been suspended, or past their dates, for this long."""


class NewGallery(GalleryChange):
    name: GalleryName = Field(examples=["head-office"])


class PipelineRecord(Record):
    name: str
    available: bool
    problem: str | None
    """Why no gallery can use it, and what to do."""


class GalleryRecord(Tagged):
    name: str
    pipeline: PipelineName
    pinned: bool
    """Until it is, `pipeline` is what a first photo would get now."""
    notice: str | None
    """What an operator should know about the pipeline."""
    target_fpir: float
    target_chosen: bool
    """If not, `target_fpir` is the pipeline's default, and changes with the pipeline."""
    liveness: LivenessMode
    require_consent: bool
    consent_text: str | None
    learning: LearningMode
    erase_faces_after_days: int | None
    threshold: float
    """The least that identify uses. It is higher for a face in a crowd of look-alikes."""
    verify_threshold: float
    response_threshold: float | None = None
    """Set if the active model decides by the response rule. It then needs this and `verify_threshold`."""
    subjects: int
    photos: int
    learned_faces: int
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
        with self.database.write() as connection:
            try:
                insert_gallery(connection, new.name, **new.model_dump(exclude={"name"}))
            except exc.IntegrityError:
                raise Conflict("gallery_exists", f"There is a gallery named {new.name} already.") from None
            gallery = find_gallery(connection, new.name)
            settings = settings_of(connection, gallery)
            audit.record(connection, caller, "gallery.created", gallery, details=_details(settings), after=settings)
        return self.get(caller, new.name)

    def update(self, caller: Caller, name: str, change: GalleryChange) -> GalleryRecord:
        self._check(change, current=self.get(caller, name))
        with self.database.write() as connection:
            gallery = lock_gallery(connection, caller.gallery_for(name))
            caller.require_current(gallery_tag(connection, gallery))
            before = settings_of(connection, gallery)
            given = change.model_dump(exclude_unset=True, exclude={"pipeline"})
            if given:
                set_gallery(connection, gallery, **given)
            if change.pipeline and self._change_pipeline(connection, caller, gallery, change.pipeline):
                given["pipeline"] = change.pipeline
            after = settings_of(connection, find_gallery(connection, gallery.name))
            if given or after != before:
                audit.record(
                    connection, caller, "gallery.updated", gallery, details=_details(given), before=before, after=after
                )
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
                gallery = lock_gallery(connection, name)
                if gallery.awaits_weights and self._change_pipeline(connection, SERVICE, gallery, "neural"):
                    record_pipeline_change(connection, gallery, "neural")

    def _change_pipeline(self, connection: Connection, caller: Caller, gallery: Gallery, wanted: PipelineName) -> bool:
        """Move a gallery without photos at once, and return True. Otherwise a job does it."""
        set_gallery(connection, gallery, awaits_weights=False)
        if pending_pipeline(connection, gallery) == wanted:
            return False
        cancel(connection, caller, gallery, jobs.c.kind == "reextract")
        if wanted == gallery.pipeline:
            return False
        if gallery.photo_count:
            submit(connection, caller, gallery, "reextract", {"pipeline": wanted})
        else:
            set_gallery(connection, gallery, pipeline=wanted, epoch=new_epoch())
        return not gallery.photo_count

    def _check(self, change: GalleryChange, current: GalleryRecord | None = None) -> None:
        """Refuse a new pipeline or liveness mode that this server lacks the files for."""
        if change.pipeline and change.pipeline != (current and current.pipeline):
            if change.pipeline not in (names := self.pipelines.names()):
                raise Invalid("invalid_request", f"pipeline: must be one of {', '.join(names)}.")
            if error := self._problem_with(change.pipeline):
                raise Conflict(error.code, error.detail)
        starts_checking = change.liveness not in ("off", current and current.liveness)
        if starts_checking and (problem := self.pipelines.liveness_problem):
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
            etag=gallery_tag(connection, gallery),
            pipeline=view.pipeline,
            pinned=gallery.pipeline is not None,
            notice=self._notice(view),
            target_fpir=view.target_fpir,
            liveness=gallery.liveness,
            target_chosen=gallery.target_fpir is not None,
            require_consent=gallery.require_consent,
            consent_text=gallery.consent_text,
            learning=gallery.learning,
            erase_faces_after_days=gallery.erase_faces_after_days,
            response_threshold=response_threshold(view, view.target_fpir),
            threshold=view.threshold,
            verify_threshold=view.verify_threshold,
            subjects=gallery.subject_count,
            photos=gallery.photo_count,
            learned_faces=connection.execute(_LEARNED.where(subjects.c.gallery_id == gallery.id)).scalar_one(),
            revision=gallery.revision,
            active_model_id=gallery.model_id,
            pipeline_job_id=_pipeline_job(connection, gallery),
            created_at=gallery.created_at,
        )


def _pipeline_job(connection: Connection, gallery: Gallery) -> int | None:
    unfinished = select(jobs.c.id).where(jobs.c.gallery_id == gallery.id, jobs.c.status.in_(UNFINISHED))
    job_id: int | None = connection.scalar(unfinished.where(jobs.c.kind == "reextract"))
    return job_id


def _details(settings: dict[str, Any]) -> dict[str, Any]:
    """Without the free text, which only the event's `changes` hold."""
    return {name: value for name, value in settings.items() if name != "consent_text"}
