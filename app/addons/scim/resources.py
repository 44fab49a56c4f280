"""The resources that are served, and what Users and Groups have in common: finding, listing and naming them."""

import unicodedata
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import scim2_models as scim
from pydantic import Field
from scim2_models.path import CompareOperator, Comparison, FilterNode, LogicalExpr, LogicalOperator
from sqlalchemy import ColumnElement, Connection, Table, func, insert, select, update

from app.clock import now
from app.services.common.callers import Caller
from app.services.state.gallery import Gallery, find_gallery, lock_gallery
from app.storage.database import Database

MAX_RESULTS = 200
MAX_SEARCHED = 5000  # by a filter that no index serves


# Only these attributes are kept. Any other is ignored, so that none that is malformed can hold up a suspension.
class EnterpriseUser(scim.Extension):
    __schema__ = scim.EnterpriseUser.__schema__

    employee_number: str | None = None
    """The person's id in the gallery."""
    department: str | None = None


class User(scim.Resource[scim.AnyExtension]):
    __schema__ = scim.User.__schema__

    user_name: Annotated[str | None, scim.Uniqueness.server, scim.Required.true] = None
    name: scim.Name | None = None
    display_name: str | None = None
    title: str | None = None
    emails: list[scim.Email] | None = None
    active: bool | None = None
    """False suspends the person."""


class Member(scim.ComplexAttribute):
    value: Annotated[str | None, scim.Mutability.immutable, scim.CaseExact.true] = None
    ref: Annotated[scim.Reference["User"] | None, scim.Mutability.immutable] = Field(  # type: ignore[type-arg]
        None, serialization_alias="$ref", validation_alias="$ref"
    )


class Group(scim.Resource[Any]):
    __schema__ = scim.Group.__schema__

    display_name: Annotated[str | None, scim.Uniqueness.server, scim.Required.true] = None
    """The door group's name."""
    members: list[Member] | None = None


Employee = User[EnterpriseUser]

PROVIDER = scim.ScimProvider(
    models=[User, EnterpriseUser, Group],
    resource_types=[scim.ResourceType.from_resource(Employee), scim.ResourceType.from_resource(Group)],
    config=scim.ServiceProviderConfig(
        patch=scim.Patch(supported=True),
        bulk=scim.Bulk(supported=False, max_operations=0, max_payload_size=0),
        filter=scim.Filter(supported=True, max_results=MAX_RESULTS),
        change_password=scim.ChangePassword(supported=False),
        sort=scim.Sort(supported=False),
        etag=scim.ETag(supported=False),
        authentication_schemes=[
            scim.AuthenticationScheme(
                type=scim.AuthenticationScheme.Type.oauthbearertoken,
                name="API key",
                description="A Facegate key with the role scim, as a bearer token.",
            )
        ],
    ),
    policy=scim.ScimPolicy(  # as Entra ID needs it
        unknown=scim.ScimPolicy.Unknown.ignore,
        remove_value_as_filter=scim.ScimPolicy.RemoveValue.apply,
        unmatched_path_filter=scim.ScimPolicy.UnmatchedPathFilter.create,
    ),
)

R = TypeVar("R", bound=scim.Resource[Any])


