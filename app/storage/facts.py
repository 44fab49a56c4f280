"""Named values that describe the database itself."""

from sqlalchemy import Connection, bindparam, delete, insert, select

from app.storage.tables import facts

_GET = select(facts.c.value).where(facts.c.name == bindparam("name"))


def get(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(_GET, {"name": name})
    return value


def put(connection: Connection, name: str, value: str | None) -> None:
    connection.execute(delete(facts).where(facts.c.name == name))
    if value is not None:
        connection.execute(insert(facts).values(name=name, value=value))
