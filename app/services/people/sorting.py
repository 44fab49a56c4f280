"""One page of subjects in a chosen order. In every order the cursor is the row id of the last subject shown."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, select, tuple_

from app.errors import Conflict
from app.services.common.paging import Page, Paging, page
from app.storage.tables import subjects

Sort = Literal["oldest", "newest", "name", "id"]
T = TypeVar("T")


def sorted_page(
    connection: Connection,
    records: Select[*tuple[Any, ...]],
    conditions: Sequence[ColumnElement[bool]],
    sort: Sort,
    paging: Paging,
    to_record: Callable[[Any], T],
) -> Page[T]:
    """A page of the `records` that meet `conditions`, of which the first selects the gallery."""
    if sort in ("oldest", "newest"):
        found = records.where(*conditions)
        return page(connection, found, subjects.c.id, paging, to_record, newest_first=sort == "newest")

    column = subjects.c.search_text if sort == "name" else subjects.c.folded_id
    text = column.collate("C") if connection.dialect.name == "postgresql" else column  # SQLite's order
    # The ids are chosen first, so that photos are counted only for the people on this page.
    ids = select(subjects.c.id).where(*conditions).order_by(text, subjects.c.id).limit(paging.limit + 1)
    if paging.cursor is not None:
        last = connection.scalar(select(column).where(conditions[0], subjects.c.id == paging.cursor))
        if last is None:
            raise Conflict("cursor_gone", "The last person of the page before was erased. Start from the first page.")
        ids = ids.where(tuple_(text, subjects.c.id) > (last, paging.cursor))
    found = records.where(subjects.c.id.in_(connection.scalars(ids).all())).order_by(text)
    return page(connection, found, subjects.c.id, Paging(limit=paging.limit), to_record)
