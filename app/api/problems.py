"""Every error, as an RFC 9457 problem document."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ConfigDict, Field
from starlette.exceptions import HTTPException

from app.errors import FacegateError, Invalid
from app.services.common.fields import Record

MEDIA_TYPE = "application/problem+json"


class Problem(Record):
    model_config = ConfigDict(extra="allow")

    type: str = "about:blank"
    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    code: str = Field(examples=["subject_not_found"])
    """Stable, for programs."""
    detail: str = Field(examples=["Nobody in the gallery default has this id."])
    """What to do about it, for people."""


def problem_response(error: FacegateError, headers: Mapping[str, str] | None = None) -> JSONResponse:
    problem = Problem.model_validate(
        {"title": HTTPStatus(error.status).phrase, "status": error.status, "code": error.code, "detail": error.detail}
        | error.extra
    )
    return JSONResponse(problem.model_dump(mode="json"), error.status, headers or headers_for(error), MEDIA_TYPE)


def headers_for(error: FacegateError) -> dict[str, str]:
    if error.status in (429, 503):
        return {"Retry-After": str(error.extra.get("retry_after", 1))}
    return {"WWW-Authenticate": 'Bearer realm="Facegate"'} if error.status == 401 else {}


def invalid_request(errors: Sequence[Any]) -> Invalid:
    """One error from pydantic's list. It names each wrong field, and does not repeat what was sent."""
    faults = []
    for error in errors[:5]:
        path = (
            error["loc"][1:] if len(error["loc"]) > 1 and error["loc"][0] in ("body", "query", "path") else error["loc"]
        )
        faults.append({"name": ".".join(map(str, path)), "message": error["msg"].removeprefix("Value error, ")})
    return Invalid(
        "invalid_request", "; ".join("{name}: {message}".format(**each) for each in faults) + ".", fields=faults
    )


def with_status(status: int, code: str, detail: str) -> FacegateError:
    error = FacegateError(code, detail)
    error.status = status
    return error


def answer_errors_as_problems(app: FastAPI) -> None:
    @app.exception_handler(FacegateError)
    async def ours(request: Request, error: FacegateError) -> JSONResponse:
        # Some cameras send Basic only when challenged. A browser would show its own password prompt.
        for_cameras = request.url.path.endswith(("/v1/identify", "/v1/verify", "/attempts"))
        if error.code == "key_required" and for_cameras and "sec-fetch-mode" not in request.headers:
            return problem_response(error, {"WWW-Authenticate": 'Basic realm="Facegate"'})
        return problem_response(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_request: Request, error: RequestValidationError) -> JSONResponse:
        return problem_response(invalid_request(error.errors()))

    @app.exception_handler(HTTPException)
    async def routing(_request: Request, error: HTTPException) -> JSONResponse:
        code = HTTPStatus(error.status_code).name.lower()
        return problem_response(with_status(error.status_code, code, f"{error.detail}. See /docs."), error.headers)
