"""The routes that take photos."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel

from app.api.guard import Enroller, Facegate, Identifier
from app.api.openapi import PHOTO_BODY
from app.api.routes.common import guarded_router
from app.api.upload_queue import PhotoBody
from app.api.uploads import unpack_with_options
from app.services.identify.answers import Answer, IdentifyOptions, VerifyOptions
from app.services.identify.comparing import Compared, CompareOptions, compare_photos
from app.services.people.enrolment_records import Enrolled, EnrolOptions

router = guarded_router("Faces")


@router.post("/identify", response_model=Answer, openapi_extra=PHOTO_BODY)
def identify(
    caller: Identifier,
    services: Facegate,
    request: Request,
    query: Annotated[IdentifyOptions, Query()],
    body: PhotoBody,
) -> Response:
    """Who is this? A stranger is `unknown`, with status 200. Up to ten photos of one person get one decision."""
    upload, options = unpack_with_options(body, query, request.query_params)
    return _json(services.identification.identify(caller, upload.all_images(), options))


@router.post("/verify", response_model=Answer, openapi_extra=PHOTO_BODY)
def verify(
    caller: Identifier, services: Facegate, request: Request, query: Annotated[VerifyOptions, Query()], body: PhotoBody
) -> Response:
    """Is this the person with that id or badge number? Up to ten photos of one person get one decision."""
    upload, options = unpack_with_options(body, query, request.query_params)
    return _json(services.identification.verify(caller, upload.all_images(), options))


@router.post("/compare", openapi_extra=PHOTO_BODY)
def compare(
    caller: Identifier, services: Facegate, request: Request, query: Annotated[CompareOptions, Query()], body: PhotoBody
) -> Compared:
    """Do these two photos show one person? Nothing is stored or logged."""
    upload, options = unpack_with_options(body, query, request.query_params)
    return compare_photos(services.pipelines, caller, upload.all_images(), options)


@router.post("/enroll", status_code=201, openapi_extra=PHOTO_BODY)
def enroll(
    caller: Enroller, services: Facegate, request: Request, query: Annotated[EnrolOptions, Query()], body: PhotoBody
) -> Enrolled:
    """Add photos to a person, who is recognised from the next request on. If none is usable, nothing is stored."""
    upload, options = unpack_with_options(body, query, request.query_params)
    return services.enrolment.enrol(caller, upload.all_images(), options)


def _json(answer: BaseModel) -> Response:
    """Serialised here, because returning the model would cost a second trip through the thread pool."""
    return Response(answer.model_dump_json(), media_type="application/json")
