"""Builds the application."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

import anyio
from fastapi import FastAPI

from app.addons import installed
from app.addons.contract import Addon
from app.api import console, openapi
from app.api.event_feed import EventFeed
from app.api.middleware import Observed, allow_origins
from app.api.problems import answer_errors_as_problems
from app.api.routes import events, faces, galleries, health, keys, models, subjects, webhooks
from app.api.upload_queue import UploadQueue
from app.services.activity import event_types
from app.services.common.workers import ONLY_WORKER, Worker
from app.services.container import Services
from app.settings import Settings

ROUTERS = [
    faces.router,
    subjects.router,
    galleries.router,
    models.router,
    events.router,
    webhooks.router,
    keys.router,
    keys.public,
    health.router,
    health.public,
]


def create_app(
    settings: Settings | None = None, worker: Worker = ONLY_WORKER, addons: Sequence[Addon] | None = None
) -> FastAPI:
    """Opens and migrates the database, and loads every gallery. A failure is a `FacegateError`."""
    settings = settings or Settings()
    addons = installed() if addons is None else addons
    for addon in addons:
        event_types.register(addon.events, addon.short_lived)
        if addon.settings:
            addon.settings()  # a wrong one stops start-up
    services = Services(settings, worker, [addon.hooks for addon in addons])
    services.warm_up()
    upload_queue = UploadQueue(
        worker.share_of(settings.concurrency), worker.share_of(settings.queue_size), services.metrics.queue_depth.set
    )

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        # Photos get threads on top of the usual number, so that they cannot starve the other routes.
        anyio.to_thread.current_default_thread_limiter().total_tokens += upload_queue.most_at_work
        with services.running([addon.running(services) for addon in addons]):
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
    app.state.event_feed = EventFeed(services)
    for middleware in (each for addon in addons for each in addon.middleware):
        app.add_middleware(middleware)
    allow_origins(app, settings.cors_origins)
    app.add_middleware(Observed, metrics=services.metrics)
    answer_errors_as_problems(app)
    for router in (*ROUTERS, *(each for addon in addons for each in addon.routers)):
        app.include_router(router)
    console.mount(app, {addon.name: addon.console for addon in addons if addon.console})
    app.openapi = cache(partial(openapi.describe, app))  # type: ignore[method-assign]
    return app
