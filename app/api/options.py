"""Refuses options that a route would silently ignore, and says what to send in their place."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, get_args, get_origin

from fastapi import FastAPI, Request
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute, iter_route_contexts
from pydantic import BaseModel

from app.errors import Invalid

# Clients send these with every request. A route that lacks them takes no photo, or names its one record in the path.
HARMLESS_IN_QUERY = {"gallery", "cropped"}
MAX_NAME_LENGTH = 64

_ON_THE_RECORD = "It belongs to the person's record: send it as JSON to POST /v1/subjects or PATCH /v1/subjects/{id}."
_ON_THE_GALLERY = "It follows from the gallery's settings: see PATCH /v1/galleries/{name}."
_A_CLAIM = "To check an id or a badge as well as the face, send `subject` or `badge` to POST /v1/verify."

# Cameras and other products' clients add names of their own, so their routes refuse only the names listed here.
_ABOUT_FACES = {
    **dict.fromkeys(("subject", "badge", "id", "userid"), _A_CLAIM),
    **dict.fromkeys(("active", "valid_from", "valid_until", "erase_after", "consent", "groups"), _ON_THE_RECORD),
    "expires_at": "A person's access ends at their `valid_until`: see POST /v1/enroll and PATCH /v1/subjects/{id}.",
    **dict.fromkeys(("threshold", "target_fpir", "pipeline", "liveness", "require_consent"), _ON_THE_GALLERY),
    **dict.fromkeys(("require", "rules", "min_face"), "It is a setting of a door: see PATCH /v1/doors/{name}."),
    **dict.fromkeys(("dry_run", "max_faces", "rotate"), "It is an option of POST /v1/identify and POST /v1/verify."),
    **dict.fromkeys(("top_k", "model"), "It is an option of POST /v1/identify."),
    "door": "A door is named only in the path of POST /v1/doors/{name}/attempts.",
    "target_fmr": "It is an option of POST /v1/compare.",
    "force": "It is an option of POST /v1/enroll.",
}
_ABOUT_PROBES = {"min_confidence": "The gallery's `target_fpir` decides: see PATCH /v1/galleries/{name}."}
_ABOUT_PEOPLE = {
    **dict.fromkeys(("name", "badge", "metadata"), _ON_THE_RECORD),
    **dict.fromkeys(("subject", "id", "userid"), "See /docs for how this route names a person."),
    **dict.fromkeys(("status", "enabled"), "To suspend someone, send `active` as JSON to PATCH /v1/subjects/{id}."),
    "create": "It is an option of POST /v1/enroll.",
}


@dataclass(frozen=True)
class RouteNames:
    tag: str | None  # routes with the same tag are related; None for those of another product's API
    changes_people: bool
    takes_photos: bool
    query: frozenset[str]
    lists: frozenset[str]  # the query options that may be repeated
    body: frozenset[str]
    record: frozenset[str]  # the fields of its answer

    @classmethod
    def of(cls, route: APIRoute, right: str) -> "RouteNames":
        query = dict(_query_options(route.dependant))
        return cls(
            tag=None if getattr(route, "speaks_other_api", False) else next(map(str, route.tags), None),
            changes_people=right != "identify",
            takes_photos="requestBody" in (route.openapi_extra or {}),
            query=frozenset(query),
            lists=frozenset(name for name, kind in query.items() if _is_list(kind)),
            body=frozenset(_fields(route.body_field and route.body_field.field_info.annotation)),
            record=frozenset(_fields(route.response_model)),
        )


def names_of(request: Request) -> RouteNames:
    names: RouteNames = request.scope["route"].names
    return names


def check_query(request: Request) -> None:
    """Raise `Invalid` if the query holds an option that this route would ignore."""
    if sent := request.query_params.multi_items():
        route = names_of(request)
        refuse_conflicts((name, value) for name, value in sent if name in route.query - route.lists)
        check_names(request, (name for name, _ in sent if name not in HARMLESS_IN_QUERY), route.query)


def check_names(request: Request, names: Iterable[str], accepted: Collection[str] = ()) -> None:
    """Raise `Invalid` for any of `names` that is not `accepted` where it was sent, but looks meant to count."""
    for name in (name[:MAX_NAME_LENGTH] for name in names if name not in accepted):
        route = names_of(request)
        advice = _advice_for(request.app, route)
        if name not in route.query | route.body and (meant := _meant(name, accepted)):
            raise Invalid("invalid_request", f"{name}: this route has no such option. Send `{'` or `'.join(meant)}`.")
        if meant := _meant(name, advice):
            raise Invalid("invalid_request", f"{name}: this route would ignore it. {advice[meant[0]]}")


async def refuse_extras(request: Request) -> None:
    """For a route that erases or changes everything unless an option narrows it: no unknown name may pass."""
    options = names_of(request).query
    if extras := sorted(request.query_params.keys() - options - HARMLESS_IN_QUERY):
        advice = f"Its options are: {', '.join(sorted(options)) or 'none'}."
        raise Invalid("invalid_request", f"{extras[0][:MAX_NAME_LENGTH]}: this route has no such option. {advice}")


def refuse_conflicts(sent: Iterable[tuple[str, object]]) -> None:
    """Raise `Invalid` if one name has two values, since only one of them would count."""
    seen: dict[str, object] = {}
    for name, value in sent:
        if seen.setdefault(name, value) != value:
            raise Invalid("invalid_request", f"{name}: sent twice, with different values. Send it once.")


@lru_cache(maxsize=256)
def _advice_for(app: FastAPI, route: RouteNames) -> Mapping[str, str]:
    """For each name that a client of `route` may expect to count: what to send instead."""
    if route.tag is None or route.takes_photos:
        advice = _ABOUT_FACES | (_ABOUT_PEOPLE if route.changes_people else _ABOUT_PROBES)
        if route.tag is None:
            advice = {name: text for name, text in advice.items() if name != "status"}  # one such API has its own
    else:
        routes = (getattr(each.original_route, "names", None) for each in iter_route_contexts(app.routes))
        others = [other for other in routes if other and other.tag]
        names = [name for other in others for name in other.query | other.body]
        names += [name for other in others if other.tag == route.tag for name in other.record]
        advice = dict.fromkeys(names, f"Its options are: {', '.join(sorted(route.query)) or 'none'}.")
    advice |= {name: f"Send `{name}` in the JSON body." for name in route.body}
    return advice | {name: f"Send `{name}` in the query." for name in route.query}


def _query_options(dependant: Dependant) -> Iterator[tuple[str, Any]]:
    """Names and types. One parameter may be a model, which stands for its fields."""
    for parameter in dependant.query_params:
        kind = parameter.field_info.annotation
        yield from (_fields(kind) or {parameter.alias: kind}).items()
    for inner in dependant.dependencies:
        yield from _query_options(inner)


def _is_list(kind: Any) -> bool:
    return any(get_origin(each) is list for each in (kind, *get_args(kind)))


def _fields(kind: Any) -> dict[str, Any]:
    """The fields of a model, or of the model inside an optional, a list or a page."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = {name: field.annotation for name, field in kind.model_fields.items()}
        return _fields(fields["items"]) if "next_cursor" in fields else fields
    return next(filter(None, map(_fields, get_args(kind))), {})


def _meant(name: str, known: Collection[str]) -> list[str]:
    """The known names that `name` may stand for: in another style, misspelt, shortened or extended."""
    sent, by_letters = _letters(name), {_letters(each): each for each in sorted(known)}
    if sent in by_letters:
        return [by_letters[sent]]
    long_names = [each for each in by_letters if len(each) > 3]
    similar = get_close_matches(sent, long_names, n=1, cutoff=0.8)
    similar += [each for each in long_names if len(sent) > 3 and (each.startswith(sent) or each[:5] == sent[:5])]
    return [by_letters[each] for each in dict.fromkeys(similar)]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
