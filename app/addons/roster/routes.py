"""Importing a roster's records. The photos follow through /v1/enroll."""

from typing import Annotated, Any, TypeVar

from fastapi import Depends, Query, Response
from pydantic import Field, TypeAdapter, ValidationError

from app.addons.roster.imports import Imports, photos_in_zip
from app.addons.roster.opening import MAX_FILES
from app.addons.roster.shapes import MAX_ROWS, Details, ImportOptions, ImportPreview, PlanOptions, RosterPhoto
from app.api.guard import Enroller, part
from app.api.options import MAX_NAME_LENGTH, refuse_extras
from app.api.problems import invalid_request
from app.api.routes.common import guarded_router
from app.api.upload_queue import ArrivedBody
from app.api.uploads import Body, multipart_parts
from app.errors import Invalid, TooLarge

router = guarded_router("Imports")
router.dependencies.append(Depends(refuse_extras))  # an ignored `preview=true` would change every record

T = TypeVar("T")
Importing = Annotated[Imports, part(Imports)]

MAX_JSON_VALUES = 5_000_000

_PEOPLE = TypeAdapter[list[Details]](Annotated[list[Details], Field(min_length=1, max_length=MAX_ROWS, fail_fast=True)])
_NAMES = TypeAdapter[list[str]](
    Annotated[list[Annotated[str, Field(max_length=1024)]], Field(max_length=MAX_FILES, fail_fast=True)]
)
_FILE = {"type": "string", "format": "binary"}
_PARTS = {
    "roster": _FILE | {"description": "CSV, xlsx, or a zip that holds one of them and the photos."},
    "photos": _FILE | {"description": "A zip of photos. Only its index is read, so its last 16 MB will do."},
    "photo_names": {"type": "string", "description": "Instead of `photos`: their paths, as a JSON array."},
}


def _body(media_type: str, **schema: Any) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


@router.post(
    "/imports",
    response_model=ImportPreview,
    openapi_extra=_body("multipart/form-data", type="object", required=["roster"], properties=_PARTS),
)
def import_roster(
    caller: Enroller, imports: Importing, query: Annotated[ImportOptions, Query()], body: ArrivedBody
) -> Response:
    """Write a roster's records, or with `dry_run` say what would change. Photos are joined to ids, not stored."""
    parts = _named_parts(body)
    if "roster" not in parts or parts.keys() >= {"photos", "photo_names"}:
        raise Invalid("invalid_request", "Send the file as the part `roster`, and either `photos` or `photo_names`.")
    photos = photos_in_zip(parts["photos"]) if "photos" in parts else None
    if "photo_names" in parts:
        photos = {name.replace("\\", "/"): RosterPhoto(file=name) for name in _parsed(_NAMES, parts["photo_names"])}
    return _json(imports.of_file(caller, parts["roster"], query, photos))


@router.post(
    "/imports/records",
    response_model=ImportPreview,
    openapi_extra=_body("application/json", type="array", minItems=1, items=Details.model_json_schema()),
)
def import_records(
    caller: Enroller, imports: Importing, query: Annotated[PlanOptions, Query()], body: ArrivedBody
) -> Response:
    """The same for people who are sent as JSON. A field that is null or absent stays as it is."""
    return _json(imports.of_people(caller, _parsed(_PEOPLE, body.data), query))


def _named_parts(body: Body) -> dict[str, bytes]:
    """The parts of a multipart body. Any other body has none."""
    parts: dict[str, bytes] = {}
    for name, content, _ in multipart_parts(body.data, body.boundary) if body.boundary else ():
        if name in parts or name not in _PARTS:
            detail = f"the parts are {', '.join(_PARTS)}, each once. Send options in the query."
            raise Invalid("invalid_request", f"{name[:MAX_NAME_LENGTH]}: {detail}")
        parts[name] = content
    return parts


def _parsed(shape: TypeAdapter[T], data: bytes) -> T:
    if data.count(b",") + data.count(b"[") > MAX_JSON_VALUES:  # before parsing makes an object of each
        raise TooLarge("roster_too_large", f"The JSON may hold at most {MAX_JSON_VALUES:,} values.")
    try:
        return shape.validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise invalid_request(error.errors(include_input=False)) from None


def _json(preview: ImportPreview) -> Response:
    """Serialised in the route's thread, since a large answer would hold up the event loop."""
    return Response(preview.model_dump_json(), media_type="application/json")
