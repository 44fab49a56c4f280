"""Unpacks the images and options from a multipart, JSON, form or raw body."""

import base64
import io
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl

from fastapi import Request
from pydantic import ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from app.api.bodies import MAX_UPLOAD_BYTES, parse_json
from app.api.options import check_names, names_of, refuse_conflicts
from app.api.problems import invalid_request
from app.errors import FacegateError, Invalid, Malformed, TooLarge
from app.services.common.fields import Options

MAX_PARTS = 100
MAX_OPTION_BYTES = 1024  # a longer part without a filename is JSON, or an image that was sent carelessly

T = TypeVar("T", bound=Options)

_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_FORM = re.compile(rb"[\w.%-]{1,32}=")
_BASE64 = re.compile(rb'\s*"?(data:[^,]{0,100},|[\w+/-]{60})')
_FROM_URL_SAFE = str.maketrans("-_", "+/")


@dataclass(frozen=True)
class Body:
    data: bytes
    request: Request  # that it came with

    @property
    def boundary(self) -> bytes | None:
        """None unless it is multipart."""
        return parse_options_header(self.request.headers.get("content-type"))[1].get(b"boundary")


class Part(NamedTuple):
    name: str
    content: bytes
    is_file: bool


@dataclass
class Upload:
    images: list[bytes] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    is_json: bool = False
    sent: list[tuple[str, str]] = field(default_factory=list)  # a form's fields, repeats included

    def add_fields(self, pairs: Iterable[tuple[str, str]]) -> None:
        self.sent += pairs
        self.fields.update(self.sent)

    def gather(self, lists: Iterable[str]) -> None:
        """Join the values of a form's repeated field, if it is one of `lists`."""
        for wanted in lists:
            if len(values := [value for name, value in self.sent if name == wanted]) > 1:
                self.fields[wanted] = values
                self.sent = [pair for pair in self.sent if pair[0] != wanted]

    def all_images(self) -> list[bytes]:
        if not self.images:
            raise Invalid("no_image", "Send a photo: as a multipart file, as the body, or as base64 in JSON `image`.")
        return self.images

    def only_image(self) -> bytes:
        if len(self.all_images()) > 1:
            raise Invalid("too_many_photos", "Send one photo a request.")
        return self.images[0]

    def refuse_unknown(self, known: type[Options]) -> None:
        """In JSON every unknown field is refused. Only forms may carry a camera's own fields."""
        if self.is_json and (unknown := sorted(self.fields.keys() - known.model_fields.keys())):
            raise Invalid(
                "invalid_request", f"{unknown[0]}: this route takes only image, {', '.join(known.model_fields)}."
            )

    def check_fields(self, request: Request, accepted: Iterable[str] = ()) -> None:
        """Raise `Invalid` if a field that looks meant to count is not among the `accepted`, or has two values."""
        accepted = set(accepted)
        refuse_conflicts((name, value) for name, value in self.sent if name in accepted)
        check_names(request, self.fields, accepted)

    def options(self, from_query: T, query: Mapping[str, str]) -> T:
        """The options from the query, merged with those in the body. They must not disagree."""
        if not self.fields:
            return from_query
        try:
            beside = type(from_query).model_validate(self.fields)
        except ValidationError as error:
            raise invalid_request(error.errors()) from None
        sent = {name: getattr(beside, name) for name in beside.model_fields_set}
        for name, value in sent.items():
            if name in query and value != getattr(from_query, name):
                raise Invalid("invalid_request", f"{name}: the query and the body disagree.")
        return from_query.model_copy(update=sent)


