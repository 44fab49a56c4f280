"""Named values that describe the database itself."""

from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, select, text
from sqlalchemy.dialects import postgresql, sqlite

from app.storage.tables import facts

_GET = select(facts.c.value).where(facts.c.name == bindparam("name"))


def get(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(_GET, {"name": name})
    return value


def get_time(connection: Connection, name: str) -> datetime | None:
    return datetime.fromisoformat(value) if (value := get(connection, name)) else None


def put(connection: Connection, name: str, value: str | None) -> None:
    """Set a fact, or remove it with None. Two replicas may do so at once."""
    if value is None:
        connection.execute(delete(facts).where(facts.c.name == name))
        return
    insert = sqlite.insert(facts) if connection.dialect.name == "sqlite" else postgresql.insert(facts)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["name"], set_={"value": value}), {"name": name, "value": value}
    )


def remove_if(connection: Connection, name: str, value: str) -> None:
    """Remove a fact, unless it has changed from `value` meanwhile."""
    connection.execute(delete(facts).filter_by(name=name, value=value))


def lock(connection: Connection) -> None:
    """Wait for every other writer, and keep new ones out. Each reads `facts` first: see `Cipher.require_current`."""
    if connection.dialect.name == "postgresql":  # on SQLite the transaction is the lock
        connection.execute(text("LOCK facts"))
