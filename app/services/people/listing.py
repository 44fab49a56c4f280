"""Finding people: by words, status or group, one page at a time and in a chosen order."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, exists, func, select, true, tuple_

from app.errors import Conflict
from app.services.common.fields import GalleryName, Line, Record
from app.services.common.paging import Page, Paging, page
from app.services.state.gallery import Gallery
from app.services.state.subject import Status, has_status
from app.services.state.templates import has_face
from app.storage.folding import fold
from app.storage.tables import subjects

T = TypeVar("T")

EVERYONE = "everyone"


class InOneGallery(Paging):
    gallery: GalleryName | None = None
    """By default the key's own gallery, or else `default`."""


class SubjectQuery(InOneGallery):
    q: Line | None = None
    """Words to look for in the id, name and badge. Their case, accents and order do not count."""
    badge: Line | None = None
    group: Line | None = None
    """Only its members. Case does not count."""
    status: Status | None = None
    has_face: bool | None = None
    sort: Literal["oldest", "newest", "name", "id"] = "oldest"
    """By `name`, someone without a name is placed by their id."""


class Group(Record):
    name: str
    """As most of its members spell it."""
    subjects: int
    """How many members it has, whatever their status."""


def subject_page(
    connection: Connection,
    gallery: Gallery,
    records: Select[*tuple[Any, ...]],
    query: SubjectQuery,
    to_record: Callable[[Any], T],
) -> Page[T]:
    """A page of the `records` that meet `query`. In every order the cursor is the row id of the last subject shown."""
    in_gallery = subjects.c.gallery_id == gallery.id
    conditions = [in_gallery, *_conditions(connection, gallery, query)]
    if query.sort in ("oldest", "newest"):
        found = records.where(*conditions)
        return page(connection, found, subjects.c.id, query, to_record, newest_first=query.sort == "newest")

    column = subjects.c.search_text if query.sort == "name" else subjects.c.folded_id
    text = column.collate("C") if connection.dialect.name == "postgresql" else column  # SQLite's order
    # The ids are chosen first, so that photos are counted only for the people on this page.
    ids = select(subjects.c.id).where(*conditions).order_by(text, subjects.c.id).limit(query.limit + 1)
    if query.cursor is not None:
        last = connection.scalar(select(column).where(in_gallery, subjects.c.id == query.cursor))
        if last is None:
            raise Conflict("cursor_gone", "The last person of the page before was erased. Start from the first page.")
        ids = ids.where(tuple_(text, subjects.c.id) > (last, query.cursor))
    found = records.where(subjects.c.id.in_(connection.scalars(ids).all())).order_by(text)
    return page(connection, found, subjects.c.id, Paging(limit=query.limit), to_record)


def group_page(connection: Connection, gallery: Gallery, paging: Paging) -> Page[Group]:
    """By name. The cursor counts the groups shown so far."""
    groups = [group for _, group in sorted(group_sizes(connection, gallery).items())]
    end = (paging.cursor or 0) + paging.limit
    return Page(items=groups[paging.cursor : end], next_cursor=end if end < len(groups) else None)


def group_sizes(connection: Connection, gallery: Gallery) -> dict[str, Group]:
    """The groups that anyone in the gallery has, by their name in `casefold`."""
    groups = {}
    for folded, counts in _spellings(connection, gallery).items():
        size = sum(counts.values())
        if len(counts) > 1:  # someone may have it in two spellings
            members = select(func.count()).where(subjects.c.gallery_id == gallery.id, _has_any(connection, counts))
            size = connection.scalar(members) or 0
        groups[folded] = Group(name=max(sorted(counts), key=counts.__getitem__), subjects=size)
    return groups


def _conditions(connection: Connection, gallery: Gallery, query: SubjectQuery) -> Iterator[ColumnElement[bool]]:
    if query.q:
        for word in fold(query.q).replace(",", " ").split() or [query.q]:
            yield subjects.c.search_text.contains(word, autoescape=True)
    if query.badge:
        yield subjects.c.badge == query.badge
    if query.group and (group := query.group.casefold()) != EVERYONE:
        yield _has_any(connection, _spellings(connection, gallery).get(group, ()))
    if query.status:
        yield has_status(query.status)
    if query.has_face is not None:
        yield has_face(gallery) if query.has_face else ~has_face(gallery)


def _spellings(connection: Connection, gallery: Gallery) -> dict[str, dict[str, int]]:
    """How many people have each spelling of each group. The databases cannot fold case as Python does."""
    each = _each_group(connection)
    counted = select(each.c.value, func.count()).select_from(subjects.join(each, true())).group_by(each.c.value)
    spellings: dict[str, dict[str, int]] = {}
    for name, count in connection.execute(counted.where(subjects.c.gallery_id == gallery.id)):
        spellings.setdefault(name.casefold(), {})[name] = count
    return spellings


def _has_any(connection: Connection, spellings: Collection[str]) -> ColumnElement[bool]:
    each = _each_group(connection)
    return exists().select_from(each).where(each.c.value.in_(list(spellings)))


def _each_group(connection: Connection) -> Any:
    """A table of one subject's groups, in the column `value`."""
    elements = func.json_each if connection.dialect.name == "sqlite" else func.json_array_elements_text
    return elements(subjects.c.groups).table_valued("value")