def unpack(body: Body, image_field: str = "image") -> Upload:
    """The format is read from the content, since cameras and scripts often send a wrong content type or none."""
    if boundary := body.boundary:
        upload = _from_multipart(body.data, boundary, image_field)
    elif body.data.startswith(b"--"):
        raise Malformed(
            "invalid_multipart", "A multipart body needs `Content-Type: multipart/form-data; boundary=...`."
        )
    elif _JSON.match(body.data):
        _limit_parts(body.data.count(b",") + body.data.count(b"["))  # before parsing makes an object of each
        upload = Upload(fields=parse_json(body.data), is_json=True)
    elif _FORM.match(body.data) and b"\0" not in body.data[:64]:  # a GIF or BMP header can read as `name=`
        _limit_parts(body.data.count(b"&") + body.data.count(b"%") // 1000)  # each escape costs a string too
        upload = Upload()
        upload.add_fields(parse_qsl(body.data.decode(errors="replace")))
    elif _BASE64.match(body.data) and body.data.isascii():
        return Upload([_from_base64(body.data.decode().strip().strip('"'))])
    else:
        return Upload([body.data] if body.data else [])
    encoded = upload.fields.pop(image_field, [])
    upload.images += map(_from_base64, encoded if isinstance(encoded, list) else [encoded])
    return upload


def unpack_with_options(body: Body, from_query: T, query: Mapping[str, str]) -> tuple[Upload, T]:
    """The body's images, and the options of the query and the body together."""
    upload = unpack(body)
    upload.gather(names_of(body.request).lists)
    options = upload.options(from_query, query)
    if upload.images or getattr(options, "badge", None):  # otherwise the missing image is the error to report
        upload.check_fields(body.request, type(options).model_fields)
        upload.refuse_unknown(type(options))
    return upload, options


def field_names(body: Body) -> list[str]:
    """The names in a form or a JSON object. Any other body has none."""
    with suppress(FacegateError):
        return list(unpack(body).fields)
    return []


def multipart_parts(data: bytes, boundary: bytes) -> list[Part]:
    """The parts, in memory: Starlette's parser would spool a large photo to disk."""
    parts: list[Part | None] = []  # a browser sends an empty part for a file that was not chosen
    ended = []

    def on_part(part: Field | File) -> None:
        name = (part.field_name or b"").decode(errors="replace")
        if isinstance(part, Field):
            parts.append(Part(name, part.value or b"", is_file=False))
        else:
            assert isinstance(part.file_object, io.BytesIO)
            parts.append(Part(name, part.file_object.getvalue(), is_file=True) if part.size or part.file_name else None)
        _limit_parts(len(parts))

    limits = {"MAX_MEMORY_FILE_SIZE": MAX_UPLOAD_BYTES, "MAX_FIELD_SIZE": MAX_UPLOAD_BYTES}
    with suppress(FormParserError, ValueError):
        parser = FormParser("multipart/form-data", on_part, on_part, lambda: ended.append(1), boundary, config=limits)
        parser.write(data)
        if ended:
            return list(filter(None, parts))
    raise Malformed("invalid_multipart", "The multipart body is broken or cut short. Check its boundaries.")


def _from_multipart(data: bytes, boundary: bytes, image_field: str) -> Upload:
    upload = Upload()
    for name, value, is_file in multipart_parts(data, boundary):
        is_text = value.isascii() if name == image_field else value.startswith((b"{", b"["))
        if is_file or (len(value) > MAX_OPTION_BYTES and not is_text):
            upload.images.append(value)
        elif name == image_field:
            upload.images.append(_from_base64(value.decode(errors="replace")))
        else:
            upload.add_fields([(name, value.decode(errors="replace"))])
    return upload


def _from_base64(text: object) -> bytes:
    try:
        if not isinstance(text, str):
            raise ValueError
        encoded = text.partition(",")[2] if text.lstrip()[:5].lower() == "data:" else text
        return base64.b64decode(encoded.translate(_FROM_URL_SAFE) + "==")  # skips line breaks, and spare padding
    except ValueError:
        raise Invalid("invalid_base64", "The image must be base64 text, with or without a `data:` prefix.") from None


def _limit_parts(count: int) -> None:
    if count > MAX_PARTS:
        raise TooLarge("too_many_parts", f"The body may hold at most {MAX_PARTS} files and fields.")
