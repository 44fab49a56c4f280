"""SCIM's requests and answers, as JSON."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import scim2_models as scim
from pydantic import ValidationError
from scim2_models import Context

from app.addons.scim.groups import Groups
from app.addons.scim.resources import MAX_RESULTS, PROVIDER, Employee, Group, Store
from app.addons.scim.users import Users
from app.api.dialects import Json
from app.api.problems import with_status
from app.errors import FacegateError
from app.services.common.callers import Caller
from app.storage.database import Database

_ANY_RESOURCE: Any = Employee | Group


class Protocol:
    """One request. `kind` is Users or Groups. Use it inside `as_scim`."""

    def __init__(self, database: Database, caller: Caller, base_url: str, query: Mapping[str, str]) -> None:
        self._base_url, self._query = base_url, dict(query)
        self._stores: dict[str, Store[Any]] = {
            "Users": Users(database, caller, base_url),
            "Groups": Groups(database, caller, base_url),
        }

    def read(self, kind: str, token: str) -> Json:
        wanted = self._wanted(kind)
        found = self._stores[kind].get(token, wanted)
        is_whole_group = kind == "Groups" and not (wanted.attributes or wanted.excluded_attributes)
        always: Json = {"members": []} if is_whole_group else {}  # Okta requires it
        return dict(always | found.model_dump(scim_ctx=Context.RESOURCE_QUERY_RESPONSE, response_parameters=wanted))

    def search(self, kind: str | None, body: Json | None) -> Json:
        """Among one kind or both, as the `body` says or else the query."""
        stores = [self._stores[kind]] if kind else list(self._stores.values())
        request = _of(scim.SearchRequest, stores[0].model if kind else _ANY_RESOURCE)
        wanted = (
            request.model_validate(self._query)
            if body is None
            else request.model_validate(body, scim_ctx=Context.SEARCH_REQUEST)
        )
        start, count = wanted.start_index or 1, min(MAX_RESULTS if wanted.count is None else wanted.count, MAX_RESULTS)
        page: list[Json] = []
        total = 0
        for store in stores:
            found, fitting = store.search(wanted, max(start - 1 - total, 0), count - len(page))
            page += [each.model_dump(scim_ctx=Context.SEARCH_RESPONSE, response_parameters=wanted) for each in found]
            total += fitting
        return _listed(page, total, start)

    def create(self, kind: str, body: Json) -> Json:
        self._wanted(kind)  # so that a bad query is refused before anything is created
        store = self._stores[kind]
        token = store.create(store.model.model_validate(body, scim_ctx=Context.RESOURCE_CREATION_REQUEST))
        return self.read(kind, token)

    def replace(self, kind: str, token: str, body: Json) -> None:
        store = self._stores[kind]
        store.replace(token, store.model.model_validate(body, scim_ctx=Context.RESOURCE_REPLACEMENT_REQUEST))

    def patch(self, kind: str, token: str, body: Json) -> None:
        store = self._stores[kind]
        store.patch(token, _of(scim.PatchOp, store.model).model_validate(body, scim_ctx=Context.RESOURCE_PATCH_REQUEST))

    def delete(self, kind: str, token: str) -> None:
        self._stores[kind].delete(token)

    def describe(self, topic: str, name: str | None) -> Json:
        """ServiceProviderConfig, or one or all of the Schemas or ResourceTypes."""
        if "filter" in self._query:
            raise scim.ForbiddenException(detail=f"{topic} cannot be filtered.")
        of_topic: dict[str, Any] = {"Schemas": PROVIDER.schemas, "ResourceTypes": PROVIDER.resource_types}
        found = []
        for each in of_topic.get(topic, [PROVIDER.config]):
            if name in (None, each.id):
                location = "/".join(filter(None, (self._base_url, topic, each.id)))
                meta = scim.Meta(resource_type=topic.removesuffix("s"), location=location)
                found.append(
                    each.model_copy(update={"meta": meta}).model_dump(scim_ctx=Context.RESOURCE_QUERY_RESPONSE)
                )
        if not found:
            raise scim.NotFoundException(detail=f"None of the {topic} has this id.")
        return _listed(found, len(found), 1) if name is None and topic in of_topic else dict(found[0])

    def _wanted(self, kind: str) -> Any:
        return _of(scim.ResponseParameters, self._stores[kind].model).model_validate(self._query)


@contextmanager
def as_scim() -> Iterator[None]:
    """Reads and writes SCIM by our policy, and raises its errors as ours, with a `scim_type`."""
    try:
        with PROVIDER:
            yield
    except scim.SCIMException as error:
        raise _ours(error.to_error()) from None
    except ValidationError as error:
        raise _ours(scim.Error.from_validation_errors(error)[0]) from None


def _ours(error: scim.Error) -> FacegateError:
    ours = with_status(error.status or 400, "scim", error.detail or "")
    ours.extra["scim_type"] = error.scim_type
    return ours


def _of(message: Any, model: Any) -> Any:
    """mypy refuses a type argument that is known only at run time."""
    return message[model]


def _listed(resources: list[Json], total: int, start: int) -> Json:
    """`Resources` is there even if it is empty, which Okta requires."""
    page = {"totalResults": total, "startIndex": start, "itemsPerPage": len(resources), "Resources": resources}
    return {"schemas": [str(scim.ListResponse.__schema__)], **page}