@dataclass(frozen=True)
class Store(ABC, Generic[R]):
    """One kind of resource in the caller's gallery, for one request."""

    model: ClassVar[Any]
    table: ClassVar[Table]
    kind: ClassVar[str]
    unique_name: ClassVar[str]  # the attribute whose value no two may share

    database: Database
    caller: Caller
    base_url: str

    @abstractmethod
    def create(self, resource: R) -> str:
        """Returns its id."""

    @abstractmethod
    def replace(self, token: str, resource: R) -> None: ...

    @abstractmethod
    def patch(self, token: str, patch: scim.PatchOp[R]) -> None: ...

    @abstractmethod
    def delete(self, token: str) -> None: ...

    @abstractmethod
    def _resource(self, connection: Connection, row: Any, *, with_members: bool = True) -> R:
        """Without its id and meta."""

    def get(self, token: str, wanted: scim.ResponseParameters[Any]) -> R:
        with self._reading() as (connection, gallery):
            return self._shown(connection, self._row(connection, gallery, token), _needs_members(wanted))

    def search(self, wanted: scim.SearchRequest[Any], skip: int, count: int) -> tuple[list[R], int]:
        """A page, and how many resources fit in all."""
        with self._reading() as (connection, gallery):
            indexed = self._indexed(wanted.filter.ast) if wanted.filter else ()
            rows = select(self.table).where(self.table.c.gallery_id == gallery.id, *indexed)
            total: int = connection.execute(select(func.count()).select_from(rows.subquery())).scalar_one()
            rows = rows.order_by(self.table.c.id)
            if not wanted.filter:
                rows = rows.offset(min(skip, total)).limit(count)
            elif total > MAX_SEARCHED:
                raise scim.TooManyException(detail=f"Filter by id, externalId or {self.unique_name}, with eq.")
            with_members = _needs_members(wanted) or "members" in (wanted.filter or "").casefold()
            found = [self._shown(connection, row, with_members) for row in connection.execute(rows).all()]
        if wanted.filter:
            found = list(filter(wanted.filter.match, found))
            return found[skip : skip + count], len(found)
        return found, total

    def _indexed(self, node: FilterNode) -> Iterator[ColumnElement[bool]]:
        """The conditions that the filter implies and an index serves."""
        if isinstance(node, LogicalExpr) and node.op == LogicalOperator.and_:
            for term in node.terms:
                yield from self._indexed(term)
        elif isinstance(node, Comparison) and node.op == CompareOperator.eq and isinstance(node.value, str):
            name, value = node.attr_path.attr.casefold(), node.value.replace("\0", "")
            if name == self.unique_name.casefold():
                yield self.table.c.folded_name == _folded(value)
            elif name in ("id", "externalid"):
                yield self.table.c["token" if name == "id" else "external_id"] == value

    def _shown(self, connection: Connection, row: Any, with_members: bool) -> R:
        resource = self._resource(connection, row, with_members=with_members)
        location = f"{self.base_url}/{self.kind}s/{row.token}"
        meta = scim.Meta(
            resource_type=self.kind, created=row.created_at, last_modified=row.modified_at, location=location
        )
        return resource.model_copy(update={"id": row.token, "meta": meta})

    def _row(self, connection: Connection, gallery: Gallery, token: str) -> Any:
        which = select(self.table).filter_by(gallery_id=gallery.id, token=token)
        if token.isprintable() and (row := connection.execute(which).first()):
            return row
        raise scim.NotFoundException(detail=f"No {self.kind} has this id.")

    def _save(self, connection: Connection, gallery: Gallery, row: Any, name: str, new: R, /, **values: Any) -> str:
        """Write the resource, over `row` if there is one. `name` is its `unique_name`. Returns its id."""
        if not all(len(text) <= 256 and text.isprintable() for text in (name, new.external_id or "")):
            raise scim.InvalidValueException(detail=f"{self.unique_name} and externalId must be one short line each.")
        values |= {"folded_name": _folded(name), "external_id": new.external_id, "modified_at": now()}
        holder = connection.scalar(select(self.table.c.id).filter_by(gallery_id=gallery.id, folded_name=_folded(name)))
        if holder not in (None, row and row.id):
            raise scim.UniquenessException(detail=f"Another {self.kind} has this {self.unique_name}.")
        token = row.token if row else str(uuid.uuid4())
        if row:
            connection.execute(update(self.table).filter_by(id=row.id).values(values))
        else:
            connection.execute(insert(self.table), values | {"gallery_id": gallery.id, "token": token})
        return token

    @contextmanager
    def _reading(self) -> Iterator[tuple[Connection, Gallery]]:
        with self.database.snapshot() as connection:
            yield connection, find_gallery(connection, self.caller.gallery_for(None))

    @contextmanager
    def _writing(self) -> Iterator[tuple[Connection, Gallery]]:
        with self.database.write() as connection:
            yield connection, lock_gallery(connection, self.caller.gallery_for(None))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _needs_members(wanted: scim.ResponseParameters[Any]) -> bool:
    """A large group's members are slow to load, and directories ask to leave them out."""
    return "members" not in (path.casefold() for path in wanted.excluded_attributes or ())
