"""An enrolment's request and answer."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from app.services.common.fields import (
    Document,
    GalleryName,
    Line,
    Moment,
    Options,
    Record,
    Rotation,
    SubjectId,
    is_none,
)
from app.services.people.subjects import Consent, SubjectFields
from app.services.state.subject import Status
from app.vision.face import Box


def _from_json(value: object) -> object:
    """A query or a form holds only text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError("must be JSON") from None


def _as_list(value: object) -> object:
    return (_from_json(value) if value.startswith("[") else [value]) if isinstance(value, str) else value


class EnrolOptions(Options):
    subject: SubjectId | None = Field(None, examples=["e-1042"])
    """Required, here or beside the image. The subject is created if new."""
    gallery: GalleryName | None = None
    """By default the key's own gallery, or else `default`."""
    cropped: bool = False
    """The images are face crops already."""
    rotate: Rotation = 0
    """Turn the images clockwise by 90, 180 or 270 degrees first."""
    create: bool = True
    """False answers 404 for a missing subject, so that a late upload cannot bring back someone who was erased."""
    force: bool = False
    """Admins only: take the main face, and skip the quality and duplicate checks."""
    confirm: bool = False
    """Admins only: the photos show this person, even if they are unlike the others."""
    skip_deleted: bool = False
    """Refuse a photo that was deleted from this person, so that running an import again does not bring it back."""

    name: Line | None = None
    """This and the fields below fill a new subject's record. For one that exists, they must equal the record's."""
    badge: Line | None = None
    groups: Annotated[list[Line] | None, BeforeValidator(_as_list)] = Field(None, max_length=100)
    """In a query, repeat it for each group. In a form, send one group or a JSON list."""
    active: bool | None = None
    valid_from: Moment | None = None
    valid_until: Moment | None = None
    erase_after: Moment | None = None
    consent: Annotated[Consent | None, BeforeValidator(_from_json)] = None
    """In a query or a form, as JSON text."""
    metadata: Annotated[Document | None, BeforeValidator(_from_json)] = None
    """In a query or a form, as JSON text."""

    def record(self) -> dict[str, Any]:
        """Those of the record's fields that were sent."""
        return {name: value for name in SubjectFields.model_fields if (value := getattr(self, name)) is not None}


class Holder(Record):
    id: str
    name: str | None
    status: Status


class PhotoResult(Record):
    status: Literal["stored", "already_stored", "refused"]
    image_id: int | None = None
    box: Box | None = None
    code: str | None = Field(None, examples=[None])
    """Why it was refused."""
    detail: str | None = Field(None, examples=[None])
    holder: Holder | None = Field(None, exclude_if=is_none)
    """With `already_enrolled`: whose face it is. An enroll key is told only of a visitor whom it may let in again."""


class Enrolled(Record):
    subject: str = Field(examples=["e-1042"])
    gallery: str = Field(examples=["default"])
    created: bool
    """Whether the subject is new."""
    photos: list[PhotoResult]
    """In the order they were sent."""
