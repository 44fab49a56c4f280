"""Gives every request an id, security headers, a log line and a timing. An unexpected error becomes a 500."""

import logging
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from time import perf_counter

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import logs
from app.api.problems import problem_response
from app.errors import FacegateError
from app.services.common.metrics import Metrics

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

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Observed:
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
