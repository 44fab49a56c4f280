"""`Idempotency-Key`: a POST that is sent again gets its first answer, and has no second effect."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any

import anyio
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError

from app.api.bodies import replaying
from app.api.upload_queue import UploadQueue
from app.api.uploads import Body
from app.errors import Conflict, FacegateError, Invalid
from app.services.auth.replies import MAX_BODY_BYTES, Replies, Reply, Retryable
from app.storage.database import watching_commits

HEADER = "idempotency-key"
MAX_LENGTH = 255
WAIT_SECONDS = 5  # for the first request to end
_DATABASE_FAULTS = ("database_unavailable", "database_busy")
_KEPT_HEADERS = ("content-type", "location", "etag")
_SUBJECT_FIELDS = ("subject", "userid", "id")  # every other `id` in an answer is a number


async def at_most_once(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
    """Call `handle`, unless the request's key has sent this Idempotency-Key before. A refusal is not remembered."""
    if not 0 < len(token := request.headers[HEADER].strip()) <= MAX_LENGTH:
        raise Invalid("invalid_request", f"Idempotency-Key: must have 1 to {MAX_LENGTH} characters, such as a UUID.")
    queue: UploadQueue = request.app.state.upload_queue
    replies: Replies = request.app.state.services.replies
    async with queue.receive(request) as body:
        content = await run_in_threadpool(_digest, request, body)
        retryable = Retryable(request.state.key_id, request.state.api_key, token, content, request.state.is_door)
        if reply := await _claim_or_recall(replies, retryable):
            return Response(reply.body, reply.status, reply.headers | {"Idempotent-Replayed": "true"})
    try:
        with watching_commits() as commit_sent:
            response = await handle(replaying(request, body.data))
    except (FacegateError, RequestValidationError) as error:
        may_have_effect = commit_sent.is_set() and isinstance(error, FacegateError) and error.code in _DATABASE_FAULTS
        if not may_have_effect:
            with suppress(FacegateError):
                await run_in_threadpool(replies.abandon, retryable)
        raise
    headers = {name: response.headers[name] for name in _KEPT_HEADERS if name in response.headers}
    answer = bytes(response.body)
    # Only in JSON can the people be found whose erasure must reach the answer.
    is_kept = not answer or ("json" in headers.get("content-type", "") and len(answer) <= MAX_BODY_BYTES)
    reply = Reply(response.status_code, headers, answer if is_kept else None)
    people = set(_people_in(json.loads(reply.body))) if reply.body else set()
    with suppress(FacegateError):  # the request has succeeded, and its token stays claimed
        await run_in_threadpool(replies.finish, retryable, reply, people)
    return response


async def _claim_or_recall(replies: Replies, request: Retryable) -> Reply | None:
    """None if this request is the first, and else the first one's answer."""
    deadline = anyio.current_time() + WAIT_SECONDS
    while not await run_in_threadpool(replies.begin, request):
        if reply := await run_in_threadpool(replies.earlier, request):
            return reply
        if anyio.current_time() > deadline:
            detail = "The first request with this Idempotency-Key has not answered. Try later, or check its effect."
            raise Conflict("request_in_progress", detail)
        await anyio.sleep(0.1)
    return None


def _digest(request: Request, body: Body) -> bytes:
    """Of the address and the body. A multipart boundary is left out, since clients choose a new one each time."""
    digest = hashlib.sha256(json.dumps([request.url.path, sorted(request.query_params.multi_items())]).encode())
    digest.update(body.data.replace(b"--" + body.boundary, b"--") if body.boundary else body.data)
    return digest.digest()


def _people_in(answer: Any) -> Iterator[str]:
    """The subject ids anywhere in a JSON answer."""
    if isinstance(answer, dict):
        yield from (
            answer[name] for name in _SUBJECT_FIELDS if isinstance(answer.get(name), str) and answer[name] != "unknown"
        )
        yield from (each for each in answer.get("faces") or () if isinstance(each, str))  # DeepStack's list
        answer = [value for name, value in answer.items() if name != "metadata"]
    for part in answer if isinstance(answer, list) else ():
        yield from _people_in(part)
