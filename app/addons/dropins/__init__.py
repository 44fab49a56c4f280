"""Other products' APIs over the same use cases, so that their clients work unchanged."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from app.addons.contract import Addon
from app.addons.dropins import compreface, deepstack


class CompreFaceCors:
    """Any page may call CompreFace's routes, as its JavaScript client does, if it knows a key itself."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._open = CORSMiddleware(app, allow_origins=["*"], allow_methods=["*"], allow_headers=["x-api-key"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._open if scope.get("path", "").startswith("/api/v1/") else self._app)(scope, receive, send)


ADDON = Addon(name="dropins", routers=[compreface.router, deepstack.router], middleware=[CompreFaceCors])
