"""People and their photos."""

from typing import Annotated

from fastapi import Path, Query, Response

from app.api.guard import Admin, Enroller, Facegate
from app.api.routes.common import Id, InGallery, guarded_router
from app.services.common.fields import SubjectId
from app.services.common.paging import Page
from app.services.people.photos import Export, Photo, PhotoQuery
from app.services.people.subjects import NewSubject, Subject, SubjectChange, SubjectQuery

router = guarded_router("Subjects")

Who = Annotated[SubjectId, Path(examples=["e-1042"])]


@router.get("/subjects")
def list_subjects(caller: Enroller, services: Facegate, query: Annotated[SubjectQuery, Query()]) -> Page[Subject]:
    """By default in the order they were created."""
    return services.subjects.page(caller, query)


@router.post("/subjects", status_code=201)
def create_subject(caller: Enroller, services: Facegate, new: NewSubject, gallery: InGallery = None) -> Subject:
    """Make a person's record ahead of their photos."""
    return services.subjects.create(caller, gallery, new)


@router.get("/subjects/{id}")
def read_subject(caller: Enroller, services: Facegate, id: Who, gallery: InGallery = None) -> Subject:
    return services.subjects.get(caller, gallery, id)


@router.patch("/subjects/{id}")
def update_subject(
    caller: Admin, services: Facegate, id: Who, change: SubjectChange, gallery: InGallery = None
) -> Subject:
    """Edit, rename or suspend. It counts from the next request."""
    return services.subjects.update(caller, gallery, id, change)


@router.post("/subjects/{id}/end-visit")
def end_visit(caller: Enroller, services: Facegate, id: Who, gallery: InGallery = None) -> Subject:
    """Bring `valid_until` forward to now. An enroll key may, if the person has `valid_until` or `erase_after`."""
    return services.subjects.end_visit(caller, gallery, id)


@router.delete("/subjects/{id}", status_code=204, response_class=Response)
def erase_subject(caller: Admin, services: Facegate, id: Who, gallery: InGallery = None) -> None:
    """Erase their photos, vectors and template, every model trained on them, and their identity in the audit log."""
    services.erasure.erase_subject(caller, gallery, id)


@router.get("/subjects/{id}/export")
def export_subject(caller: Admin, services: Facegate, id: Who, gallery: InGallery = None) -> Export:
    """All that is held on one person."""
    return services.photos.export(caller, gallery, id)


@router.get("/subjects/{id}/images")
def list_images(caller: Enroller, services: Facegate, id: Who, query: Annotated[PhotoQuery, Query()]) -> Page[Photo]:
    return services.photos.page(caller, id, query)


@router.get(
    "/subjects/{id}/images/{image_id}", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
def read_image(caller: Admin, services: Facegate, id: Who, image_id: Id, gallery: InGallery = None) -> Response:
    """The stored portrait: the face with a margin, and no metadata. The viewing is logged."""
    return Response(services.photos.jpeg(caller, gallery, id, image_id), media_type="image/jpeg")


@router.delete("/subjects/{id}/images/{image_id}", status_code=204, response_class=Response)
def erase_image(caller: Admin, services: Facegate, id: Who, image_id: Id, gallery: InGallery = None) -> None:
    """Erase one photo, and every model trained on it."""
    services.erasure.erase_photo(caller, gallery, id, image_id)
