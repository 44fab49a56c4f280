"""Reading a request's body: in memory, never on disk, and within limits of size and time."""

import asyncio
from collections.abc import Callable
from typing import Any

from fastapi import Request
from pydantic_core import from_json
from starlette.requests import ClientDisconnect
from starlette.types import Message

from app.api.problems import with_status
from app.errors import Malformed, TooLarge

MAX_UPLOAD_BYTES = 32 * 2**20
MAX_JSON_BYTES = 2**18
UPLOAD_SECONDS = 60


async def read_body(request: Request, limit: int, on_chunk: Callable[[int], None] | None = None) -> bytes:
    """The whole body. Raises if it exceeds `limit` bytes or is too slow. `on_chunk` gets each chunk's size."""
    too_large = TooLarge("body_too_large", f"The body may have at most {limit / 2**20:g} MB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks, size = [], 0
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                size += len(chunk)
                if size > limit:  # a chunked body announces no length
                    raise too_large
                if on_chunk:
                    on_chunk(len(chunk))
                chunks.append(chunk)
        return b"".join(chunks)
    except TimeoutError:
        raise with_status(408, "upload_timeout", f"The body must arrive within {UPLOAD_SECONDS} seconds.") from None
    except ClientDisconnect:
        raise Malformed("upload_incomplete", "The connection closed before the body had arrived.") from None
    finally:
        chunks.clear()  # a traceback would keep them


def parse_json(body: bytes) -> Any:
    """Parse strictly: NaN, lone surrogates and very deep nesting are refused."""
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise Malformed("invalid_json", f"The body is not valid JSON in UTF-8: {error}.") from None


async def with_checked_json(request: Request) -> Request:
    """The same request with its body checked and labelled as JSON, since `curl -d` labels it as a form."""
    body = (await read_body(request, MAX_JSON_BYTES)).strip()
    if body:
        parse_json(body)

    headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
    return replaying(Request({**request.scope, "headers": [*headers, (b"content-type", b"application/json")]}), body)


def replaying(request: Request, body: bytes) -> Request:
    """The same request, from which `body` can be read."""

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request(request.scope, receive)
