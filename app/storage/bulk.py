"""Reading whole tables in batches, to limit memory."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Table, select, tuple_

from app.storage.tables import Sealed, artefacts


def sealed_columns(table: Table) -> list[str]:
    return [column.name for column in table.columns if isinstance(column.type, Sealed)]


def batches(connection: Connection, table: Table) -> Iterator[list[dict[str, Any]]]:
    key = list(table.primary_key)
    query = first = select(table).order_by(*key).limit(1 if table is artefacts else 500)
    while rows := [dict(row) for row in connection.execute(query).mappings()]:
        query = first.where(tuple_(*key) > tuple(rows[-1][column.name] for column in key))
        yield rows
