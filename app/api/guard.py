"""Checks each request's key, role and option names before its body is read. Every route must name a right."""

import base64
import json
import re
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import anyio
from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute

from app.api import idempotency
from app.api.bodies import MAX_JSON_BYTES, read_body, with_checked_json
from app.api.options import RouteNames, check_names, check_query
from app.api.upload_queue import arrived_body, body_in_turn
from app.api.uploads import Body, field_names
from app.errors import Forbidden, Unauthenticated
from app.services.common.callers import Caller, Right
from app.services.common.fields import Tagged
from app.services.container import Services
from app.storage.patience import ADMINISTRATION, DOOR, PROMPT, database_unavailable, waiting
from app.vision.imaging.limits import refusing_without_memory

DATABASE_PATIENCE_SECONDS = 5
SESSION_COOKIE = "facegate_session"  # holds the short-lived key of a person who signed in
_PATH_PREFIX = re.compile(r"(/[\w.~%-]+)+", re.ASCII)

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


@dataclass(frozen=True)
class Guard:
    """A route's dependency that requires a key whose role has `right`."""

    right: Right
    for_door_keys: bool = False  # keys that are bound to a door pass too

    async def __call__(self, request: Request) -> Caller:
        caller: Caller = request.state.caller
        return caller

    async def admit(self, request: Request) -> None:
        """Check the key in the headers, and keep its `Caller` on the request."""
        secret, sent_as = _presented_key(request)
        try:
            caller = await self.caller_with(request, secret)
        except Unauthenticated as error:
            if sent_as == "cookie":
                error.detail = "Your session has ended. Sign in again."
            raise
        # A browser replays Basic credentials to any page that asks, so they must not carry much power.
        if sent_as == "basic" and caller.role != "identify":
            raise Forbidden("basic_not_allowed", "Only identify keys work as HTTP Basic. Use a Bearer header.")
        if sent_as == "cookie" and not caller.is_operator:
            raise Unauthenticated("invalid_key", "An API key does not work as a cookie. Use a Bearer header.")
        request.state.caller = caller

    async def caller_with(self, request: Request, secret: str) -> Caller:
        """The caller that `secret` belongs to, after the rate limit and the role are checked."""
        services = await _services(request)
        caller = await _authenticate(services, secret)
        request.state.key_id, request.state.api_key = caller.key_id, secret
        request.state.is_door = self.right == "identify"
        services.rate_limits.spend(caller)
        if caller.door and not self.for_door_keys:
            raise Forbidden("door_key", f"This key is bound to a door. Use POST /v1/doors/{caller.door}/attempts.")
        caller.require(self.right)
        return replace(caller, asked_at=request.state.arrived_at, if_match=_if_match(request))


class GuardedRoute(APIRoute):
    """A route that runs its `Guard` first."""

    @property
    def guard(self) -> Guard:
        guards = [each.call for each in self.dependant.dependencies if isinstance(each.call, Guard)]
        if len(guards) != 1:
            raise TypeError(f"{self.path} must take exactly one guard, such as Admin")
        return guards[0]

    @cached_property
    def names(self) -> RouteNames:
        return RouteNames.of(self, self.guard.right)

    @property
    def is_tagged(self) -> bool:
        return isinstance(self.response_model, type) and issubclass(self.response_model, Tagged)

    async def admit(self, request: Request) -> Request:
        """Check the key. Returns the request to carry on with."""
        await self.guard.admit(request)
        return request

    def get_route_handler(self) -> Handler:
        handle, _ = super().get_route_handler(), self.guard  # a route without a guard fails here, at start-up
        reads_photos = any(each.call in (arrived_body, body_in_turn) for each in self.dependant.dependencies)
        patience = ADMINISTRATION if not reads_photos else DOOR if self.guard.right == "identify" else PROMPT

        async def with_checked_body(request: Request) -> Response:
            if self.body_field:
                request = await with_checked_json(request)
            elif not reads_photos and ("content-length" in request.headers or "transfer-encoding" in request.headers):
                check_names(request, field_names(Body(await read_body(request, MAX_JSON_BYTES), request)))
            response = await handle(request)
            if self.is_tagged and (etag := json.loads(bytes(response.body)).get("etag")):
                response.headers["ETag"] = etag
            return response

        async def guarded(request: Request) -> Response:
            request = await self.admit(request)
            check_query(request)
            await request.app.state.upload_queue.give_way(request)
            with waiting(patience), refusing_without_memory():
                if request.method == "POST" and idempotency.HEADER in request.headers:
                    return _behind_proxy(request, await idempotency.at_most_once(request, with_checked_body))
                return _behind_proxy(request, await with_checked_body(request))

        return guarded


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


