"""Galleries."""

from typing import Annotated

from fastapi import Path, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from app.api.guard import Admin, Facegate, Finder
from app.api.routes.common import Wait, guarded_router, wait_for
from app.services.common.fields import GalleryName, Moment
from app.services.common.paging import Page, Paging
from app.services.gallery.examinations import Examination
from app.services.gallery.figures import LivenessCounts, Spread
from app.services.gallery.galleries import GalleryChange, GalleryRecord, NewGallery, PipelineRecord
from app.services.work.jobs import Job

router = guarded_router("Galleries")

Name = Annotated[GalleryName, Path(examples=["default"])]


@router.get("/galleries")
def list_galleries(caller: Finder, services: Facegate, paging: Annotated[Paging, Query()]) -> Page[GalleryRecord]:
    return services.galleries.page(caller, paging)


@router.post("/galleries", status_code=201)
def create_gallery(caller: Admin, services: Facegate, new: NewGallery) -> GalleryRecord:
    return services.galleries.create(caller, new)


@router.get("/galleries/{name}")
def read_gallery(caller: Finder, services: Facegate, name: Name) -> GalleryRecord:
    return services.galleries.get(caller, name)


@router.patch("/galleries/{name}", responses={202: {"model": GalleryRecord, "description": "A job is under way."}})
async def update_gallery(
    caller: Admin, services: Facegate, response: Response, name: Name, change: GalleryChange, wait: Wait = False
) -> GalleryRecord:
    """A new target counts at once. A new pipeline is a job, during which the old one keeps serving."""
    gallery = await run_in_threadpool(services.galleries.update, caller, name, change)
    if wait and gallery.pipeline_job_id:
        await wait_for(services, caller, gallery.pipeline_job_id)
        gallery = await run_in_threadpool(services.galleries.get, caller, name)
    if change.pipeline and gallery.pipeline_job_id:
        response.status_code = 202
        response.headers["Location"] = f"/v1/jobs/{gallery.pipeline_job_id}"
    return gallery


@router.delete("/galleries/{name}", status_code=204, response_class=Response)
def erase_gallery(caller: Admin, services: Facegate, name: Name) -> None:
    """Erase everyone in it, with its models, keys and webhooks. 409 while it has doors. `default` comes back, empty."""
    services.erasure.erase_gallery(caller, name)


@router.get("/galleries/{name}/scores")
def read_scores(caller: Admin, services: Facegate, name: Name) -> Spread:
    """Stranger and same-person scores in a sample of the gallery, and the threshold at each target."""
    return services.score_spread.of(caller, name)


@router.post(
    "/galleries/{name}/examination",
    status_code=202,
    response_model=Job,
    responses={201: {"model": Examination, "description": "With `wait`."}},
)
async def examine_gallery(caller: Admin, services: Facegate, name: Name, wait: Wait = False) -> Response:
    """Look, in a job, for look-alikes, duplicates, stray photos, crowds, and people who struggle to be recognised."""
    job = await run_in_threadpool(services.examinations.request, caller, name)
    if wait and (job := await wait_for(services, caller, job.id)).result:
        examination = await run_in_threadpool(services.examinations.latest, caller, name)
        return JSONResponse(examination.model_dump(mode="json"), 201)
    return JSONResponse(job.model_dump(mode="json"), 202, {"Location": f"/v1/jobs/{job.id}"})


@router.get("/galleries/{name}/examination")
def read_examination(caller: Admin, services: Facegate, name: Name) -> Examination:
    """The findings of the latest examination, each with what to do."""
    return services.examinations.latest(caller, name)


@router.get("/galleries/{name}/liveness")
def read_liveness(
    caller: Admin,
    services: Facegate,
    name: Name,
    since: Annotated[Moment | None, Query(description="By default, seven days ago.")] = None,
) -> LivenessCounts:
    """What the liveness check has seen, and how many matches `enforce` would have refused."""
    return services.liveness_log.counts(caller, name, since)


@router.get("/pipelines")
def list_pipelines(_caller: Admin, services: Facegate) -> list[PipelineRecord]:
    """The built-in pipelines and the added networks, and whether a gallery can use each."""
    return services.galleries.pipelines_on_offer()
