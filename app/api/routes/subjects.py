"""People, their photos and their learnt faces."""

from typing import Annotated, Literal

from fastapi import Path, Query, Response

from app.api.guard import Admin, Enroller, Facegate, Finder, Privacy
from app.api.routes.common import JPEG, Id, InGallery, guarded_router
from app.services.common.fields import GalleryName, SubjectId
from app.services.common.paging import Page
from app.services.people.listing import Group, InOneGallery, SubjectQuery
from app.services.people.photos import Export, LearnedFace, Photo
from app.services.people.subjects import NewSubject, NewVisit, Subject, SubjectChange

router = guarded_router("Subjects")

Who = Annotated[SubjectId, Path(examples=["e-1042"])]


@router.get("/subjects")
def list_subjects(caller: Finder, services: Facegate, query: Annotated[SubjectQuery, Query()]) -> Page[Subject]:
    """By default in the order they were created."""
    return services.subjects.page(caller, query)


@router.get("/groups")
def list_groups(caller: Finder, services: Facegate, query: Annotated[InOneGallery, Query()]) -> Page[Group]:
    """The groups that anyone in the gallery has, by name, with their sizes."""
    return services.subjects.groups(caller, query)


@router.post("/subjects", status_code=201)
def create_subject(caller: Enroller, services: Facegate, new: NewSubject, gallery: InGallery = None) -> Subject:
    """Make a person's record ahead of their photos."""
    return services.subjects.create(caller, gallery, new)


@router.get("/subjects/{id}")
def read_subject(caller: Finder, services: Facegate, id: Who, gallery: InGallery = None) -> Subject:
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


@router.post("/subjects/{id}/new-visit")
def new_visit(caller: Enroller, services: Facegate, id: Who, visit: NewVisit, gallery: InGallery = None) -> Subject:
    """Give a returning visitor new dates. An enroll key may, if their record has an end and only the key's `groups`."""
    return services.subjects.new_visit(caller, gallery, id, visit)


@router.delete("/subjects/{id}", status_code=204, response_class=Response)
def erase_subject(caller: Privacy, services: Facegate, id: Who, gallery: InGallery = None) -> None:
    """Erase their photos, vectors and template, every model trained on them, and their identity in the audit log."""
    services.erasure.erase_subject(caller, gallery, id)


@router.get("/subjects/{id}/export", response_model=Export, responses={200: {"content": {"application/zip": {}}}})
def export_subject(
    caller: Privacy, services: Facegate, id: Who, gallery: InGallery = None, format: Literal["json", "zip"] = "json"
) -> Export | Response:
    """All that is held on one person. The zip is for them to read: a page, their photos and their events."""
    if format == "json":
        return services.photos.export(caller, gallery, id)
    download = {"Content-Disposition": 'attachment; filename="personal-data.zip"'}
    return Response(services.photos.export_zip(caller, gallery, id), media_type="application/zip", headers=download)


@router.get("/subjects/{id}/images")
def list_images(caller: Finder, services: Facegate, id: Who, query: Annotated[InOneGallery, Query()]) -> Page[Photo]:
    return services.photos.page(caller, id, query)


@router.get("/subjects/{id}/images/{image_id}", response_class=Response, responses=JPEG)
def read_image(caller: Privacy, services: Facegate, id: Who, image_id: Id, gallery: InGallery = None) -> Response:
    """The stored portrait: the face with a margin, and no metadata. The viewing is logged."""
    return Response(services.photos.jpeg(caller, gallery, id, image_id), media_type="image/jpeg")


@router.delete("/subjects/{id}/images/{image_id}", status_code=204, response_class=Response)
def erase_image(caller: Privacy, services: Facegate, id: Who, image_id: Id, gallery: InGallery = None) -> None:
    """Erase one photo, and every model trained on it."""
    services.erasure.erase_photo(caller, gallery, id, image_id)


@router.get("/subjects/{id}/learned")
def list_learned(
    caller: Finder, services: Facegate, id: Who, query: Annotated[InOneGallery, Query()]
) -> Page[LearnedFace]:
    """The faces from visits that count in this person's template. Oldest first."""
    return services.photos.learned(caller, id, query)


@router.get("/subjects/{id}/learned/{face_id}", response_class=Response, responses=JPEG)
def read_learned(caller: Privacy, services: Facegate, id: Who, face_id: Id, gallery: InGallery = None) -> Response:
    """The face with a margin. The viewing is logged."""
    return Response(services.photos.jpeg(caller, gallery, id, face_id, learned=True), media_type="image/jpeg")


@router.delete("/subjects/{id}/learned", status_code=204, response_class=Response)
def remove_learned(caller: Privacy, services: Facegate, id: Who, gallery: InGallery = None) -> None:
    """Their template is then made of their enrolled photos alone."""
    services.erasure.forget_learned(caller, gallery, id)


@router.delete("/galleries/{name}/learned", status_code=204, response_class=Response)
def remove_all_learned(
    caller: Privacy, services: Facegate, name: Annotated[GalleryName, Path(examples=["default"])]
) -> None:
    """Everyone's. Learning goes on unless the gallery's `learning` is `off`."""
    services.erasure.forget_learned(caller, name)
