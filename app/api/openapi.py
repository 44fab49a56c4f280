"""Adds to FastAPI's OpenAPI document: keys, roles, errors, and the ways to send a photo."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import iter_route_contexts

from app.api.guard import GuardedRoute
from app.api.problems import MEDIA_TYPE, Problem

DESCRIPTION = """Enrol people, train a model and identify a photo: the answer is a person, or "unknown".

Every route under `/v1` needs a key.
Unless a gallery enforces `liveness`, a photograph of an enrolled person matches."""

_BINARY = {"type": "string", "format": "binary"}
_BASE64 = {"type": "string", "contentEncoding": "base64", "examples": ["data:image/jpeg;base64,/9j/4AAQ..."]}

PHOTO_BODY = {
    "requestBody": {
        "required": True,
        "description": "A file under any field name, the raw bytes, or base64. Options may be sent beside the image.",
        "content": {
            "multipart/form-data": {"schema": {"type": "object", "properties": {"image": _BINARY}}},
            "application/octet-stream": {"schema": _BINARY},
            "application/json": {"schema": {"type": "object", "required": ["image"], "properties": {"image": _BASE64}}},
        },
    }
}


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

    problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for context in iter_route_contexts(app.routes):
        if not context.include_in_schema:
            continue
        for method in context.methods or ():
            operation = document["paths"][context.path][method.lower()]
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = {"description": "The request was refused.", "content": problem}
            operation["responses"]["5XX"] = {"description": "Overloaded, or out of order.", "content": problem}
            if isinstance(route := context.original_route, GuardedRoute):
                operation["x-role"] = role = route.guard.role
                operation["security"] = [{"bearer": []}, {"header": []}] + [{"basic": []}] * (role == "identify")
    return document
