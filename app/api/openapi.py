"""Adds to FastAPI's OpenAPI document: keys, roles, errors, events, and the ways to send a photo."""

import json
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import iter_route_contexts
from pydantic import TypeAdapter
from starlette.routing import BaseRoute

from app.api.guard import GuardedRoute
from app.api.problems import MEDIA_TYPE, Problem
from app.services.activity.event_types import DETAILS
from app.services.common.callers import RIGHTS

DESCRIPTION = """Enrol people, train a model and identify a photo: the answer is a person, or "unknown".

A route that needs a key lists the roles that may call it in `x-roles`.
Unless the key or its gallery enforces `liveness`, a photograph of an enrolled person matches."""

_BINARY = {"type": "string", "format": "binary"}
_BASE64 = {"type": "string", "contentEncoding": "base64", "examples": ["data:image/jpeg;base64,/9j/4AAQ..."]}
# Generators that know `binary` take a file for it. openapi-typescript makes it a string, and takes a Blob only for
# OpenAPI 3.1's own way to describe raw bytes, which has no type. Without `allOf`, openapi-python-client fails on that.
_RAW = {"allOf": [{"contentMediaType": "application/octet-stream"}]}
_FILE = {"anyOf": [_BINARY, _RAW]}
_FILES = {"anyOf": [_BINARY, {"type": "array", "items": _BINARY}, _RAW]}

_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "required": False,
    "description": "A new random text for each request. Sent again, it gets the first answer and has no second effect.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}
_IF_MATCH = {
    "name": "If-Match",
    "in": "header",
    "required": False,
    "description": "The record's `etag` as you read it. If the record has changed since, the answer is 412.",
    "schema": {"type": "string"},
}


def photo_body(field: str, *, several: bool = False) -> dict[str, Any]:
    """The `openapi_extra` of a route that takes a photo, or `several`, in any of the three ways."""
    encoded = {"anyOf": [_BASE64, {"type": "array", "items": _BASE64}]} if several else _BASE64
    content = {
        "multipart/form-data": {"schema": {"type": "object", "properties": {field: _FILES if several else _FILE}}},
        "application/octet-stream": {"schema": _FILE},
        "application/json": {"schema": {"type": "object", "required": [field], "properties": {field: encoded}}},
    }
    description = "A file under any field name, the raw bytes, or base64. Options may be sent beside the image."
    return {"requestBody": {"required": True, "description": description, "content": content}}


def form_body(*fields: str) -> dict[str, Any]:
    """The `openapi_extra` of a route that takes a form, in which `image` is a file."""
    properties = {field: _FILE if field == "image" else {"type": "string"} for field in fields}
    content = {"multipart/form-data": {"schema": {"type": "object", "properties": properties}}}
    return {"requestBody": {"required": True, "content": content}}


PHOTO_BODY = photo_body("image", several=True)


def describe(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, description=DESCRIPTION, routes=app.routes)
    components = document["components"]
    components["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        "basic": {"type": "http", "scheme": "basic", "description": "For cameras: an identify key as the password."},
    }
    components["schemas"]["Problem"] = Problem.model_json_schema(mode="serialization")
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    routes = [each for each in iter_route_contexts(app.routes) if each.include_in_schema]
    tagged = {each.path for each in routes if getattr(each.original_route, "is_tagged", False)}
    for context in routes:
        for method in context.methods or ():
            operation = document["paths"][context.path][method.lower()]
            _complete(operation, method, context.original_route)
            if method in ("PATCH", "DELETE") and context.path in tagged:
                operation.setdefault("parameters", []).append(_IF_MATCH)
    _drop_defaults_of_bodies(document)
    _describe_events(document)
    return document


def _complete(operation: dict[str, Any], method: str, route: BaseRoute) -> None:
    responses, problem = operation["responses"], {MEDIA_TYPE: {"schema": _reference("Problem")}}
    responses.pop("422", None)
    responses.setdefault("4XX", {"description": "The request was refused.", "content": problem})
    responses.setdefault("5XX", {"description": "Overloaded, or out of order.", "content": problem})
    if "image/jpeg" in (content := responses.get("200", {}).get("content", {})):
        # Some client generators return nothing for an image, but bytes for this type.
        content |= {"image/jpeg": {"schema": _BINARY}, "application/octet-stream": {"schema": _BINARY}}
    if isinstance(route, GuardedRoute):
        roles = RIGHTS[route.guard.right].roles
        operation |= {"x-right": route.guard.right, "x-role": roles[0], "x-roles": list(roles)}
        operation["security"] = [{"bearer": []}, {"header": []}] + [{"basic": []}] * ("identify" in roles)
        if method == "POST":
            operation.setdefault("parameters", []).append(_IDEMPOTENCY_KEY)


def _drop_defaults_of_bodies(document: dict[str, Any]) -> None:
    """A generated client demands or sends each field that has a default. In a PATCH, that would undo a suspension."""
    patches = [each["patch"].get("requestBody", {}) for each in document["paths"].values() if "patch" in each]
    of_patches = json.dumps(patches)
    for name, schema in document["components"]["schemas"].items():
        for field in schema["properties"].values() if schema.get("additionalProperties") is False else ():
            if (default := field.pop("default", None)) is not None and f'/{name}"' not in of_patches:
                field["description"] = f"{field.get('description', '')} By default `{json.dumps(default)}`.".lstrip()


def _describe_events(document: dict[str, Any]) -> None:
    """Add the list of event types, the details of each, and the message that a webhook receives."""
    schemas = document["components"]["schemas"]
    schemas["Event"]["properties"]["type"] |= {"enum": list(DETAILS)}
    document["webhooks"] = {}
    for event_type, details in DETAILS.items():
        schemas[details.__name__] = TypeAdapter(details).json_schema()
        event = {"allOf": [_reference("Event"), {"properties": {"details": _reference(details.__name__)}}]}
        fields = {"type": {"const": event_type}, "timestamp": {"type": "string", "format": "date-time"}, "data": event}
        message = {"type": "object", "required": list(fields), "properties": fields}
        document["webhooks"][event_type] = {
            "post": {
                "description": "Signed as a Standard Webhook.",
                "parameters": [
                    {"name": f"webhook-{name}", "in": "header", "required": True, "schema": {"type": "string"}}
                    for name in ("id", "timestamp", "signature")
                ],
                "requestBody": {"required": True, "content": {"application/json": {"schema": message}}},
                "responses": {"2XX": {"description": "Received."}, "410": {"description": "Turn the webhook off."}},
            }
        }


def _reference(schema: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{schema}"}
