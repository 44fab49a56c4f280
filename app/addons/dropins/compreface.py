"""CompreFace's recognition API. The key selects the gallery."""

import math
from typing import Annotated
from uuid import UUID

from fastapi import Body, Depends, Query, Request, Response
from pydantic import BeforeValidator, ConfigDict, Field

from app.addons.dropins import shapes
from app.addons.dropins.gallery_photos import Collection, LabelledPhoto
from app.addons.dropins.shapes import corners, name_and_score
from app.api import uploads
from app.api.dialects import DialectRoute, Json, dialect_router
from app.api.guard import Admin, Enroller, Facegate, Identifier
from app.api.openapi import photo_body
from app.api.options import check_names, refuse_extras
from app.api.routes.common import JPEG
from app.api.upload_queue import PhotoBody
from app.errors import Conflict, FacegateError, Invalid, NotFound
from app.services.common.fields import Options, SubjectId
from app.services.identify.answers import Answer, FaceAnswer, IdentifyOptions, VerifyOptions
from app.services.people.enrolment_records import EnrolOptions
from app.services.people.subjects import NewSubject, SubjectChange
from app.vision.extraction import MAX_FACES

# Our codes, as CompreFace's status and code. Its code for anything else is 0.
_ERRORS = {
    "invalid_key": (404, 10),
    "image_not_found": (404, 11),
    "key_required": (400, 20),
    "invalid_request": (400, 26),
    "no_face": (400, 28),
    "several_faces": (400, 31),
    "subject_required": (400, 33),
    "no_image": (400, 34),
    "subject_not_found": (404, 42),
    "subject_exists": (400, 43),
}


class CompreFaceRoute(DialectRoute):
    def translate(self, error: FacegateError) -> tuple[int, Json]:
        status, code = _ERRORS.get(error.code, (400 if error.status == 422 else error.status, 0))
        return status, {"message": error.detail, "code": code}


router = dialect_router("CompreFace", "/api/v1", CompreFaceRoute, shapes.CompreFaceError)
FILE_BODY = photo_body("file")


class Probing(Options):
    limit: Annotated[int, Field(ge=0), BeforeValidator(lambda text: text or 0)] = 0  # 0 or empty for every face
    detect_faces: bool = True

    def native(self) -> Json:
        return {"max_faces": min(self.limit or MAX_FACES, MAX_FACES), "cropped": not self.detect_faces}


class Whose(Options):
    subject: Annotated[SubjectId | None, BeforeValidator(lambda text: text or None)] = None


class Deleting(Options):
    subject: SubjectId | None = None  # empty is refused: an unset variable or an unescaped # must not erase everyone


class Adding(Whose):
    detect_faces: bool = True


class Listing(Whose):
    page: int = Field(0, ge=0, lt=2**31)
    size: int = Field(20, ge=1, le=10_000)


class Named(Options):
    model_config = ConfigDict(extra="allow")  # so that `check_names` can refuse those that look meant to count

    subject: SubjectId


@router.post("/recognition/recognize", response_model=shapes.CompreFaceRecognition, openapi_extra=FILE_BODY)
def recognize(caller: Identifier, services: Facegate, query: Annotated[Probing, Query()], body: PhotoBody) -> Json:
    answer = services.identification.identify(caller, _file(body), IdentifyOptions(**query.native()))
    results = []
    for face in _faces(answer):
        subject, similarity = name_and_score(face)
        results.append({"box": _box(face), "subjects": [{"subject": subject, "similarity": similarity}]})
    return {"result": results}


@router.post(
    "/recognition/faces/{image_id}/verify", response_model=shapes.CompreFaceVerification, openapi_extra=FILE_BODY
)
def verify_face(
    caller: Identifier,
    services: Facegate,
    photos: Collection,
    image_id: str,
    query: Annotated[Probing, Query()],
    body: PhotoBody,
) -> Json:
    options = VerifyOptions(subject=photos.get(caller, _photo_id(image_id)).subject, **query.native())
    answer = services.identification.verify(caller, _file(body), options)
    return {"result": [{"box": _box(face), "similarity": name_and_score(face)[1]} for face in _faces(answer)]}


@router.post("/recognition/faces", status_code=201, response_model=shapes.CompreFaceExample, openapi_extra=FILE_BODY)
def add_face(caller: Enroller, services: Facegate, query: Annotated[Adding, Query()], body: PhotoBody) -> Json:
    if query.subject is None:
        raise Invalid("subject_required", "Say whose photo this is, as in ?subject=e-1042.")
    subject = services.subjects.id_ignoring_case(caller, query.subject)
    options = EnrolOptions(subject=subject, cropped=not query.detect_faces)
    [photo] = services.enrolment.enrol(caller, [_file(body)], options).photos
    assert photo.image_id, "a refusal of the only photo is raised"
    return _example(LabelledPhoto(photo.image_id, subject))


