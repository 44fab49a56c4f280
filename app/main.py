"""Builds the application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

import anyio
from fastapi import FastAPI

from app.api import console, openapi
from app.api.compat import compreface, deepstack
from app.api.compat.cors import CompreFaceCors
from app.api.compat.form_buffer import FormBuffer
from app.api.middleware import Observed
from app.api.problems import answer_errors_as_problems
from app.api.routes import doors, events, faces, galleries, health, imports, keys, models, subjects, webhooks
from app.api.upload_queue import UploadQueue
from app.services.common.workers import ONLY_WORKER, Worker
from app.services.container import Services
from app.settings import Settings

__all__ = ["create_app"]

ROUTERS = [
    faces.router,
    subjects.router,
    imports.router,
    galleries.router,
    models.router,
    doors.router,
    events.router,
    webhooks.router,
    keys.router,
    health.router,
    health.public,
    compreface.router,
    deepstack.router,
]


def create_app(settings: Settings | None = None, worker: Worker = ONLY_WORKER) -> FastAPI:
    """Opens and migrates the database, and loads every gallery. A failure is a `FacegateError`."""
    settings = settings or Settings()
    services = Services(settings, worker)
    services.warm_up()
    upload_queue = UploadQueue(
        worker.share_of(settings.concurrency), worker.share_of(settings.queue_size), services.metrics.queue_depth.set
    )

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        # Photos get threads on top of the usual number, so that they cannot starve the other routes.
        anyio.to_thread.current_default_thread_limiter().total_tokens += upload_queue.most_at_work
        with services.running():
            yield

    app = FastAPI(
        title="Facegate",
        version=version("facegate"),
        lifespan=lifespan,
        docs_url=None,  # FastAPI's pages load from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.services = services
    app.state.upload_queue = upload_queue
    app.state.form_buffer = FormBuffer()
    app.add_middleware(CompreFaceCors)
    app.add_middleware(Observed, metrics=services.metrics)
    answer_errors_as_problems(app)
    for router in ROUTERS:
        app.include_router(router)
    console.mount(app)
    app.openapi = cache(partial(openapi.describe, app))  # type: ignore[method-assign]
    return app
