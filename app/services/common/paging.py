"""Cursor paging: a page starts after an id, so a late page is as fast as the first."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, Field
from sqlalchemy import Column, Connection, Select

from app.services.common.fields import Options, Record, RowId

T = TypeVar("T")


class Paging(Options):
    limit: int = Field(100, ge=1, le=1000)
    cursor: RowId | None = None
    """The `next_cursor` of the page before."""


class Page(Record, Generic[T]):
    model_config = ConfigDict(use_attribute_docstrings=False)  # seeking them for each T slows start-up by 0.5 s

    items: list[T]
    next_cursor: int | None = Field(description="Null on the last page.")


def page(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    key: Column[int],
    paging: Paging,
    to_record: Callable[[Any], T],
    *,
    newest_first: bool = False,
) -> Page[T]:
    """One page of `query`, ordered by `key`, with each row converted by `to_record`."""
    if paging.cursor is not None:
        query = query.where(key < paging.cursor if newest_first else key > paging.cursor)
    rows = connection.execute(query.order_by(key.desc() if newest_first else key).limit(paging.limit + 1)).all()
    shown = rows[: paging.limit]
    next_cursor = shown[-1]._mapping[key] if len(rows) > len(shown) else None
    return Page(items=[to_record(row) for row in shown], next_cursor=next_cursor)
