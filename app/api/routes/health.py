"""Health checks, metrics and standby."""

from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from app.api.guard import Admin, AnyKey, Facegate, GuardedRoute, Monitor
from app.errors import Unavailable
from app.services import maintenance
from app.services.common.fields import Record
from app.services.container import CLASSIC_ONLY
from app.services.state.standby import Standby, on_standby, standby_of
from app.storage.patience import PROMPT, waiting
from app.vision.face import PipelineName
from app.vision.networks.pipelines import HOW_TO_UPGRADE

public = APIRouter(tags=["Health"])
router = APIRouter(tags=["Health"], route_class=GuardedRoute)


class Health(Record):
    status: Literal["ok"] = "ok"


class Readiness(Record):
    status: Literal["ready"] = "ready"
    pipeline: PipelineName
    """What a new gallery gets."""
    runtime: str
    notice: str | None
    """Why that is `classic`, and how to upgrade."""
    standby: bool
    """True from a restore into an empty database until `POST /v1/resume`. Identify answers, but no door opens."""


@public.head("/healthz", include_in_schema=False)
@public.get("/healthz")
async def health() -> Health:
    """The process is alive. It answers under any load."""
    return Health()


@public.head("/readyz", include_in_schema=False)
@public.get("/readyz")
def readiness(services: Facegate) -> Readiness:
    """503 while the database does not answer, is read-only, or has a full disk."""
    if services.disk.is_full:
        raise Unavailable("disk_full", "The database's disk is full. Free some space.")
    with waiting(PROMPT):
        services.database.check_writable()
        with services.database.read() as connection:
            standby = on_standby(connection)
    pipelines = services.pipelines
    # The problem itself may name a folder, and this route needs no key.
    notice = pipelines.neural_problem and f"{CLASSIC_ONLY} The log says why. {HOW_TO_UPGRADE}"
    return Readiness(pipeline=pipelines.preferred, runtime=pipelines.runtime, notice=notice, standby=standby)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(caller: Monitor, services: Facegate) -> Response:
    """Metrics for Prometheus. A key that is bound to a gallery reads only that gallery's."""
    with waiting(PROMPT):
        return Response(services.metrics.exposition(caller.gallery), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/standby")
def read_standby(_caller: AnyKey, services: Facegate) -> Standby:
    with services.database.read() as connection:
        return standby_of(connection)


@router.post("/v1/resume")
def resume(caller: Admin, services: Facegate) -> Standby:
    """End standby. Stop the site that the backup came from first, or both will open the doors."""
    maintenance.resume(services.database, caller)
    return Standby(standby=False, since=None)