@router.get("/recognition/faces", response_model=shapes.CompreFaceExamples)
def list_faces(caller: Enroller, photos: Collection, query: Annotated[Listing, Query()]) -> Json:
    found, total = photos.slice(caller, query.subject, query.page * query.size, query.size)
    return {
        "faces": [_example(photo) for photo in found],
        "page_number": query.page,
        "page_size": query.size,
        "total_pages": math.ceil(total / query.size),
        "total_elements": total,
    }


@router.get("/recognition/faces/{image_id}/img", response_class=Response, responses=JPEG)
def read_face(caller: Admin, services: Facegate, photos: Collection, image_id: str) -> Response:
    photo = photos.get(caller, _photo_id(image_id))
    return Response(services.photos.jpeg(caller, None, photo.subject, photo.id), media_type="image/jpeg")


@router.delete("/recognition/faces", response_model=dict[str, int], dependencies=[Depends(refuse_extras)])
def delete_faces(caller: Admin, photos: Collection, query: Annotated[Deleting, Query()]) -> Json:
    return {"deleted": photos.erase_all(caller, query.subject)}


@router.delete("/recognition/faces/{image_id}", response_model=shapes.CompreFaceExample)
def delete_face(caller: Admin, photos: Collection, image_id: str) -> Json:
    photo = photos.get(caller, _photo_id(image_id))
    photos.erase_these(caller, [photo.id])
    return _example(photo)


@router.post("/recognition/faces/delete", response_model=list[shapes.CompreFaceExample])
def delete_listed_faces(caller: Admin, photos: Collection, image_ids: Annotated[list[str], Body()]) -> list[Json]:
    return [_example(photo) for photo in photos.erase_these(caller, [_photo_id(each) for each in image_ids])]


@router.post("/recognition/subjects", status_code=201)
def add_subject(caller: Enroller, services: Facegate, photos: Collection, request: Request, new: Named) -> Json:
    check_names(request, new.model_extra or ())
    subject = services.subjects.id_ignoring_case(caller, new.subject)
    if not photos.is_deleted(caller, subject):
        services.subjects.create(caller, None, NewSubject(id=subject))
    return {"subject": subject}


@router.get("/recognition/subjects", response_model=dict[str, list[str]])
@router.get("/recognition/subjects/", include_in_schema=False)
def list_subjects(caller: Enroller, photos: Collection) -> Json:
    return {"subjects": photos.labels(caller)}


@router.put("/recognition/subjects/{name}")
def rename_or_merge_subject(
    caller: Admin, services: Facegate, photos: Collection, request: Request, name: SubjectId, new: Named
) -> Json:
    check_names(request, new.model_extra or ())
    source, target = (services.subjects.id_ignoring_case(caller, each) for each in (name, new.subject))
    try:
        services.subjects.update(caller, None, source, SubjectChange(id=new.subject if target == source else target))
    except Conflict:
        photos.merge(caller, source, target)
    return {"updated": True}


@router.delete("/recognition/subjects/{name}")
def delete_subject(caller: Admin, services: Facegate, photos: Collection, name: SubjectId) -> Json:
    subject = services.subjects.id_ignoring_case(caller, name)
    if not photos.delete_labels(caller, subject):
        raise NotFound("subject_not_found", "Nobody in the gallery has this name.")
    return {"subject": subject}


@router.delete("/recognition/subjects", response_model=dict[str, int], dependencies=[Depends(refuse_extras)])
def delete_subjects(caller: Admin, photos: Collection) -> Json:
    return {"deleted": photos.delete_labels(caller, None)}


@router.api_route("/{rest:path}", methods=["GET", "POST", "PUT", "DELETE"], include_in_schema=False)
async def unsupported(_caller: Identifier) -> None:
    raise NotFound("not_supported", "Facegate lacks this part of CompreFace's API. See docs/drop-in-apis.md.")


def _file(body: uploads.Body) -> bytes:
    upload = uploads.unpack(body, image_field="file")
    if not upload.images:
        raise Invalid("no_image", "Send the photo as the multipart part `file`, or as base64 in JSON `file`.")
    upload.check_fields(body.request)
    return upload.only_image()


def _faces(answer: Answer) -> list[FaceAnswer]:
    if not answer.faces:
        raise Invalid("no_face", "No face was found in the image.")
    return answer.faces


def _box(face: FaceAnswer) -> Json:
    return {"probability": round(face.confidence, 5)} | corners(face.box)


def _example(photo: LabelledPhoto) -> Json:
    """Typed clients parse an image id as a UUID, so the photo's number is written as one."""
    return {"image_id": str(UUID(int=photo.id)), "subject": photo.subject}


def _photo_id(image_id: str) -> int:
    """0, which no photo has, for an id that was not made here."""
    try:
        number = UUID(image_id).int
    except ValueError:
        return 0
    return number if number < 2**63 else 0