async def _authenticate(services: Services, secret: str) -> Caller:
    with waiting(PROMPT):
        if services.database.sqlite_file:  # a reader waits for nobody there, and a thread costs more than the query
            return services.keys.authenticate(secret)
        with anyio.move_on_after(DATABASE_PATIENCE_SECONDS):
            return await anyio.to_thread.run_sync(services.keys.authenticate, secret, abandon_on_cancel=True)
    raise database_unavailable()


def _behind_proxy(request: Request, response: Response) -> Response:
    """Put the path under which a proxy serves Facegate in front of a `Location`."""
    if "location" in response.headers:
        prefix = request.headers.get("x-forwarded-prefix", request.scope.get("root_path", "")).rstrip("/")
        if _PATH_PREFIX.fullmatch(prefix):
            response.headers["location"] = prefix + response.headers["location"]
    return response


def _if_match(request: Request) -> frozenset[str] | None:
    """The tags that the request names, or None for any. A proxy may have made them weak, and a shell bare."""
    if not (headers := request.headers.getlist("if-match")):
        return None
    tags = [each.strip().removeprefix("W/").strip('"') for each in ",".join(headers).split(",")]
    return None if tags == ["*"] else frozenset(f'"{tag}"' for tag in tags)


def _presented_key(request: Request) -> tuple[str, Literal["header", "basic", "cookie"]]:
    """The key, and how it came."""
    if key := request.headers.get("x-api-key"):
        return key, "header"
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and credentials.strip():
        return credentials.strip(), "header"
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(credentials).decode().partition(":")
            return password or user, "basic"
    if session := request.cookies.get(SESSION_COOKIE):
        if not _is_from_own_page(request):
            raise Forbidden("cross_site", "A session works only from Facegate's own pages. Use an API key.")
        return session, "cookie"
    raise Unauthenticated("key_required", "Send an API key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`.")


def _is_from_own_page(request: Request) -> bool:
    """Browsers send Sec-Fetch-Site only over HTTPS and to localhost, but Origin with every request that writes."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin" or (site == "none" and request.method == "GET")
    if origin := request.headers.get("origin"):
        return origin.partition("://")[2] == request.headers.get("host")
    return request.method == "GET"


def part(build: Callable[[Services], object]) -> Any:
    """A dependency on an add-on's use cases: see `Services.part`."""

    async def find(request: Request) -> object:
        return request.app.state.services.part(build)

    return Depends(find)


Identifier = Annotated[Caller, Depends(Guard("identify"))]
Terminal = Annotated[Caller, Depends(Guard("identify", for_door_keys=True))]
Monitor = Annotated[Caller, Depends(Guard("status"))]
AnyKey = Annotated[Caller, Depends(Guard("status", for_door_keys=True))]
Enroller = Annotated[Caller, Depends(Guard("enroll"))]
Finder = Annotated[Caller, Depends(Guard("find"))]
Privacy = Annotated[Caller, Depends(Guard("privacy"))]
LogReader = Annotated[Caller, Depends(Guard("log"))]
Viewer = Annotated[Caller, Depends(Guard("doors"))]
Operator = Annotated[Caller, Depends(Guard("operate"))]
Provisioner = Annotated[Caller, Depends(Guard("scim"))]
Admin = Annotated[Caller, Depends(Guard("admin"))]
Facegate = Annotated[Services, Depends(_services)]
