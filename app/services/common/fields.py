"""The types of the values that callers send and get, with their checks."""

import hashlib
import json
import re
import unicodedata
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema, to_jsonable_python

from app.recognition.decision import MAX_TARGET_FPIR, MIN_TARGET_FPIR

MAX_DOCUMENT_BYTES = 16 * 1024
MAX_DOCUMENT_DEPTH = 8
# The years 1980 to 9000 in any time zone.
_EARLIEST, _LATEST = datetime(1979, 12, 31, tzinfo=UTC), datetime(9001, 1, 2, tzinfo=UTC)

# Controls, line breaks, direction overrides, surrogates, and the mark that text in another encoding leaves.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffd]")


class Input(BaseModel):
    """A JSON body. An unknown field is refused, since ignoring `"activ": false` would leave someone active."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, use_attribute_docstrings=True, allow_inf_nan=False
    )


class Options(Input):
    """A query or a form. Unknown names are left to `app.api.options`, since cameras add their own."""

    model_config = ConfigDict(extra="ignore")


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Tagged(Record):
    """A record that can be edited. The answer that holds it alone has an `ETag` header too."""

    etag: str = Field(examples=['"5f2b8c0d9e1a4b7c6d3e"'])
    """Send it as `If-Match`, and a change or deletion is refused with 412 if the record has changed since."""


def etag_of(row_id: int, created_at: datetime, *values: object) -> str:
    """The tag of a row with these editable `values`, which must hold no secret. It fits no later row."""
    text = json.dumps(to_jsonable_python([row_id, created_at, values]), sort_keys=True)
    return f'"{hashlib.sha256(text.encode()).hexdigest()[:20]}"'


def is_none(value: object) -> bool:
    """For `Field(exclude_if=...)`, which leaves the field out of an answer."""
    return value is None


def written_as(pattern: str, advice: str) -> GetPydanticSchema:
    """An annotation for text that must fit `pattern`. A refusal gives `advice` in place of the pattern."""
    text = core_schema.str_schema(pattern=f"^{pattern}$", coerce_numbers_to_str=True)
    schema = core_schema.custom_error_schema(text, "value_error", custom_error_context={"error": advice})
    return GetPydanticSchema(lambda _source, _handler: schema)


def _line(text: str, limit: int = 200) -> str:
    text = unicodedata.normalize("NFC", text).strip()
    if len(text) > limit:  # normalising can lengthen it
        raise ValueError(f"must have at most {limit} characters")
    if not text:
        raise ValueError("must not be blank")
    if _UNPRINTABLE.search(text):
        raise ValueError("must be one line of UTF-8 text, without control characters")
    return text


def _subject_id(text: str) -> str:
    text = _line(text, 128)
    if "/" in text or text in (".", ".."):
        raise ValueError("must not contain '/' or be '.' or '..', which cannot be written in a path")
    if unicodedata.normalize("NFKC", text).casefold() == "unknown":
        raise ValueError("'unknown' is reserved for strangers")
    return text


def _moment(moment: datetime) -> datetime:
    if moment.tzinfo is None:
        raise ValueError("needs a time and a time zone, as in 2030-01-31T18:00:00Z")
    if not _EARLIEST <= moment < _LATEST:  # a small number, meant as days, would be read as seconds since 1970
        raise ValueError("must lie between the years 1980 and 9000")
    return moment.astimezone(UTC)


def _quarter_turn(degrees: int) -> int:
    if degrees not in (0, 90, 180, 270):
        raise ValueError("must be 0, 90, 180 or 270")
    return degrees


def _time_zone(name: str) -> str:
    try:
        if name == "localtime":  # each replica would use its own
            raise ValueError
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("must be the name of a time zone, such as Europe/Berlin") from None
    return name


def _depth(value: Any) -> int:
    if isinstance(value, dict | list):
        return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
    return 0


def _document(document: dict[str, Any]) -> dict[str, Any]:
    if _depth(document) > MAX_DOCUMENT_DEPTH:
        raise ValueError(f"must not be nested more than {MAX_DOCUMENT_DEPTH} levels deep")
    if len(json.dumps(document, ensure_ascii=False, allow_nan=False).encode()) > MAX_DOCUMENT_BYTES:
        raise ValueError(f"must not exceed {MAX_DOCUMENT_BYTES // 1024} KB")
    return document


Line = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_line)]
SubjectId = Annotated[str, Field(min_length=1, max_length=128), AfterValidator(_subject_id)]
GalleryName = Annotated[
    str, written_as(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", "send up to 64 letters, digits or . _ -, as in north-wing")
]
DoorName = GalleryName
RowId = Annotated[int, Field(ge=0, le=2**53)]
Moment = Annotated[datetime, AfterValidator(_moment)]
Document = Annotated[dict[str, Any], AfterValidator(_document)]
TimeZone = Annotated[str, Field(max_length=64), AfterValidator(_time_zone)]
Groups = Annotated[list[Line], Field(max_length=100), AfterValidator(lambda names: list(dict.fromkeys(names)))]
Rotation = Annotated[int, AfterValidator(_quarter_turn), Field(json_schema_extra={"enum": [0, 90, 180, 270]})]
TargetFpir = Annotated[float, Field(ge=MIN_TARGET_FPIR, le=MAX_TARGET_FPIR)]


Decision = Literal["match", "unknown", "denied", "low_quality", "no_face", "spoof"]
LivenessMode = Literal["off", "observe", "enforce"]  # least strict first
Reason = Literal[  # why a door refuses
    "unknown",
    "spoof",
    "not_checkable",
    "low_quality",
    "suspended",
    "out_of_date",
    "no_consent",
    "not_in_group",
    "outside_hours",
    "badge_required",
    "badge_mismatch",
    "unknown_badge",
    "ambiguous_badge",
    "no_face",
    "not_enrolled",
    "standby",
    "locked_down",
]
