"""Training, the registry, and jobs."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from app.api.guard import Admin, Facegate
from app.api.routes.common import Id, InGallery, Wait, guarded_router, wait_for
from app.evaluation.training import describe_with_auto
from app.recognition.methods import MethodDescription
from app.services.common.paging import Page
from app.services.models.registry import Model, ModelQuery, TrainRequest
from app.services.work.jobs import Job, JobQuery

router = guarded_router("Models")


@router.post(
    "/train", status_code=202, response_model=Job, responses={201: {"model": Model, "description": "With `wait`."}}
)
async def train(
    caller: Admin,
    services: Facegate,
    request: TrainRequest | None = None,
    gallery: InGallery = None,
    wait: Wait = False,
) -> Response:
    """Train a model in a separate process. Until it succeeds, the active model keeps serving."""
    job = await run_in_threadpool(services.registry.request_training, caller, gallery, request or TrainRequest())
    if wait and (job := await wait_for(services, caller, job.id)).result:
        model = await run_in_threadpool(services.registry.get, caller, job.gallery, job.result["model_id"])
        return JSONResponse(model.model_dump(mode="json"), 201, {"Location": f"/v1/models/{model.id}"})
    return JSONResponse(job.model_dump(mode="json"), 202, {"Location": f"/v1/jobs/{job.id}"})


@router.get("/methods")
def list_methods(_caller: Admin) -> list[MethodDescription]:
    """What can be trained, with each method's parameters and the largest gallery it takes."""
    return describe_with_auto()


@router.get("/models")
def list_models(caller: Admin, services: Facegate, query: Annotated[ModelQuery, Query()]) -> Page[Model]:
    """Newest first."""
    return services.registry.page(caller, query)


@router.get("/models/{id}")
def read_model(caller: Admin, services: Facegate, id: Id, gallery: InGallery = None) -> Model:
    return services.registry.get(caller, gallery, id)


@router.post("/models/{id}/activate")
def activate_model(caller: Admin, services: Facegate, id: Id, gallery: InGallery = None) -> Model:
    """Promote a model, or roll back to an earlier one. 409 if it was erased."""
    return services.registry.activate(caller, gallery, id)


@router.delete("/models/{id}", status_code=204, response_class=Response)
def delete_model(caller: Admin, services: Facegate, id: Id, gallery: InGallery = None) -> None:
    """If it was the active one, the stored templates serve."""
    services.registry.delete(caller, gallery, id)


@router.get("/jobs")
def list_jobs(caller: Admin, services: Facegate, query: Annotated[JobQuery, Query()]) -> Page[Job]:
    """Newest first."""
    return services.jobs.page(caller, query)


@router.get("/jobs/{id}")
def read_job(caller: Admin, services: Facegate, id: Id) -> Job:
    return services.jobs.get(caller, id)


@router.post("/jobs/{id}/cancel")
def cancel_job(caller: Admin, services: Facegate, id: Id) -> Job:
    return services.jobs.cancel(caller, id)
