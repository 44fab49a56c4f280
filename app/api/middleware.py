"""What every request passes through: its id, security headers, CORS, a log line and a timing."""

import logging
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from time import perf_counter

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import logs
from app.api.problems import problem_response
from app.errors import FacegateError
from app.services.state.metrics import Metrics

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", CONTENT_SECURITY_POLICY.encode()),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
]
_QUIET_ROUTES = {"/healthz", "/readyz", "/metrics"}
_REQUEST_ID = re.compile(r"[A-Za-z0-9_-]{8,64}")
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d{1,5})?")
_SHOWN_TO_PAGES = ["Content-Disposition", "ETag", "Idempotent-Replayed", "Location", "Retry-After", "X-Request-ID"]

log = logging.getLogger(__name__)


def allow_origins(app: FastAPI, setting: str) -> None:
    """Let pages of these origins call the API. Cookies are not allowed, so a page must know a key itself."""
    if origins := [_origin(each) for each in re.findall(r"[^\s,\"']+", re.sub(r"^\[(.*)]$", r"\1", setting))]:
        app.add_middleware(_Cors, origins=origins)


def _origin(text: str) -> str:
    """As a browser writes it."""
    origin = re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", text.lower().removesuffix("/"))
    if origin != "*" and not _ORIGIN.fullmatch(origin):
        raise FacegateError(
            "bad_cors_origin",
            f"FACEGATE_CORS_ORIGINS: {text} is no origin. Give a scheme and a host with no path, such as "
            "https://app.example, and put commas between several.",
        )
    return origin


class _Cors:
    """Only for `/v1`, since an add-on's routes may have rules of their own."""

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        self._app = app
        self._open = CORSMiddleware(app, origins, ["*"], ["*"], expose_headers=_SHOWN_TO_PAGES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        await (self._open if path.startswith("/v1/") else self._app)(scope, receive, send)


@dataclass(frozen=True)
class Observed:
    """An unexpected error becomes a 500."""

    app: ASGIApp
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = perf_counter(), 0
        scope.setdefault("state", {})["arrived_at"] = datetime.now(UTC)
        offered = Headers(scope=scope).get("x-request-id", "")
        request_id = offered if _REQUEST_ID.fullmatch(offered) else secrets.token_hex(8)
        token = logs.request_id.set(request_id)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS, (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self.app(scope, receive, send_with_headers)
        except Exception:
            log.exception("Request failed")
            if not status:
                error = FacegateError("internal_error", f"Something broke. The log has it under {request_id}.")
                await problem_response(error)(scope, receive, send_with_headers)
        finally:
            self._observe(scope, status, perf_counter() - started)
            logs.request_id.reset(token)
        return None

    def _observe(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern, because a path or a query may name a person.
        route = getattr(scope.get("route"), "path", "unmatched")
        self.metrics.observe_request(route, status, seconds)
        fields = {"method": scope["method"], "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        fields["key_id"] = scope["state"].get("key_id")
        quiet = route in _QUIET_ROUTES and status == 200
        log.log(logging.DEBUG if quiet else _level_for(status), "Request", extra={"fields": fields})


def _level_for(status: int) -> int:
    """A 503 usually passes by itself. Any other failure of the server's, such as a full disk, needs a person."""
    return logging.INFO if status < 500 else logging.WARNING if status == 503 else logging.ERROR
